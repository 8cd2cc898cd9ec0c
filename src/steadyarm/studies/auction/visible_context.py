"""Theorems 11 and 12: bidders who see the context before they bid."""

import numpy as np
from matplotlib.figure import Figure

from steadyarm.auction import Auction, Experts, Market, Thresholds, is_pre_ordered
from steadyarm.core.compiled import Floats, FloatTable
from steadyarm.report.style import Panel, add_legend, create_figure
from steadyarm.studies.auction.example import EXPERTS, OTHER_BIDS, SETUP, TOLERANCE, create_market
from steadyarm.studies.findings import Claim, Findings, Row
from steadyarm.studies.registry import Options, study

CONTEXTS = [0.1, 0.3, 0.5, 0.7, 0.9]
THRESHOLDS = Thresholds([0.0, 0.2, 0.4, 0.6, 0.8, 1.0])


class BidCurves:
    """(contexts, bids): the first advertiser's click probability, and its price."""

    def __init__(self, market: Market, experts: Experts, bids: Floats, *, visible: bool) -> None:
        auction = Auction(
            market.names,
            experts,
            mechanism="perfect-information",
            click_table=market.click_table(experts),
            visible_context=visible,
            price_decimals=None,
            max_pending=1,
            seed=0,
        )
        other_bids = market.values[1:].tolist()
        decisions = [
            [auction.allocate([bid, *other_bids], context) for bid in bids.tolist()]
            for context in market.contexts
        ]
        wins = np.array([[each.winner == market.names[0] for each in row] for row in decisions])
        self.bids = bids
        self.probabilities: FloatTable = wins * market.click_rates[:, :1]
        self.prices: FloatTable = np.array([[each.price for each in row] for row in decisions])

    @property
    def max_decrease(self) -> float:
        """The largest decrease of a context's click probability as the bid increases."""
        return float((np.maximum.accumulate(self.probabilities, axis=1) - self.probabilities).max())

    @property
    def max_gain(self) -> float:
        """The largest gain of any misreport, over all contexts and values."""
        utilities = self.probabilities[:, None] * (self.bids[:, None] - self.prices[:, None])
        return float((utilities.max(axis=2) - utilities.diagonal(axis1=1, axis2=2)).max())


@study("auction-visible-context")
def run_visible_context_study(options: Options) -> Findings:
    """The thesis's Theorems 11 and 12: for bidders who see the context, no price is truthful in
    general, but one is if the experts are pre-ordered."""
    market_count, bid_count = options.select_size((200, 200), quick=(5, 40))
    # Midpoints avoid the example's breakpoints, where experts tie.
    bids = (np.arange(bid_count) + 0.5) / bid_count
    counterexample = BidCurves(create_market(0.0), EXPERTS, bids, visible=True)
    random = np.random.default_rng(options.seed)
    markets = [
        Market([0.0, random.uniform(0.1, 0.5)], random.uniform(0.1, 0.9, (5, 2)), contexts=CONTEXTS)
        for _ in range(market_count)
    ]
    ordered = [BidCurves(market, THRESHOLDS, bids, visible=True) for market in markets]
    averaged = [BidCurves(market, THRESHOLDS, bids, visible=False) for market in markets]
    rows = [_create_row("counter-example", counterexample)]
    rows += [
        _create_row(f"thresholds {index}", own) | {"largest_gain_at_average_price": other.max_gain}
        for index, (own, other) in enumerate(zip(ordered, averaged, strict=True))
    ]
    return Findings(
        setup=f"The thesis prints no counter-example, so this one is the project's. {SETUP}, and "
        f"other bids of {OTHER_BIDS[0]} and {OTHER_BIDS[1]}. Then {market_count} random markets "
        f"of two advertisers and five contexts, with threshold experts. {bid_count} bids and "
        "values each.",
        claims=[_check_impossibility(counterexample), _check_pre_ordered(ordered, averaged)],
        rows=rows,
        figures={"clicks": _plot_curves(counterexample, ordered[0])},
    )


def _create_row(name: str, curves: BidCurves) -> Row:
    return {"case": name, "largest_fall": curves.max_decrease, "largest_gain": curves.max_gain}


def _check_impossibility(curves: BidCurves) -> Claim:
    return Claim(
        "Xu, Theorem 11",
        "No payment rule is truthful in general: in some context a higher bid gets fewer clicks, "
        "which Lemma 6 rules out.",
        f"Raising its bid costs a1 up to {curves.max_decrease:.2f} of its click probability.",
        held=curves.max_decrease > 0,
    )


def _check_pre_ordered(ordered: list[BidCurves], averaged: list[BidCurves]) -> Claim:
    decrease = max(curves.max_decrease for curves in ordered)
    gain, average_price_gain = (
        max(curves.max_gain for curves in each) for each in (ordered, averaged)
    )
    return Claim(
        "Xu, Theorem 12",
        "With pre-ordered experts some payment rule is truthful.",
        f"The click probability fell by at most {decrease:g}. At a context's minimum winning bid, "
        f"the best misreport gained {gain:.1g} per round. Algorithm 7's price, which averages over "
        f"contexts, is not that rule: a misreport gained up to {average_price_gain:.2f}.",
        held=is_pre_ordered(THRESHOLDS, ["0", "1"]) and decrease == 0 and gain <= TOLERANCE,
        origin="paper",
    )


def _plot_curves(counterexample: BidCurves, ordered: BidCurves) -> Figure:
    y_label = "Click probability in the context"
    figure, panels = create_figure(
        Panel("Bid", y_label, "Not pre-ordered: a higher bid can lose a context"),
        Panel("Bid", y_label, "Threshold experts: it never does"),
    )
    for axes, curves in zip(panels, (counterexample, ordered), strict=True):
        for index, probabilities in enumerate(curves.probabilities):
            axes.step(curves.bids, probabilities, where="mid", label=f"Context {index + 1}")
    add_legend(figure, columns=len(CONTEXTS))
    return figure
