"""The arms' means, the verdict and its fragility, from a log or a table of counts."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from steadyarm.analysis.arrays import Array, divide, sum_by, sum_cells
from steadyarm.analysis.delays import estimate_completeness
from steadyarm.analysis.propensities import compute_weights, has_overlap
from steadyarm.analysis.visits import Visits
from steadyarm.core.compiled import Flags, Floats, FloatTable
from steadyarm.inference.comparison import compare_arms
from steadyarm.inference.verdict import Verdict, VerdictRule, compute_verdict

_MAX_PERIOD_COUNT, _MAX_CELL_COUNT, _MIN_CELL_ROWS = 512, 2**16, 50
# An arm's rewards are taken to have this much more variance in all, which matters if they are few.
_PRIOR_VARIANCE = 4.0
_MIN_PROPENSITY = 1e-3
# A weighted mean is biased in each period, and the biases of many periods would add up.
_MAX_WEIGHTED_PERIOD_COUNT = 32


@dataclass(frozen=True)
class Fragility:
    """How little fraud would overturn the verdict or, while it is undecided, change the leader.

    Attributes:
        fake_clicks: the fewest full rewards that would do so if they were fake.
        sources: the fewest sources whose removal would, taking the most influential first.
            None if the data has no sources, or if no such set was found.
    """

    fake_clicks: int
    sources: int | None


@dataclass(frozen=True)
class Tables:
    """Visits and rewards by period and arm, which are worth 1 / `design_effect` as many.

    Attributes:
        click_weight: the most that one fake click can add to `totals`.
        is_confounded: whether the arms had different audiences, which no weights can correct.
    """

    names: Sequence[str]
    counts: FloatTable
    totals: FloatTable
    reward_range: tuple[float, float]
    design_effect: float = 1.0
    growth_limits: Floats | None = None
    click_weight: float = 1.0
    is_confounded: bool = False

    def compute_verdict(self, rule: VerdictRule) -> Verdict:
        scale = 1 / self.design_effect
        scaled = replace(rule, fake_clicks=rule.fake_clicks * scale * self.click_weight)
        (low, high), tables = self.reward_range, (self.counts * scale, self.totals * scale)
        verdict = compute_verdict(
            self.names, *tables, scaled, growth_limits=self.growth_limits, zero=low / (low - high)
        )
        if self.is_confounded:
            verdict = Verdict("undecided", None, None, None, 1.0, rule.confidence, rule.margin, 0)
        return replace(verdict, fake_clicks=rule.fake_clicks)

    def count_fake_clicks(self, verdict: Verdict, rule: VerdictRule) -> int:
        """The `fake_clicks` of `Fragility`, for a verdict that has a leader."""
        if verdict.status == "undecided":
            means = compare_arms(self.counts, self.totals).means
            second, leader = np.argsort(means)[-2:]
            lead = float((1 - means[second] / means[leader]) * self.totals[:, leader].sum())
            return math.floor(lead + 1e-6) + 1

        def is_overturned(count: int) -> bool:
            return self.compute_verdict(replace(rule, fake_clicks=count)).status != verdict.status

        return bisect_left(range(math.ceil(self.totals.sum())), True, key=is_overturned)


class Ranking:
    """The comparison of the arms on the complete rows of a log that are `is_clean`.

    Attributes:
        completeness: which rows are complete.
        is_by_source: whether each source counts once, because it keeps its arm.
        row_counts, suspect_counts: each arm's complete rows that are clean, and that are not.
        design_effect: the number of rows that are worth one independent trial for a click.
    """

    def __init__(self, visits: Visits, is_clean: Flags, rule: VerdictRule) -> None:
        self.completeness, arm_count = estimate_completeness(visits), len(visits.arm_names)
        is_kept = visits.is_observed.copy()
        is_kept[self.completeness.row_count :] = False
        suspects = np.flatnonzero(is_kept & ~is_clean)
        is_kept[suspects] = False
        self.row_counts = sum_by(visits.arms, arm_count, is_kept)
        self.suspect_counts, self._suspect_totals = (
            sum_by(visits.arms[suspects], arm_count, x) for x in (None, visits.rewards[suspects])
        )
        is_contextual, self.is_by_source = visits.is_contextual, visits.is_sticky
        if self.is_by_source:
            visits = visits.merge_sources(is_kept)
            is_kept = visits.is_observed
        self._visits, self._rule = visits, rule
        period_count = min(len(visits) // _MIN_CELL_ROWS, _MAX_CELL_COUNT) // arm_count
        click_weight, is_confounded = 1.0, False
        if is_contextual and (propensities := visits.propensities) is not None:
            is_confounded = not has_overlap(
                visits.arms[is_kept], propensities[is_kept], visits.is_ordered
            )
            weights = compute_weights(visits.arms, arm_count, visits.rewards, propensities, is_kept)
            click_weight = max(float(weights.max()), 1.0)
            period_count = int(weights.sum()) // _MIN_CELL_ROWS // arm_count
            period_count = min(period_count, _MAX_WEIGHTED_PERIOD_COUNT)
        self._cells, self._shape = visits.index_cells(min(period_count, _MAX_PERIOD_COUNT))
        self._weights = weights if is_contextual else self._weigh_rows(is_kept)
        counts, totals = self._sum_rows(slice(None))
        self.means, _, self.has_drift = compare_arms(counts, totals)
        effect, limits = self._compute_dispersion(counts, totals), self.completeness.growth_limits
        self.tables = Tables(
            visits.arm_names,
            counts,
            totals,
            visits.reward_range,
            effect,
            limits,
            click_weight,
            is_confounded,
        )
        self.verdict = self.tables.compute_verdict(rule)
        if visits.source_count and self.verdict.leader is not None:
            effect *= self._compute_cluster_effect()
            self.tables = replace(self.tables, design_effect=effect)
            self.verdict = self.tables.compute_verdict(rule)
        self.design_effect = (
            effect * max(float(self.row_counts.sum()), 1) / max(int(is_kept.sum()), 1)
        )

    def withhold_verdict(self) -> None:
        self.tables = replace(self.tables, is_confounded=True)
        self.verdict = self.tables.compute_verdict(self._rule)

    def include_suspects(self) -> tuple[Verdict, Floats]:
        """The verdict and the means if the suspects were ordinary visits.

        Their rows are spread over the periods like their arm's other rows. In their own periods,
        a burst on one arm would pass for drift that all arms share.
        """
        if not self.suspect_counts.any():
            return self.verdict, self.means
        counts, totals = self.tables.counts, self.tables.totals
        row_weights = np.where(
            self.row_counts > 0, divide(counts, self.row_counts), 1 / len(counts)
        )
        tables = replace(
            self.tables,
            counts=counts + row_weights * self.suspect_counts,
            totals=totals + row_weights * self._suspect_totals,
        )
        sums = self.means * self.row_counts + self._suspect_totals
        return tables.compute_verdict(self._rule), divide(
            sums, self.row_counts + self.suspect_counts
        )

    def compute_fragility(self) -> Fragility | None:
        if self.verdict.leader is None:
            return None
        fake_clicks = self.tables.count_fake_clicks(self.verdict, self._rule)
        return Fragility(fake_clicks, self._count_sources() if self._visits.source_count else None)

    def _weigh_rows(self, is_kept: Flags) -> Array:
        """Inverse propensities, scaled so that each cell's weights sum to its effective size.

        They correct changes of a context-free allocation within a period, and are otherwise 1.
        """
        propensities = self._visits.propensities
        if propensities is None or not (propensities[is_kept] > 0).all():
            return is_kept.astype(np.float32)
        weights = is_kept / np.fmax(propensities, _MIN_PROPENSITY)
        scales = divide(*(sum_cells(self._cells, self._shape, x) for x in (weights, weights**2)))
        return np.asarray(weights * scales.astype(np.float32).ravel()[self._cells])

    def _sum_rows(self, rows: Array | slice) -> tuple[FloatTable, FloatTable]:
        cells, weights = self._cells[rows], self._weights[rows]
        totals = sum_cells(cells, self._shape, weights * self._visits.rewards[rows])
        return sum_cells(cells, self._shape, weights), totals

    def _compute_influences(self, arm: int, other: int) -> Array:
        """Each row's contribution to the difference between two arms' means."""
        counts, totals = self.tables.counts, self.tables.totals
        factors = np.zeros(self._shape, np.float32)
        shares = divide(counts[:, arm], counts[:, arm] + counts[:, other])
        factors[:, arm], factors[:, other] = 1 - shares, -shares
        period_effects = divide(totals.sum(axis=1), counts @ self.means)
        means = np.outer(period_effects, self.means).astype(np.float32).ravel()
        influences: Array = self._visits.rewards - means[self._cells]
        influences *= self._weights
        influences *= factors.ravel()[self._cells]
        return influences

    def _compute_dispersion(self, counts: FloatTable, totals: FloatTable) -> float:
        """The largest ratio of an arm's variance to that of clicks with the same mean."""
        if self._visits.is_binary:
            return 1.0
        rewards, sizes, sums = self._visits.rewards, counts.sum(axis=0), totals.sum(axis=0)
        deficits = sum_by(self._visits.arms, len(sizes), self._weights * rewards * (1 - rewards))
        return float((1 - deficits / (sums * (1 - divide(sums, sizes)) + _PRIOR_VARIANCE)).max())

    def _compute_cluster_effect(self) -> float:
        """The variance of the closest comparison with sources as clusters, over that without."""
        pair = self.verdict.leader, self.verdict.runner_up
        influences = self._compute_influences(*map(self._visits.arm_names.index, map(str, pair)))
        codes = self._visits.sources.codes
        sums = sum_by(codes, self._visits.source_count + 1, influences)[1:]
        identified, anonymous = sum_by((codes == 0).view(np.uint8), 2, influences**2)
        return max(float(divide(sums @ sums + anonymous, identified + anonymous)), 1.0)

    def _count_sources(self) -> int | None:
        verdict, tables, codes = self.verdict, self.tables, self._visits.sources.codes
        leader = int(self.means.argmax())
        other = tables.names.index(str(verdict.runner_up))
        if verdict.status == "undecided":
            other = int(np.argsort(-self.means, kind="stable")[1])
        size = self._visits.source_count + 1
        influences = sum_by(codes, size, self._compute_influences(leader, other))
        influences[0] = 0.0
        # Equivalence is overturned by widening the leader's lead.
        influences *= -1 if verdict.status == "equivalent" else 1
        order = np.flatnonzero(influences > 0)
        order = order[np.argsort(-influences[order], kind="stable")]
        ranks = np.full(len(influences), len(order), np.int32)
        ranks[order] = np.arange(len(order))
        row_ranks = ranks[codes]

        def is_overturned(count: int) -> bool:
            counts, totals = self._sum_rows(np.flatnonzero(row_ranks < count))
            counts, totals = (
                np.where(x > 1e-6, x, 0.0) for x in (tables.counts - counts, tables.totals - totals)
            )
            if verdict.status == "undecided":
                return bool(compare_arms(counts, totals).means.argmax() != leader)
            rest = replace(tables, counts=counts, totals=totals).compute_verdict(self._rule)
            return (rest.status, rest.winner) != (verdict.status, verdict.winner)

        limit = 1
        while not is_overturned(limit):
            if limit >= len(order):
                return None
            limit = min(2 * limit, len(order))
        return bisect_left(range(limit), True, lo=limit // 2, key=is_overturned)
