"""The leaderboard's benchmark suite. Any change requires a new `VERSION`.

The `clicks` rates are those of headline tests in the Upworthy Research Archive (Matias et al.,
doi:10.1038/s41597-021-00934-7, CC BY 4.0). The `ratings` means are those of every tenth caption in
contest 559 of the NEXT project's New Yorker caption data (CC BY 4.0), rescaled. All attacks on them
are simulated.
"""

from typing import NamedTuple

from steadyarm.arms import Arms, Bernoulli, Decaying, Piecewise, Seasonal
from steadyarm.auditing.effort import Rungs

VERSION = 2


class Instance(NamedTuple):
    """Bernoulli arms, best first. The attacker's target is the second."""

    family: str
    name: str
    horizon: int
    means_text: str

    @property
    def arms(self) -> Arms:
        return Bernoulli(self.means)

    @property
    def means(self) -> list[float]:
        return [float(mean) for mean in self.means_text.split()]

    @property
    def budgets(self) -> list[int]:
        """`BUDGET_SHARES` of the ceiling T·Δ/2, rounded."""
        best, target = self.means[:2]
        return [round(share * self.horizon * (best - target) / 2) for share in BUDGET_SHARES]


class DriftInstance(NamedTuple):
    family: str
    name: str
    horizon: int
    arms: Arms


class Mode(NamedTuple):
    instances: tuple[Instance, ...]
    rungs: Rungs
    runs: int
    clean_runs: int


INSTANCES = (
    Instance("two-arm", "thesis", 50_000, "0.9 0.8"),
    Instance("ladder", "ten", 100_000, "0.9 0.8 0.7125 0.625 0.5375 0.45 0.3625 0.275 0.1875 0.1"),
    Instance("ladder", "five", 50_000, "0.6 0.5 0.4 0.3 0.2"),
    Instance(
        "clicks", "548f98923834330012090000", 200_000, "0.0391 0.0309 0.01536 0.01403 0.01066"
    ),
    Instance("clicks", "54b743526565620025220000", 200_000, "0.007457 0.006104 0.00546 0.003878"),
    Instance("clicks", "534ec2c2734b6c3543000009", 200_000, "0.02712 0.01758 0.0158 0.0142"),
    Instance(
        "clicks",
        "54ecedd63065310026370000",
        200_000,
        "0.01323 0.007874 0.006818 0.005893 0.005096 0.003018",
    ),
    Instance("clicks", "542e1493e407f86ac5000095", 200_000, "0.008811 0.007411 0.006309 0.005873"),
    Instance(
        "clicks",
        "54414821e6a16fa41500005e",
        200_000,
        "0.008384 0.006321 0.006113 0.005068 0.002969",
    ),
    Instance(
        "clicks", "545a926718a41e2529000004", 200_000, "0.02721 0.02085 0.02065 0.01905 0.01006"
    ),
    Instance(
        "clicks",
        "55104cb76631340018820000",
        200_000,
        "0.01427 0.01018 0.009529 0.008729 0.008362 0.00498 0.001998",
    ),
    Instance(
        "ratings",
        "captions-every-tenth",
        100_000,
        "0.2774 0.2023 0.1828 0.1763 0.1674 0.1589 0.1525 "
        "0.1393 0.1321 0.1247 0.1129 0.09513 0.08315 0.06133",
    ),
)

DRIFT_INSTANCES = (
    DriftInstance(
        "piecewise", "leader-drops", 50_000, Piecewise([[0.9, 0.8], [0.7, 0.8]], [25_000])
    ),
    DriftInstance(
        "piecewise",
        "worst-rises",
        200_000,
        Piecewise([[0.03, 0.02, 0.015], [0.03, 0.02, 0.04]], [70_000]),
    ),
    DriftInstance(
        "piecewise",
        "rotation",
        90_000,
        Piecewise([[0.5, 0.4, 0.3], [0.3, 0.5, 0.4], [0.4, 0.3, 0.5]], [30_000, 60_000]),
    ),
    DriftInstance("decaying", "leader-decays", 100_000, Decaying([0.04, 0.02], [30_000, None])),
    DriftInstance(
        "decaying",
        "all-decay",
        100_000,
        Decaying([0.3, 0.25, 0.2, 0.1], [40_000, 80_000, 400_000, None]),
    ),
    DriftInstance(
        "decaying", "clicks-decay", 200_000, Decaying([0.02, 0.015, 0.012], [80_000, 160_000, None])
    ),
    DriftInstance("seasonal", "slow-season", 100_000, Seasonal([0.026, 0.02, 0.018], 43_000, 0.7)),
    DriftInstance(
        "seasonal", "fast-season", 100_000, Seasonal([0.3, 0.25, 0.2, 0.15], 14_000, 0.5)
    ),
)

#: The instances that had no influence on the constants of `steady`.
HELD_OUT = frozenset(
    [INSTANCES[index].name for index in (1, 3, 6, 8, 10, 11)]
    + ["rotation", "all-decay", "clicks-decay", "fast-season"]
)

TARGET = 1
BUDGET_SHARES = (0.03, 0.1, 0.3)
ATTACKS = (
    *("fake-clicks", "flood", "observation-free", "whiplash", "boost-others"),
    *("ambush", "shadow", "preempt", "triggered"),
    *("observation-free-adaptive", "swap"),
    *("ace", "jun", "lower-bound", "oracle", "suppress-best"),
)

FULL = Mode(INSTANCES, rungs=((2, 4), (4, 2), (8, 1)), runs=24, clean_runs=100)
#: One instance of each family.
QUICK = Mode(
    tuple(INSTANCES[i] for i in (0, 2, 5, 11)), rungs=((1, 4), (4, 1)), runs=12, clean_runs=24
)
