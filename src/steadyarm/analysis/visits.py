"""An event log as arrays in chronological order."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from steadyarm.analysis.arrays import Array, divide, sum_by, sum_cells
from steadyarm.analysis.propensities import alternates_deterministically, has_varying_propensities
from steadyarm.core.compiled import Flags, Floats

# If fewer of the returning sources' visits change the arm than this share of what independent
# draws would give, sources keep their arm.
_MAX_STICKY_CHANGES = 0.5
_ALLOCATION_PERIOD_COUNT = 32
#: A numeric column with more distinct values than this is continuous.
MAX_EXACT_VALUES = 32


class Labels(NamedTuple):
    """A column of text: each row's index in `names`, which starts with null for a blank."""

    codes: Array
    names: pl.Series


@dataclass(frozen=True)
class Visits:
    """Each array has an element for each row.

    Attributes:
        rewards: scaled to lie between 0 and 1; 0 where `is_observed` is false.
        sources: in the order of their first rows, with the code 0 for a row without one.
        times, reward_times: Unix time in seconds, or NaN.
        is_ordered: whether the order of the rows may be taken as chronological.
        cost_offset: if results are shown as costs, the sum of a cost and its reward.
        measurements: the context columns with fractions or many integers; a blank is NaN.
        policy_columns: if `propensities` are estimated, the columns on which they depend.
    """

    arm_names: list[str]
    arms: Array
    rewards: Array
    is_observed: Flags
    reward_range: tuple[float, float]
    sources: Labels
    times: Array | None
    reward_times: Array | None
    propensities: Array | None
    is_ordered: bool = True
    attributes: dict[str, Labels] = field(default_factory=dict)
    cost_offset: float | None = None
    measurements: dict[str, Array] = field(default_factory=dict)
    policy_columns: Sequence[str] = ()

    def __len__(self) -> int:
        return len(self.arms)

    @property
    def source_count(self) -> int:
        return len(self.sources.names) - 1

    @cached_property
    def is_binary(self) -> bool:
        return bool(((self.rewards == 0) | (self.rewards == 1)).all())

    @cached_property
    def first_rows(self) -> Array:
        """The index of each source's first row."""
        highest = np.maximum.accumulate(self.sources.codes)
        return np.searchsorted(
            highest, np.arange(self.source_count + 1, dtype=highest.dtype)
        ).astype(np.int32)

    @cached_property
    def last_rows(self) -> Array:
        rows = np.zeros(self.source_count + 1, np.int32)
        rows[self.sources.codes] = np.arange(len(self), dtype=np.int32)
        return rows

    @cached_property
    def is_sticky(self) -> bool:
        """Whether most returning sources keep their arm. Each source has one vote."""
        first, last = self.first_rows[1:], self.last_rows[1:]
        first, last = first[first < last], last[first < last]
        cells, shape = self.index_cells(min(_ALLOCATION_PERIOD_COUNT, len(self) // 100))
        counts = sum_cells(cells, shape)
        shares = counts / counts.sum(axis=1, keepdims=True)
        # The probability that a new draw at a source's last row would have changed its arm.
        probabilities = 1 - shares[cells[last] // shape[1], self.arms[first]]
        if self.propensities is not None:
            # A contextual policy tends to repeat a source's arm, although each row is a new draw.
            others = 1 - self.propensities[first]
            probabilities = np.where(others > 0, np.minimum(probabilities, others), probabilities)
        changes = (self.arms[first] != self.arms[last]).sum()
        return bool(changes < _MAX_STICKY_CHANGES * probabilities.sum())

    @cached_property
    def is_draw(self) -> Flags:
        """The rows in which an arm was drawn. A source that keeps its arm has only one."""
        flags = (self.sources.codes == 0) | (not self.is_sticky)
        flags[self.first_rows[1:]] = True
        return np.asarray(flags)

    @cached_property
    def is_contextual(self) -> bool:
        """Whether the propensities show, or cannot rule out, that arms were chosen by context."""
        if self.propensities is None or self.policy_columns:
            return bool(self.policy_columns)
        rows = self.is_draw & (self.propensities > 0)
        propensities = self.propensities[rows]
        has_context = self.attributes or self.measurements
        if has_context and alternates_deterministically(self.arms[rows], propensities):
            return True
        return has_varying_propensities(self.arms[rows], propensities)

    @cached_property
    def observed_counts(self) -> Floats:
        """Each source's number of rows with a reward."""
        return sum_by(self.sources.codes, self.source_count + 1, self.is_observed)

    def merge_sources(self, is_kept: Flags) -> Visits:
        """One row for each source, in the position of its first, with its mean kept reward.

        A row stays separate if it has no source, or another arm than the source's first.
        """
        codes, indices = self.sources.codes, np.arange(len(self), dtype=np.int32)
        firsts = self.first_rows[codes]
        firsts = np.where((codes > 0) & (self.arms[firsts] == self.arms), firsts, indices)
        rows = np.flatnonzero(firsts == indices)
        counts, totals = (
            sum_by(firsts, len(self), values)[rows] for values in (is_kept, self.rewards * is_kept)
        )
        optional = {name: getattr(self, name) for name in ("times", "reward_times", "propensities")}
        return replace(
            self,
            arms=self.arms[rows],
            rewards=divide(totals, counts).astype(np.float32),
            is_observed=counts > 0,
            sources=Labels(codes[rows], self.sources.names),
            attributes={
                name: x._replace(codes=x.codes[rows]) for name, x in self.attributes.items()
            },
            measurements={name: x[rows] for name, x in self.measurements.items()},
            **{name: x[rows] for name, x in optional.items() if x is not None},
        )

    def index_cells(self, period_count: int) -> tuple[Array, tuple[int, int]]:
        """Each row's index in a table by period and arm, and its shape. Periods have equal rows."""
        count = max(min(period_count, len(self)), 1) if self.is_ordered else 1
        arm_count = len(self.arm_names)
        sizes = np.diff(np.arange(count + 1) * len(self) // count)
        cells = np.repeat(np.arange(count, dtype=np.int32) * arm_count, sizes)
        cells += self.arms
        return cells, (count, arm_count)

    def unscale(self, rewards: float) -> float:
        low, high = self.reward_range
        value = float(low + (high - low) * rewards)
        return value if self.cost_offset is None else self.cost_offset - value
