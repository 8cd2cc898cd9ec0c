"""Figures 3.1 and 3.2: the truthful price, and the effect of a small error in it."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from steadyarm.auction import settle
from steadyarm.core.compiled import Floats
from steadyarm.report.style import COLOURS, Panel, add_legend, create_figure
from steadyarm.studies.auction.example import EXPERTS, OTHER_BIDS, SETUP, TOLERANCE, create_market
from steadyarm.studies.findings import Claim, Findings
from steadyarm.studies.registry import Options, study

DEVIATION = 0.001
#: The values in the text, each with the bid that it is said to prefer.
BEST_BIDS = {0.301: 0.0, 0.599: 1.0}


class BidCurve(NamedTuple):
    """The first advertiser's click probability and price at each bid."""

    bids: Floats
    probabilities: Floats
    prices: Floats

    def get_utilities(self, value: float) -> Floats:
        return self.probabilities * (value - self.prices)

    def get_gain(self, value: float, bid: float | None = None) -> float:
        """What `bid`, or else the best bid, gains over the truthful bid."""
        utilities = self.get_utilities(value)
        utility = utilities.max() if bid is None else utilities[self.find_index(bid)]
        return float(utility - utilities[self.find_index(value)])

    def find_index(self, bid: float) -> int:
        return int(np.abs(self.bids - bid).argmin())


@study("auction-prices")
def run_prices_study(options: Options) -> Findings:
    """The thesis's Figures 3.1 and 3.2: Myerson's price makes truthful bidding optimal, and an
    error of 0.001 in it moves the best bid far away."""
    bid_count = options.select_size(1001, quick=51)
    bids = np.union1d(np.linspace(0, 1, bid_count).round(3), list(BEST_BIDS))
    table = create_market(0.0).click_table(EXPERTS)
    settled = [settle(table, [bid, *OTHER_BIDS]) for bid in bids]
    probabilities = np.array([table[expert, 0] for expert, _ in settled])
    exact = BidCurve(bids, probabilities, np.array([prices[0] for _, prices in settled]))
    is_middle = (probabilities > probabilities.min()) & (probabilities < probabilities.max())
    deviated = exact._replace(prices=exact.prices + DEVIATION * is_middle)
    deviation_claims = [_check_deviation(deviated, *case) for case in BEST_BIDS.items()]
    columns = ["bid", "click_chance", "price", "off_price"]
    values = np.column_stack([*exact, deviated.prices])
    return Findings(
        setup=f"{SETUP}. The others bid {OTHER_BIDS[0]} and {OTHER_BIDS[1]}, and a1 makes "
        f"{len(bids):,} bids from 0 to 1. The error is added to the price of the middle step.",
        claims=[_check_monotonicity(exact), _check_truthfulness(exact), *deviation_claims],
        rows=[dict(zip(columns, row, strict=True)) for row in values.tolist()],
        figures={"exact": _plot_exact(exact), "deviated": _plot_deviated(deviated)},
    )


def _check_monotonicity(curve: BidCurve) -> Claim:
    levels = ", ".join(f"{level:.3f}" for level in dict.fromkeys(curve.probabilities))
    return Claim(
        "Xu, Lemma 7 and Figure 3.1(a)",
        "The click probability is non-decreasing in the bid.",
        f"In order of the bids it is {levels}.",
        held=bool((np.diff(curve.probabilities) >= 0).all()),
        origin="paper",
    )


def _check_truthfulness(curve: BidCurve) -> Claim:
    max_gain = max(map(curve.get_gain, curve.bids))
    return Claim(
        "Xu, Figure 3.1(c)",
        "At every value, the truthful bid is optimal.",
        f"Over {len(curve.bids):,} values the best misreport gains {max_gain:.1g}.",
        held=max_gain <= TOLERANCE,
        origin="paper",
    )


def _check_deviation(curve: BidCurve, value: float, bid: float) -> Claim:
    gain, max_gain = curve.get_gain(value, bid), curve.get_gain(value)
    return Claim(
        "Xu, Figure 3.2",
        f"With the middle price raised by {DEVIATION}, a value of {value} does best by bidding "
        f"{bid:g}.",
        f"That bid gains {gain:.2g} per round, and the best of all bids {max_gain:.2g}.",
        held=gain > TOLERANCE and gain >= max_gain - TOLERANCE,
    )


def _plot_exact(curve: BidCurve) -> Figure:
    figure, (clicks, price, utility) = create_figure(
        Panel("Bid", "Click probability", "(a) Clicks"),
        Panel("Bid", "Price per click", "(b) Price"),
        Panel("Bid", "Utility per round", "(c) Utility; a dot marks the truthful bid"),
    )
    clicks.step(curve.bids, curve.probabilities, where="mid")
    price.step(curve.bids, curve.prices, where="mid")
    for index, value in enumerate((0.1, 0.45, 0.9)):
        _draw_utility(utility, curve, value, COLOURS[index])
    add_legend(utility)
    return figure


def _plot_deviated(curve: BidCurve) -> Figure:
    title = "Value {}; a dot marks the truthful bid"
    figure, panels = create_figure(
        *(Panel("Bid", "Utility per round", title.format(value)) for value in BEST_BIDS)
    )
    for axes, value in zip(panels, BEST_BIDS, strict=True):
        _draw_utility(axes, curve, value, COLOURS[0])
        # The third step lies far below, and would hide the difference between the other two.
        best, gain = curve.get_utilities(value).max(), max(curve.get_gain(value), TOLERANCE)
        axes.set_ylim(best - 4 * gain, best + gain)
    return figure


def _draw_utility(axes: Axes, curve: BidCurve, value: float, colour: str) -> None:
    utilities = curve.get_utilities(value)
    axes.step(curve.bids, utilities, where="mid", color=colour, label=f"Value {value}")
    axes.plot(value, utilities[curve.find_index(value)], "o", color=colour)
