import numpy as np
from numpy.typing import ArrayLike

from steadyarm.auction.advertisers import MAX_BID, Advertisers
from steadyarm.auction.bid_book import BidBook
from steadyarm.auction.envelope import Envelope
from steadyarm.core.checks import check_numbers
from steadyarm.core.compiled import Floats, FloatTable
from steadyarm.core.errors import InputError
lazy from steadyarm.jit import CompiledObject


def settle(click_table: ArrayLike, bids: ArrayLike) -> tuple[int, Floats]:
    """The expert with the highest reported welfare, and each advertiser's price per click.

    The price is Myerson's, exact to rounding. It lies between 0 and the bid, and is 0 for an
    advertiser that gets no clicks under the chosen expert. Ties go to the first expert.

    >>> expert, prices = settle([[0.5, 0.0], [0.0, 0.25]], bids=[2.0, 3.0])
    >>> expert, prices.tolist()
    (0, [1.5, 0.0])

    Args:
        click_table: (experts, advertisers), the probability that the advertiser is shown and
            clicked if that expert is followed. Any common multiple, such as counts, is equivalent.
        bids: (advertisers,), per click, in any unit.
    """
    table = check_click_table(click_table)
    envelope = Envelope(book := BidBook(np.arange(table.shape[1])), table.T.copy())
    book.bids = Advertisers(map(str, range(table.shape[1]))).check_amounts(bids)
    prices = np.zeros(table.shape[1])
    return CompiledObject(envelope).get_method("settle_round")(prices), prices


def check_click_table(click_table: ArrayLike) -> FloatTable:
    table = check_numbers("click_table", click_table, dimensions=2)
    if table.size == 0:
        raise InputError("click_table needs at least one expert (row) and advertiser (column).")
    check_entries("click_table", table, MAX_BID)
    return table


def check_entries(name: str, table: FloatTable, maximum: float) -> None:
    for index in np.argwhere((table < 0) | (table > maximum))[:1]:
        raise InputError(
            f"{name}{index.tolist()} is {table[tuple(index)]:g}, but must lie between 0 and "
            f"{maximum:g}."
        )
