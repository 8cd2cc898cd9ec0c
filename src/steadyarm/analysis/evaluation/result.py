"""The result of an off-policy evaluation."""

from dataclasses import asdict, dataclass
from typing import Any

from steadyarm.core.text import format_amount


class OverlapWarning(UserWarning):
    """The log does not determine the value of the target policy."""


@dataclass(frozen=True)
class PolicyEstimate:
    """A policy's estimated mean reward per trial, in the units of the log.

    Attributes:
        value: the estimator's output. It is no evidence if there is an `overlap_problem`.
        low, high: the confidence interval; the whole reward range with an `overlap_problem`.
        effective_sample_size: (Σw)²/Σw² of the importance weights w.
        mean_weight: the mean of w, which is near 1 if the log covers the policy.
        row_count: how many rows were evaluated.
        logged_value: their mean reward, which is the value of the logging policy.
        is_cost: whether the values are mean costs, so that lower is better.
        overlap_problem: why the log does not determine the value, or None.
        notes: how the log was read.
    """

    estimator: str
    value: float
    low: float
    high: float
    confidence: float
    effective_sample_size: float
    mean_weight: float
    row_count: int
    logged_value: float
    is_cost: bool
    overlap_problem: str | None
    notes: list[str]

    def summary(self) -> dict[str, Any]:
        """The fields for JSON. `value` is None if there is an `overlap_problem`."""
        return asdict(self) | ({"value": None} if self.overlap_problem else {})

    def __str__(self) -> str:
        interval = f"{100 * self.confidence:g}% interval {self.low:.4g} to {self.high:.4g}"
        value = "unknown" if self.overlap_problem else f"{self.value:.4g} ({interval})"
        size = format_amount(self.effective_sample_size)
        rows = {
            f"Target policy ({self.estimator})": value,
            "Logging policy": f"{self.logged_value:.4g}",
            "Effective sample size": f"{size} of {self.row_count:,} rows",
            "Mean weight": f"{self.mean_weight:.3g}",
        }
        if self.is_cost:
            rows["Values"] = "mean costs, so lower is better"
        return "\n".join(f"{label:<23}{text}" for label, text in rows.items())
