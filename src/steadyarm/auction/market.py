"""The advertisers and contexts of a simulated auction."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from steadyarm.auction.advertisers import Advertisers, Bids
from steadyarm.auction.experts import MAX_CELLS, Experts, ExpertTable, resolve_experts
from steadyarm.auction.settlement import check_entries
from steadyarm.auction.terms import resolve_owners
from steadyarm.core.checks import check_numbers
from steadyarm.core.compiled import Floats, FloatTable, IntTable
from steadyarm.core.errors import InputError

MAX_ADVERTISERS = 1000
MAX_CONTEXTS = 10_000
MAX_DEFAULT_EXPERTS = 1024


class Market:
    """Each advertiser's value per click, and its click rate in each context.

    >>> market = Market([2.0, 1.0], [[0.10, 0.05], [0.01, 0.08]], names=["ash", "birch"])
    >>> market.mean_rates.round(3).tolist()
    [0.055, 0.065]

    Args:
        values: per click, in any unit of money.
        click_rates: (contexts, advertisers), or (advertisers,) if there is no context.
        names: the advertisers'; "0", "1", … by default.
        contexts: the experts' input for each row: a label, a number or a feature vector;
            0, 1, … by default.
        shares: each context's frequency, in any unit; equal by default.
        owners: the owner of some advertisers, by name. Any other advertiser is its own owner.
    """

    def __init__(
        self,
        values: Bids,
        click_rates: ArrayLike,
        *,
        names: Sequence[str] | None = None,
        contexts: Sequence[Any] | None = None,
        shares: ArrayLike | None = None,
        owners: Mapping[str, str] | None = None,
    ) -> None:
        self.click_rates = _check_rates(click_rates)
        row_count, column_count = self.click_rates.shape
        self.advertisers = Advertisers(map(str, range(column_count)) if names is None else names)
        self.names = self.advertisers.names
        if len(self.names) != column_count:
            raise InputError(f"Got {len(self.names)} names but {column_count} click_rates columns.")
        self.owners = resolve_owners(owners, self.names)
        self.values = self.advertisers.check_amounts(values, "value")
        self.contexts = list(range(row_count) if contexts is None else contexts)
        weights = np.ones(row_count) if shares is None else check_numbers("shares", shares)
        if not row_count == len(self.contexts) == len(weights):
            raise InputError(f"click_rates has {row_count} rows. Pass as many contexts and shares.")
        if weights.min() < 0 or weights.max() == 0:
            raise InputError("shares must be at least 0, and not all 0.")
        weights = weights / weights.max()
        self.shares: Floats = weights / weights.sum()
        for array in (self.values, self.click_rates, self.shares):
            array.flags.writeable = False

    @property
    def mean_rates(self) -> Floats:
        """Each advertiser's click rate over all contexts."""
        return (self.shares @ self.click_rates).clip(0.0, 1.0)

    @property
    def ranking(self) -> list[int]:
        """The advertisers in descending order of value times click rate."""
        order: list[int] = np.argsort(-self.values * self.mean_rates, kind="stable").tolist()
        return order

    def resolve_target(self, target: int | str | None) -> int:
        """The index of an attack's target, which is the second best advertiser by default."""
        return self.ranking[:2][-1] if target is None else self.advertisers.get_index(target)

    def click_table(self, experts: object) -> FloatTable:
        """(experts, advertisers), the true click probabilities for `settle` (Definition 4)."""
        bound = resolve_experts(experts).bind(self.advertisers)
        return self.compute_click_table(bound.tabulate_advice(self.contexts))

    def compute_click_table(self, advice: IntTable) -> FloatTable:
        """The same from (contexts, experts), the advertiser that each expert shows."""
        experts = np.arange(advice.shape[1])
        table = np.zeros((len(experts), len(self.names)))
        for share, rates, winners in zip(self.shares, self.click_rates, advice, strict=True):
            table[experts, winners] += share * rates[winners]
        return table

    def default_experts(self) -> Experts:
        """Every mapping of contexts to advertisers, if there are at most 1,024.

        Otherwise up to 1,024 experts: a constant one for each advertiser, and the optimal mappings
        at the true values and at random bids around them.
        """
        row_count, column_count = self.click_rates.shape
        if column_count**row_count <= MAX_DEFAULT_EXPERTS:
            winners = np.array(list(itertools.product(range(column_count), repeat=row_count)))
        else:
            count = min(MAX_DEFAULT_EXPERTS - column_count, 10 * MAX_CELLS // self.click_rates.size)
            factors = np.random.default_rng(0).lognormal(0.0, 0.5, (count - 1, column_count))
            modelled = [(self.click_rates * self.values * f).argmax(axis=1) for f in [1, *factors]]
            constant = np.arange(column_count).repeat(row_count).reshape(column_count, row_count)
            winners = np.unique(np.vstack([constant, *modelled]), axis=0)
        if not all(isinstance(context, str | int) for context in self.contexts):
            raise InputError("experts is required unless all contexts are strings or integers.")
        return ExpertTable(winners, self.contexts)

    def __repr__(self) -> str:
        return f"<Market of {len(self.names):,} advertisers in {len(self.contexts):,} contexts>"


class MarketReading(NamedTuple):
    """The result of `read_market`. It is accepted wherever a market is."""

    market: Market
    #: Sentences for the user on how the table was read.
    notes: list[str]


def resolve_market(given: object) -> Market:
    market = given.market if isinstance(given, MarketReading) else given
    if not isinstance(market, Market):
        raise InputError(f"market must be a Market, got {type(market).__name__}.")
    return market


def check_market_size(context_count: int, advertiser_count: int) -> None:
    if not (1 <= advertiser_count <= MAX_ADVERTISERS and 1 <= context_count <= MAX_CONTEXTS):
        raise InputError(
            f"A market has 1 to {MAX_ADVERTISERS:,} advertisers and 1 to {MAX_CONTEXTS:,} "
            f"contexts, got {advertiser_count:,} and {context_count:,}."
        )


def _check_rates(given: ArrayLike) -> FloatTable:
    try:
        dimensions = 1 if np.ndim(given) == 1 else 2
    except ValueError:
        dimensions = 2
    rates = check_numbers("click_rates", given, dimensions=dimensions)
    check_entries("click_rates", rates, 1)
    rates = np.atleast_2d(rates)
    check_market_size(*rates.shape)
    return rates
