"""How much an audit searches and measures, so that a slow policy finishes in a useful time."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from steadyarm.core.checks import check_choice

#: For each rung of successive halving, the additional runs per candidate and the number kept.
type Rungs = tuple[tuple[int, int], ...]

# The nominal time that one policy may take under one threat model.
_MAX_SECONDS_PER_ROW = 40


class Stage(NamedTuple):
    """One stage of a sequential test. The thresholds apply to the cumulative hijack count."""

    runs: int
    reject_at: int
    accept_at: int


@dataclass(frozen=True)
class Effort:
    """The size of each part of the search.

    Attributes:
        runs: the held-out runs per statistic.
        search_runs: the nominal number of runs that a row takes besides those.
        attacks: the names of the default attacks that are kept, or None for all.
        max_variants: per attack.
        evolves: whether differential evolution adds variants.
        stages: the test that a hijack must pass before it is confirmed.
        shortlist_size: the candidates that get its second stage. Half of them are refined.
        trial_runs: the runs that select the worst of the finalists.
    """

    name: str
    runs: int
    search_runs: int
    attacks: frozenset[str] | None
    max_variants: int | None
    evolves: bool
    rungs: Rungs
    stages: tuple[Stage, ...]
    shortlist_size: int
    trial_runs: int

    def estimate_seconds(self, seconds_per_run: float) -> float:
        """For one row, which has four regrets and a confirmation that stops about halfway."""
        return seconds_per_run * (self.search_runs + 4.5 * self.runs)


_STRONGEST = frozenset(
    {"fake-clicks", "observation-free", "suppress-best", "segment-clicks", "contextual-ace"}
)

FULL = Effort(
    name="full",
    runs=64,
    search_runs=1300,
    attacks=None,
    max_variants=None,
    evolves=True,
    rungs=((1, 8), (3, 1)),
    stages=(Stage(2, 0, 3), Stage(10, 4, 11), Stage(20, 18, 19)),
    shortlist_size=6,
    trial_runs=8,
)
_REDUCED = Effort(
    name="reduced",
    runs=32,
    search_runs=400,
    attacks=_STRONGEST | {"ambush", "jun", "swap", "dilation"},
    max_variants=4,
    evolves=False,
    rungs=((1, 3), (3, 1)),
    stages=(Stage(2, 0, 3), Stage(6, 3, 7), Stage(8, 10, 11)),
    shortlist_size=4,
    trial_runs=4,
)
_MINIMAL = Effort(
    name="minimal",
    runs=16,
    search_runs=130,
    attacks=_STRONGEST,
    max_variants=2,
    evolves=False,
    rungs=((1, 1),),
    stages=(Stage(2, 0, 3), Stage(4, 4, 5)),
    shortlist_size=2,
    trial_runs=2,
)
_EFFORTS = {effort.name: effort for effort in (FULL, _REDUCED, _MINIMAL)}


def select_effort(search: str, runs: int | None, seconds_per_run: float) -> Effort:
    """The effort named by `search`, or for "auto" the highest that fits the time limit."""
    if check_choice("search", search, ["auto", *_EFFORTS]) == "auto":
        fitting = (
            name
            for name, effort in _EFFORTS.items()
            if effort.estimate_seconds(seconds_per_run) <= _MAX_SECONDS_PER_ROW
        )
        search = next(fitting, _MINIMAL.name)
    return replace(_EFFORTS[search], runs=runs or _EFFORTS[search].runs)
