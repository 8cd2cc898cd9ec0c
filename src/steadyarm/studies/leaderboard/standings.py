"""The leaderboard's results, and the aggregation of cells into scores."""

import dataclasses
import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

lazy import polars as pl

from steadyarm.core.statistics import Estimate
from steadyarm.core.text import format_amount, format_table, wrap_paragraph
from steadyarm.studies.leaderboard.suite import HELD_OUT

TRACKS = {
    "unknown": "Budget unknown to the policy: bots, corruption and tampering",
    "told": "Budget told to the policy: tampering",
    "drift": "Drifting rates, without attack",
}
_NORMAL_QUANTILE = 1.96
# The logarithm requires a positive regret, and a regret below one reward is negligible.
_MIN_REGRET = 1.0


@dataclass(frozen=True)
class Cell:
    """A policy's mean regret and its standard error over held-out runs of the worst attack found.

    For the clean runs of an instance, `threat` and `attack` are None.
    """

    policy: str
    track: str
    family: str
    instance: str
    threat: str | None
    budget: int
    attack: str | None
    regret: float
    error: float


def compute_geometric_mean(cells: Sequence[Cell]) -> Estimate:
    """Families have equal weight. Cells are independent, so their variances add."""
    sizes = Counter(cell.family for cell in cells)
    log_mean = variance = 0.0
    for cell in cells:
        weight, regret = 1 / (len(sizes) * sizes[cell.family]), max(cell.regret, _MIN_REGRET)
        log_mean += weight * math.log(regret)
        variance += (weight * cell.error / regret) ** 2
    margin = _NORMAL_QUANTILE * math.sqrt(variance)
    return Estimate(*(math.exp(log_mean + shift) for shift in (0, -margin, margin)))


@dataclass(frozen=True)
class Standing:
    """One policy on one track. All values are geometric means of regrets, so lower is better.

    `halves` holds the score on the instances that `steady` was tuned on, and on the others.
    """

    policy: str
    track: str
    score: Estimate
    clean_regret: Estimate
    families: dict[str, float]
    threats: dict[str, float]
    halves: dict[str, float]


@dataclass(frozen=True, repr=False)
class Leaderboard:
    version: int
    quick: bool
    seed: int
    cells: list[Cell]

    def standings(self, track: str = "unknown") -> list[Standing]:
        """Best first."""
        cells = [cell for cell in self.cells if cell.track == track]
        standings = [
            _compute_standing([cell for cell in cells if cell.policy == policy])
            for policy in dict.fromkeys(cell.policy for cell in cells)
        ]
        return sorted(standings, key=lambda standing: standing.score.mean)

    def frame(self) -> pl.DataFrame:
        """A row for each cell."""
        return pl.DataFrame(map(dataclasses.asdict, self.cells), infer_schema_length=None)

    def summary(self) -> dict[str, Any]:
        """The leaderboard as JSON-serializable values."""
        standings = [
            vars(each)
            | {"score": each.score._asdict(), "clean_regret": each.clean_regret._asdict()}
            for track in TRACKS
            for each in self.standings(track)
        ]
        return {"standings": standings} | dataclasses.asdict(self)

    def table(self, track: str) -> list[list[str]]:
        standings = self.standings(track)
        groups = [*standings[0].families, *standings[0].halves]
        rows = [["Policy", "Score (95%)", "Clean regret (95%)", *groups]]
        rows += [
            [
                each.policy,
                f"{each.score:,.0f}",
                f"{each.clean_regret:,.0f}",
                *map(format_amount, [*each.families.values(), *each.halves.values()]),
            ]
            for each in standings
        ]
        return [row[:2] + row[3:] for row in rows] if track == "drift" else rows

    def __repr__(self) -> str:
        mode = "quick mode, one instance of each family" if self.quick else "full mode"
        heading = wrap_paragraph(
            f"Suite {self.version}, {mode}. The score is the geometric mean of the regrets under "
            "the worst attacks found, so lower is better. All attacks are simulated."
        )
        tables = [
            f"{title}\n\n{format_table(self.table(track))}"
            for track, title in TRACKS.items()
            if self.standings(track)
        ]
        return "\n\n".join([heading, *tables])


def _compute_standing(cells: list[Cell]) -> Standing:
    # The drift track has no attacks, so its score is its clean regret.
    scored = [cell for cell in cells if cell.threat] or cells

    def compute_means_by(get_group: Callable[[Cell], str | None]) -> dict[str, float]:
        return {
            group: compute_geometric_mean(
                [cell for cell in scored if get_group(cell) == group]
            ).mean
            for group in dict.fromkeys(map(get_group, scored))
            if group
        }

    return Standing(
        policy=cells[0].policy,
        track=cells[0].track,
        score=compute_geometric_mean(scored),
        clean_regret=compute_geometric_mean([cell for cell in cells if not cell.threat]),
        families=compute_means_by(lambda cell: cell.family),
        threats=compute_means_by(lambda cell: cell.threat),
        halves=compute_means_by(lambda cell: "held out" if cell.instance in HELD_OUT else "tuning"),
    )
