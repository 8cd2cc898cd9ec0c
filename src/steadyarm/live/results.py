"""The return types of agents and stored experiments."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple


class Decision[Id: (int, str)](NamedTuple):
    """An arm to show, and the `id` under which to record its reward.

    `probability` is the arm's propensity. An `Agent` computes it only on request.
    """

    id: Id
    arm: str
    probability: float | None


class Outcome(StrEnum):
    """The result of recording a reward or of cancelling a decision."""

    COUNTED = "counted"
    #: The decision already had a reward.
    DUPLICATE = "duplicate"
    #: The decision's window had closed.
    LATE = "late"
    #: The decision's source had reached its cap.
    CAPPED = "capped"
    REVOKED = "revoked"
    CANCELLED = "cancelled"
    #: The request was served without a decision, or the source has none.
    UNTRACKED = "untracked"


class Revocation(int):
    """How many recorded rewards `revoke` or `erase` has undone. It is an `int`.

    Attributes:
        source_count: how many distinct sources were given.
        matched_count: how many of them the experiment knows. The others were mistyped, have never
            had a decision, or have been evicted or erased.
    """

    source_count: int
    matched_count: int

    @property
    def unknown_count(self) -> int:
        return self.source_count - self.matched_count


#: Compiled code and saved files identify a decision's outcome by its index in this tuple.
OUTCOMES: tuple[Outcome, ...] = tuple(each for each in Outcome if each != Outcome.UNTRACKED)
COUNTED, DUPLICATE, LATE, CAPPED, REVOKED, CANCELLED = range(len(OUTCOMES))


@dataclass(frozen=True)
class ArmSummary:
    """One arm's statistics.

    Attributes:
        rewards: how many recorded rewards count.
        silent: how many decisions have an imputed reward, because their window has closed.
        cancelled: how many decisions were withdrawn.
        mean, low, high: the estimated mean reward within the window, without suspicious sources,
            and its 95% interval; None without data. Arms are comparable even if rates have drifted.
        mean_with_suspicious: the estimate with those sources at full weight.
        probability: the probability of being chosen next.
    """

    name: str
    active: bool
    floor: float
    decisions: int
    rewards: int
    silent: int
    cancelled: int
    mean: float | None
    low: float | None
    high: float | None
    mean_with_suspicious: float | None
    probability: float


@dataclass(frozen=True)
class SourceSummary:
    """A source with many decisions. Only its `fingerprint` is kept, which `revoke` accepts."""

    fingerprint: str
    decisions: int
    revoked: bool


@dataclass(frozen=True)
class SuspiciousSource:
    """A source whose decisions have no weight at present.

    Attributes:
        arm: the arm of its latest reward.
        reward_sum, expected_reward_sum: its rewards, and those of an average visitor who was shown
            the same arms.
        p_value: the probability that an honest source favours one arm so much.
    """

    fingerprint: str
    decisions: int
    arm: str
    reward_sum: float
    expected_reward_sum: float
    p_value: float


@dataclass(frozen=True)
class Finding:
    """Something that an operator should know about the data.

    Attributes:
        kind: "change", "censoring", "sample-ratio" or "policy", which raise an alarm for `arm`, or
            "drift", "eviction" or "context", which concern no single arm.
    """

    kind: str
    arm: str | None
    message: str


@dataclass(frozen=True)
class Summary:
    """An experiment's statistics.

    Attributes:
        state: "running", "paused" or "concluded".
        winner: the arm with which the experiment was concluded, or None.
        decisions: how many were made, whether or not they count. A sticky source has one.
        rewards: how many recorded rewards count.
        silent: how many decisions have an imputed reward, because their window has closed.
        pending: how many may still get a reward.
        crowded_out: how many were censored by `max_pending` before their window closed.
        not_counted: how many recorded rewards do not count, by `Outcome`.
        suspicious_count: how many sources are suspicious.
        suspicious_sources: up to 1,000 of them, strongest evidence first.
        alarms: the arms that have a finding.
    """

    policy: str
    sticky: bool
    state: str
    winner: str | None
    decisions: int
    rewards: int
    silent: int
    pending: int
    crowded_out: int
    not_counted: dict[str, int]
    arms: list[ArmSummary]
    busiest_sources: list[SourceSummary]
    suspicious_count: int
    suspicious_sources: list[SuspiciousSource]
    alarms: list[str]
    findings: list[Finding]
