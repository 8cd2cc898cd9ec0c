"""An anytime-valid verdict: a winner, equivalence within a margin, or undecided.

Given that one of two arms earned a reward in a period, the probability that it was the first
depends only on their shares of that period's visits and on the ratio of their means. A change that
affects both arms cancels. The likelihood ratio of these events, averaged over a grid of ratios, is
a nonnegative supermartingale under the null hypothesis, so Ville's inequality bounds its maximum.
See Lindon and Malek, "Anytime-Valid Inference for Multinomial Count Data".
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from steadyarm.core.checks import check_number
from steadyarm.core.compiled import Floats, FloatTable, Ints
from steadyarm.inference.comparison import compare_arms

#: The logarithms of the ratios by which the alternatives exceed the null hypothesis.
_LOG_RATIOS = np.geomspace(0.02, 2.56, 22)
# The prior over them is log-normal around a lift of 28%.
_PRIOR = np.exp(-0.5 * (np.log(_LOG_RATIOS / 0.25)) ** 2)
_LOG_PRIOR = np.log(_PRIOR / _PRIOR.sum())
# Competitors are evaluated in batches of this many cells, which bounds the memory.
_BATCH_CELLS = 2**15


@dataclass(frozen=True)
class VerdictRule:
    """The parameters of a verdict.

    Attributes:
        confidence: one minus the probability of ever naming a winner that is not strictly best.
        margin: arms are equivalent if no mean exceeds another by this share of it.
        fake_clicks: the verdict must hold after any this many full rewards are removed.
    """

    confidence: float = 0.95
    margin: float = 0.05
    fake_clicks: float = 0.0

    @classmethod
    def create(cls, confidence: object, margin: object, fake_clicks: object) -> Self:
        return cls(
            check_number("confidence", confidence, at_least=0.5, below=1),
            check_number("margin", margin, at_least=0, at_most=10),
            check_number("fake_clicks", fake_clicks, at_least=0),
        )


@dataclass(frozen=True)
class Verdict:
    """What the data so far establishes. It is valid however often it is checked.

    Attributes:
        winner: the arm that beats every other, or None.
        leader: the arm with the highest estimate, or None without data.
        runner_up: the competitor against which the leader has the least evidence.
        p_value: the lowest error probability at which the leader is the winner now.
    """

    status: Literal["winner", "equivalent", "undecided"]
    winner: str | None
    leader: str | None
    runner_up: str | None
    p_value: float
    confidence: float
    margin: float
    fake_clicks: float


def compute_verdict(
    names: Sequence[str],
    counts: FloatTable,
    totals: FloatTable,
    rule: VerdictRule,
    *,
    growth_limits: Floats | None = None,
    zero: float = 0.0,
) -> Verdict:
    """The tables have a row for each period and a column for each arm. Rewards lie in [0, 1].

    Args:
        growth_limits: for each arm, the factor by which late rewards may still raise its mean.
        zero: the rescaled value of a reward of 0, to which the margin is relative.
    """
    slacks = np.zeros(len(names)) if growth_limits is None else np.log(growth_limits)
    settings = rule.confidence, rule.margin, rule.fake_clicks
    if len(names) < 2 or not totals.sum() > 0:
        return Verdict("undecided", None, None, None, 1.0, *settings)
    leader = int(compare_arms(counts, totals).means.argmax())

    def find_closest(arm: int, null_log_ratios: Floats) -> tuple[float, int]:
        """The lowest evidence for `arm` against a competitor, and that competitor."""
        others = np.delete(np.arange(len(names)), arm)
        batch_count = min(counts.size // _BATCH_CELLS + 1, len(others))
        results = []
        for batch in np.array_split(others, batch_count):
            tables = _pair_arms(
                counts, totals, arm, batch, null_log_ratios[batch], rule.fake_clicks
            )
            evidence, index = _find_min_evidence(*tables)
            results.append((evidence, int(batch[index])))
        return min(results)

    evidence, runner_up = find_closest(leader, slacks)
    # A false winner must beat one arm that is at least as good, and any arm can be that winner.
    p_value = math.exp(min(math.log(len(names)) - evidence, 0.0))
    arms = names[leader], names[runner_up]
    if p_value <= 1 - rule.confidence:
        return Verdict("winner", names[leader], *arms, p_value, *settings)
    log_margin = math.log1p(rule.margin * abs(1.0 - zero * counts.sum() / totals.sum()))
    is_equivalent = log_margin > slacks.max() and all(
        find_closest(arm, slacks - log_margin)[0] >= -math.log1p(-rule.confidence)
        for arm in range(len(names))
    )
    return Verdict("equivalent" if is_equivalent else "undecided", None, *arms, p_value, *settings)


def _pair_arms(
    counts: FloatTable,
    totals: FloatTable,
    arm: int,
    others: Ints,
    null_log_ratios: Floats,
    fake_clicks: float,
) -> tuple[Floats, FloatTable, FloatTable]:
    """The arguments of `_compute_evidence`, for ln(mean of `arm` / another's mean) ≤ its null."""
    # The axes are the two sides of a comparison, the competitors and the periods.
    pairs = np.array([np.full(len(others), arm), others])
    visits, rewards = counts.T[pairs], totals.T[pairs]
    is_shared = (visits > 0).all(axis=0)
    visits, rewards = visits * is_shared, rewards * is_shared
    null_ratios = np.exp(null_log_ratios)[:, None]
    is_flipped = (null_log_ratios >= 0) & (2 * rewards.sum(axis=(0, 2)) > visits.sum(axis=(0, 2)))
    if fake_clicks:
        # A fake click is most valuable where the arm's share is lowest or, if flipped, highest.
        keys = visits[0] / (visits.sum(axis=0) + ~is_shared) * np.where(is_flipped, -1, 1)[:, None]
        order = np.argsort(keys, kind="stable")[None]
        visits, rewards = (np.take_along_axis(x, order, axis=2) for x in (visits, rewards))
        rewards[0] = np.diff(np.maximum(rewards[0].cumsum(axis=1) - fake_clicks, 0.0), prepend=0.0)
    # The rarer outcome is the more informative one.
    rewards[1, is_flipped] *= null_ratios[is_flipped]
    rewards[:, is_flipped] = np.maximum(visits - rewards, 0.0)[::-1, is_flipped]
    visits[:, is_flipped], null_ratios[is_flipped] = visits[::-1, is_flipped], 1.0
    scaled = visits[0] * null_ratios
    shares = scaled / np.maximum(scaled + visits[1], 1e-300)
    return rewards[0].sum(axis=1), rewards.sum(axis=0), shares


def _find_min_evidence(wins: Floats, events: FloatTable, shares: FloatTable) -> tuple[float, int]:
    """By concavity, merging a row's periods gives a lower bound, which rules out most rows."""
    totals = events.sum(axis=1, keepdims=True)
    mean_shares = np.vecdot(events, shares)[:, None] / np.maximum(totals, 1e-300)
    bounds = _compute_evidence(wins, totals, mean_shares)
    rows = bounds.argmin(keepdims=True)
    evidence = _compute_evidence(wins[rows], events[rows], shares[rows])
    # The tolerance covers the rounding errors of the two sums.
    if len(candidates := np.flatnonzero(bounds <= evidence + 1e-9 * (1 + totals[:, 0]))) > 1:
        rows = candidates
        evidence = _compute_evidence(wins[rows], events[rows], shares[rows])
    return float(evidence.min()), int(rows[evidence.argmin()])


def _compute_evidence(wins: Floats, events: FloatTable, shares: FloatTable) -> Floats:
    """The log e-value of each row, which is a pair of arms.

    Args:
        wins: the events of the first arm.
        events, shares: by period, the events of both arms, and the first one's expected share.
    """
    normalizers = np.log1p(shares[..., None] * np.expm1(_LOG_RATIOS))
    terms = np.outer(wins, _LOG_RATIOS) - np.vecmat(events, normalizers) + _LOG_PRIOR
    maxima = terms.max(axis=1)
    return np.asarray(maxima + np.log(np.exp(terms - maxima[:, None]).sum(axis=1)))
