"""Detects that arms were chosen by a column or by the source, in a log without propensities."""

from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import fdtrc

from steadyarm.analysis.arrays import Array, divide, index_largest, sum_by, sum_cells
from steadyarm.analysis.groups import MAX_ARM_COUNT
from steadyarm.analysis.visits import MAX_EXACT_VALUES, Visits
from steadyarm.core.compiled import Flags
from steadyarm.tables.vocabulary import AD_LEVELS, AUDIENCES, EFFECTS, VARIANTS

# The level of a column's test on all rows, and on the rows with the most frequent reward.
_LEVEL, _CONDITIONAL_LEVEL = 1e-4, 1e-2
_MAX_SAMPLE_ROWS, _MAX_VALUE_COUNT, _MIN_EXPECTED_ROWS = 2**19, 1000, 5
# Short periods keep a column that changes with time from passing for the cause of a ramp-up.
_TEST_PERIOD_ROWS, _MAX_TEST_PERIOD_COUNT = 100, 1024
_ESTIMATE_CELL_ROWS, _MAX_PERIOD_COUNT = 500, 32
_QUANTILE_COUNT, _MAX_CONTROL_GROUPS = 8, 256
# Sources prefer an arm if they leave their first one this much less often than expected.
# With fewer changes than the second share, they are sticky.
_MIN_REPEAT_EXCESS, _MIN_CHANGE_SHARE, _MIN_STANDARD_ERRORS = 0.1, 0.03, 4.0


class Assignment(NamedTuple):
    """The columns with which the allocation varies.

    Attributes:
        causes: those by which a policy may have chosen the arms.
        effects: those that are taken to describe an arm or its effects.
        propensities: each arm's share of the rows with the same `causes`, if there are any.
        is_exact: whether the `causes` are labels, so that those rows are really alike.
    """

    causes: list[str]
    effects: list[str]
    propensities: Array | None = None
    is_exact: bool = False


def estimate_assignment(visits: Visits, is_kept: Flags, source: str | None) -> Assignment:
    """Test the rows `is_kept`. `source` is the name of the column of source ids."""
    arms = index_largest(sum_by(visits.arms, len(visits.arm_names)), MAX_ARM_COUNT)[visits.arms]
    is_kept = is_kept & (arms < MAX_ARM_COUNT)
    is_draw = is_kept & visits.is_draw
    columns = {name: (x.codes, True) for name, x in visits.attributes.items() if name != source}
    causes: dict[str, tuple[Array, bool]] = {}
    effects = []
    if len(rows := _sample_rows(is_draw)) and (columns or visits.measurements):
        test = _IndependenceTest(visits, rows, arms[rows])
        quantized = ((name, _quantize(x, rows)) for name, x in visits.measurements.items())
        for name, (codes, is_exact) in [*columns.items(), *quantized]:
            is_audience = AUDIENCES.matches(name)
            if not test.is_rejected(codes[rows], is_audience):
                continue
            is_label_of_arm = _is_constant_by_arm(codes[rows], arms[rows]) or any(
                words.matches(name) for words in (AD_LEVELS, VARIANTS)
            )
            if EFFECTS.matches(name) or (is_label_of_arm and not is_audience):
                effects.append(name)
            else:
                causes[name] = codes, is_exact
    effects = [name for name in dict.fromkeys(effects) if name not in causes]
    is_return = is_kept & (visits.sources.codes > 0)
    is_return[visits.first_rows[1:]] = False
    returns = _sample_rows(is_return)
    first_arms = visits.arms[visits.first_rows[visits.sources.codes[returns]]]
    is_sticky = (visits.arms[returns] != first_arms).sum() <= _MIN_CHANGE_SHARE * len(returns)
    if causes:
        strata, exact = zip(*causes.values(), strict=True)
        shares = _estimate_shares(visits, strata, is_draw if is_sticky else is_kept)
        return Assignment([*causes], effects, shares, all(exact))
    if source and not is_sticky and _is_confounded_by_source(visits, returns, first_arms):
        shares = _estimate_shares(visits, (visits.sources.codes,), is_kept)
        return Assignment([source], effects, shares)
    return Assignment([], effects)


