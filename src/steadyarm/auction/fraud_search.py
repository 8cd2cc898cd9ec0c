"""A search for the fraud that raises a bidder's utility most."""

import math
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import numpy as np

from steadyarm.auction.config import AuctionConfig
from steadyarm.auction.execution import AuctionExecution, run_config
from steadyarm.auction.fraud import DEFAULT_BOT_SHARE, Fraud
from steadyarm.auction.result import AuctionResult
from steadyarm.core.checks import MAX_HORIZON, check_number
from steadyarm.core.compiled import Floats
from steadyarm.core.statistics import Estimate, estimate_mean
from steadyarm.simulation.executor import resolve_worker_count
from steadyarm.simulation.jobs import run_jobs

# The rungs of successive halving: the share of the run count, the maximum horizon, and the
# candidates that remain. On a shortened horizon, the starts and the budget shrink in proportion.
# The last rungs need the full horizon: a shortened one alone selects less profitable frauds.
_RUNGS = ((0.1, 150_000, 12), (0.3, 150_000, 3), (0.1, MAX_HORIZON, 2), (0.1, MAX_HORIZON, 1))
# A source is suspicious after about this many clicks, which are then credited.
_CLICKS_PER_CREDIT = 3


class BestFraud(NamedTuple):
    """The gain is that of the bidder's owner, on runs that took no part in the search."""

    fraud: Fraud
    gain: Estimate
    honest_utility: float
    result: AuctionResult

    def summary(self) -> dict[str, Any]:
        """JSON-serializable values."""
        has_interval = self.result.plan.runs > 1
        return {
            "mechanism": self.result.plan.mechanism.spec,
            "fraud": asdict(self.fraud),
            "budget": self.result.plan.budget,
            "honest_utility": self.honest_utility,
            "mean_gain": self.gain.mean,
            "gain_interval": [self.gain.low, self.gain.high] if has_interval else None,
        }


def find_best_fraud(
    honest: AuctionResult,
    identities: int | None = None,
    budget: float | None = None,
    *,
    workers: int | None = None,
    on_progress: Callable[[float], None] = lambda fraction: None,
) -> BestFraud:
    """The most profitable of about 25 frauds by the `target` of a simulation without fraud.

    Args:
        identities: the bots' sources, or None for as many as they need.
        budget: the bots' visits; 1% of the horizon by default.
        on_progress: called after each simulation, with the fraction of all rounds that is done.
    """
    config, workers = honest.plan, resolve_worker_count(workers)
    budget = DEFAULT_BOT_SHARE * config.horizon if budget is None else budget
    budget = min(check_number("budget", budget, at_least=0), config.horizon)
    config = replace(config, attack=None, fraud=None, budget=budget)
    frauds = list_frauds(config.horizon, budget, identities)
    rungs = [_create_rung(config, index) for index in range(len(_RUNGS))]
    kept_counts = [kept_count for *_, kept_count in _RUNGS]
    has_attack = honest.plan.attack is not None or honest.plan.fraud is not None
    counts = [len(frauds), *kept_counts[:-1], 1 + has_attack]
    total_rounds = sum(
        n * x.runs * x.horizon for n, x in zip(counts, [*rungs, config], strict=True)
    )
    done_rounds = 0

    def report_result(result: AuctionResult) -> None:
        nonlocal done_rounds
        done_rounds += result.plan.runs * result.plan.horizon
        on_progress(done_rounds / total_rounds)

    # Candidates share each rung's visitors, so their sums over the rungs are comparable.
    scores = dict.fromkeys(frauds, 0.0)
    for rung, kept_count in zip(rungs, kept_counts, strict=True):
        scale = rung.horizon / config.horizon
        trials = [replace(rung, fraud=replace(x, start=int(scale * x.start))) for x in frauds]
        results = run_jobs(
            [AuctionExecution(trial, workers).run_here for trial in trials],
            workers=workers,
            title="fraud",
            progress=False,
            on_outcome=lambda _, result: report_result(result),
        )
        for fraud, result in zip(frauds, results, strict=True):
            scores[fraud] += _get_owner_utilities(result).sum()
        frauds = sorted(frauds, key=lambda fraud: -scores[fraud])[:kept_count]
    report_result(best := run_config(replace(config, fraud=frauds[0]), workers))
    if has_attack:
        report_result(honest := run_config(config, workers))
    baseline = _get_owner_utilities(honest)
    gain = estimate_mean(_get_owner_utilities(best) - baseline)
    return BestFraud(frauds[0], gain, float(baseline.mean()), best)


def _create_rung(config: AuctionConfig, index: int) -> AuctionConfig:
    run_share, max_horizon, _ = _RUNGS[index]
    horizon = min(config.horizon, max_horizon)
    return replace(
        config,
        runs=math.ceil(run_share * config.runs),
        seed=config.seed ^ (index + 1),
        horizon=horizon,
        checkpoints=np.array([horizon]),
        budget=horizon / config.horizon * config.budget,
    )


def _get_owner_utilities(result: AuctionResult) -> Floats:
    """(runs,), the utility of all advertisers of the target's owner."""
    owners = np.array(result.plan.market.owners)
    return np.asarray(result.utility[:, owners == owners[result.plan.target]].sum(axis=1))


def list_frauds(horizon: int, budget: float, identities: int | None) -> list[Fraud]:
    """Bursts and trickles at several times, with concealed, truthful, raised and shaded bids."""
    spread = min(max(budget, 1) / horizon, 1.0)
    dense, starts = min(10 * spread, 1.0), [horizon * x // 100 for x in (0, 2, 7, 20, 50)]
    frauds = [Fraud(start) for start in starts]
    frauds += [Fraud(start, dense) for start in starts[:3]]
    frauds += [Fraud(0, share) for share in (spread, min(3 * spread, 1.0))]
    frauds += [Fraud(0, dense, holds_bid=True), Fraud(starts[2], bid=0.8), Fraud(0, dense, bid=0.8)]
    frauds += [Fraud(start, bot_bid=1.0) for start in starts[::2]]
    frauds += [Fraud(0, spread, bot_bid=1.0), Fraud(0, bot_bid=10.0)]
    frauds += [Fraud(x, 0.5, max_price=price) for x in starts[:3:2] for price in (0.6, 0.9)]
    frauds += [Fraud(starts[3], 0.5, max_price=0.9)]
    frauds = [replace(fraud, identities=identities) for fraud in frauds]
    # These buy clicks with identities that are then flagged, so that the charges are credited.
    count = identities or min(max(int(budget) // _CLICKS_PER_CREDIT, 1), 100_000)
    frauds += [Fraud(0, share, count, bot_bid=10.0) for share in (spread, dense)]
    return list(dict.fromkeys(frauds))
