"""What an inspection finds."""

from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Any, Literal, NamedTuple

import polars as pl

from steadyarm.analysis.ranking import Fragility
from steadyarm.analysis.sample_ratio import SampleRatio
from steadyarm.core.compiled import Floats, FloatTable
from steadyarm.inference.verdict import Verdict


@dataclass(frozen=True)
class SourceFinding:
    """A suspicious source's visits and mean reward on the arm that it targets, and on the others.

    Attributes:
        check: "source" if it is listed for its own record, or else the kind of its group.
        expected_mean: the mean of `arm` without the suspects.
        p_value: the probability of so extreme a record for one honest source.
    """

    source: str
    check: Literal["source", "burst", "cluster"]
    arm: str
    visits: int
    mean: float | None
    expected_mean: float
    other_visits: int
    other_mean: float | None
    p_value: float


@dataclass(frozen=True)
class GroupFinding:
    """A burst, or a cluster with one `value` of an `attribute`. The statistics are on `arm`.

    The `value` of a cluster is None if the attribute is blank.
    """

    kind: Literal["burst", "cluster"]
    arm: str
    attribute: str | None
    value: str | None
    start: datetime | None
    end: datetime | None
    visits: int
    source_count: int
    mean: float
    expected_mean: float


@dataclass(frozen=True)
class ArmResult:
    """Means are on the scale of the rewards.

    `clean_mean` is adjusted for drift that all arms share, and `mean` adds the suspects to it.
    """

    arm: str
    visits: int
    mean: float | None
    clean_visits: int
    clean_mean: float | None


class Timeline(NamedTuple):
    """By period and arm: the visits, the sum of scaled rewards, and the visits of suspects."""

    #: Each period's start in Unix time, or its first row if the log has no times.
    starts: Floats
    has_times: bool
    counts: FloatTable
    totals: FloatTable
    suspect_counts: FloatTable


@dataclass(frozen=True, repr=False)
class InspectionResult:
    """The findings of `inspect_log`.

    Attributes:
        verdict: the verdict without the suspects, which are the suspicious sources and groups.
        raw_verdict: the verdict on all rows.
        fragility: that of `verdict`, or None if there is no leader.
        sources: the suspicious sources, strongest evidence first.
        source_scores: a frame of every `source` with its `score`, which is higher if it is more
            suspicious. Only `sources` has a controlled error rate.
        sample_ratio: None if that check could not run.
        skipped_checks: the reason for each check that could not run.
        reward_range: the worst and the best value, so it is descending for costs.
        anonymous_row_count: the rows without a source id, which the check of sources omits.
        design_effect: the number of visits that are worth one independent trial for a click.
            Returning sources raise it, and ratings lower it.
        has_fingerprints: whether the sources are fingerprints, as in an export.
    """

    verdict: Verdict
    raw_verdict: Verdict
    fragility: Fragility | None
    arms: list[ArmResult]
    sample_ratio: SampleRatio | None
    skipped_checks: dict[str, str]
    notes: list[str]
    reward_range: tuple[float, float]
    is_binary: bool
    false_discovery_rate: float
    sources: list[SourceFinding] = field(default_factory=list)
    groups: list[GroupFinding] = field(default_factory=list)
    source_count: int = 0
    anonymous_row_count: int = 0
    design_effect: float = 1.0
    has_fingerprints: bool = False
    source_scores: pl.DataFrame = field(
        default_factory=lambda: pl.DataFrame(schema={"source": pl.String, "score": pl.Float64}),
        compare=False,
    )
    timeline: Timeline | None = field(default=None, compare=False)

    @property
    def suspicious_sources(self) -> list[str]:
        """The ids of the suspicious sources, strongest evidence first."""
        return [finding.source for finding in self.sources]

    @property
    def is_attacked(self) -> bool:
        """Whether any source or group is suspicious. A sample ratio mismatch may be a bug."""
        return bool(self.sources or self.groups)

    def summary(self) -> dict[str, Any]:
        """Everything but the scores and the timeline, as JSON-compatible values."""

        def convert_fields(items: list[tuple[str, Any]]) -> dict[str, Any]:
            return {key: x.isoformat() if isinstance(x, datetime) else x for key, x in items}

        fields = asdict(self, dict_factory=convert_fields)
        del fields["source_scores"], fields["timeline"]
        return {
            "is_attacked": self.is_attacked,
            "suspicious_sources": self.suspicious_sources,
            **fields,
        }