class _IndependenceTest:
    """Pearson's test that a column is independent of the arm within short periods."""

    def __init__(self, visits: Visits, rows: Array, arms: Array) -> None:
        self.arms, self.has_times = arms, visits.times is not None
        count = min(len(rows) // _TEST_PERIOD_ROWS, _MAX_TEST_PERIOD_COUNT) * visits.is_ordered
        self.periods = np.arange(len(rows)) * count // len(rows)
        # A column that records the outcome depends on the arm only through the reward.
        values, sizes = np.unique(visits.rewards[rows], return_counts=True)
        self.is_usual = (visits.rewards[rows] == values[sizes.argmax()]) | (
            10 * sizes.max() < len(rows)
        )
        # Arbitrary groups of sources show how much returning sources inflate the statistic.
        codes = visits.sources.codes[rows]
        group_count = np.clip(len(rows) // (20 * (arms.max() + 1)), 2, _MAX_CONTROL_GROUPS)
        groups = np.where(codes > 0, codes, rows) % group_count
        self.control = self._compute_statistic(groups, self.periods, None)

    def is_rejected(self, codes: Array, is_audience: bool) -> bool:
        codes = index_largest(np.bincount(codes), _MAX_VALUE_COUNT)[codes]
        # Rows without times may be sorted by the audience, which periods would then hide.
        periods = self.periods * (self.has_times or not is_audience)
        inflation, control_freedom = self.control
        for mask, level in ((None, _LEVEL), (self.is_usual, _CONDITIONAL_LEVEL)):
            ratio, freedom = self._compute_statistic(codes, periods, mask)
            if fdtrc(freedom, control_freedom, ratio / max(inflation, 1)) > level:
                return False
        return True

    def _compute_statistic(
        self, codes: Array, periods: Array, mask: Flags | None
    ) -> tuple[float, float]:
        """The statistic per degree of freedom, and their number."""

        def tabulate(first: Array, second: Array) -> Array:
            shape = int(first.max()) + 1, int(second.max()) + 1
            return sum_cells(first * shape[1] + second, shape, mask)

        counts, observed = tabulate(periods, self.arms), tabulate(codes, self.arms)
        expected = tabulate(codes, periods) @ divide(counts, counts.sum(axis=1, keepdims=True))
        is_used = expected >= _MIN_EXPECTED_ROWS
        freedom = (1 - divide(expected, observed.sum(axis=1, keepdims=True)))[is_used].sum()
        statistic = divide((observed - expected) ** 2, expected)[is_used].sum()
        return statistic / max(freedom, 1), max(freedom, 1)


def _is_confounded_by_source(visits: Visits, rows: Array, first_arms: Array) -> bool:
    """Whether the sources of `rows` prefer their first arms, in a way that predicts rewards."""
    cells, shape = visits.index_cells(_MAX_PERIOD_COUNT)
    codes, cells, arms = visits.sources.codes[rows], cells[rows], visits.arms[rows]
    counts = sum_cells(cells, shape)
    null_rates = divide(counts, counts.sum(axis=1, keepdims=True))[cells // shape[1], first_arms]
    is_repeat = arms == first_arms
    change_count, expected = len(rows) - is_repeat.sum(), len(rows) - null_rates.sum()
    limit = min(1 - _MIN_REPEAT_EXCESS, 1 - _MIN_STANDARD_ERRORS / np.sqrt(expected + 1)) * expected
    if change_count >= limit:
        return False
    repeats, rewards = (
        values - divide(sum_cells(cells, shape, values), counts).ravel()[cells]
        for values in (is_repeat, visits.rewards[rows])
    )
    # A score test for each arm, with sources as clusters.
    pairs, indices = np.unique(codes.astype(np.int64) * shape[1] + arms, return_inverse=True)
    scores = np.bincount(indices, repeats * rewards)
    sums, variances = (np.bincount(pairs % shape[1], x) for x in (scores, scores**2))
    return bool((sums**2 > _MIN_STANDARD_ERRORS**2 * variances).any())


def _estimate_shares(visits: Visits, strata: tuple[Array, ...], is_counted: Flags) -> Array:
    """The share of each row's arm among the counted rows of its stratum and period."""
    keys = pl.DataFrame({str(index): codes for index, codes in enumerate(strata)}).hash_rows()
    arm_count = len(visits.arm_names)
    cell_rows = int(is_counted.sum()) // (keys.n_unique() * arm_count)
    cells, _ = visits.index_cells(min(cell_rows // _ESTIMATE_CELL_ROWS, _MAX_PERIOD_COUNT))
    rows = pl.DataFrame({"key": keys, "cell": cells, "period": cells // arm_count, "n": is_counted})
    shares = pl.sum("n").over("key", "cell").clip(1) / pl.sum("n").over("key", "period").clip(1)
    return rows.select(shares.cast(pl.Float32)).to_series().to_numpy()


def _quantize(values: Array, rows: Array) -> tuple[Array, bool]:
    """Each value's code, and whether only equal values share one. NaN sorts last."""
    ordered = np.sort(values[rows])
    edges = np.unique(ordered)
    if not (is_exact := len(edges) <= MAX_EXACT_VALUES):
        edges = np.unique(ordered[len(rows) // _QUANTILE_COUNT - 1 :: len(rows) // _QUANTILE_COUNT])
    return np.searchsorted(edges, values).astype(np.uint8), is_exact


def _is_constant_by_arm(codes: Array, arms: Array) -> bool:
    return pl.DataFrame({"code": codes, "arm": arms}).n_unique() == len(np.unique(arms))


def _sample_rows(mask: Flags) -> Array:
    rows = np.flatnonzero(mask)
    return rows[:: len(rows) // _MAX_SAMPLE_ROWS + 1]
