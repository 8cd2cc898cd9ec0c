"""The poster's policies with their regret bounds, and the instance that tests the bounds."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from steadyarm import bounds
from steadyarm.core.statistics import Estimate
from steadyarm.studies.registry import Options

BEST_MEAN, GAP = 0.9, 0.4
SETUP = (
    f"One arm of {BEST_MEAN} and the rest {GAP} below it, under the worse of two tampering "
    "attacks: one zeroes the best arm's rewards, and the other also raises another arm's."
)
Y_LABEL = "Regret (solid), formula (dashed)"


class BoundedPolicy(NamedTuple):
    """A policy spec, and its regret bound as a function of K, T and C."""

    spec: str
    formula: str
    bound: Callable[[int, int, float], float]

    def measure_regret(
        self, arm_count: int, horizon: int, budget: int, runs: int, options: Options
    ) -> Estimate:
        """The regret on the instance that `SETUP` describes."""
        policy = set_budget(self.spec, budget)
        means = [BEST_MEAN] + [BEST_MEAN - GAP] * (arm_count - 1)
        return max(
            options.simulate(
                policy, means, horizon, runs=runs, attack=attack, target=1, budget=budget
            ).mean_regret
            for attack in ("lower-bound", "fake-clicks:threat=tampering")
        )


def _compute_gap_bound(arm_count: int, horizon: int, budget: float) -> float:
    return bounds.se_wr([0.0] + [GAP] * (arm_count - 1), horizon, budget)


SE_WR = BoundedPolicy("se-wr:budget=C", "Σ ln T/Δ + KC", _compute_gap_bound)
STOP_A = BoundedPolicy("se-wr-stop:budget=C,option=a", "√(KT·ln KT) + KC", bounds.se_wr_stop)
STOP_B = BoundedPolicy(
    "se-wr-stop:budget=C,option=b", "√(KT·(ln KT + C))", partial(bounds.se_wr_stop, option="b")
)
PE_WR = BoundedPolicy("pe-wr", "√(KT) + KC²", bounds.pe_wr)
CORRAL = BoundedPolicy("ms-se-wr:master=corral", "KC·√T", bounds.ms_se_wr)
EXP3P = BoundedPolicy(
    "ms-se-wr:master=exp3p", "√(KC)·T^(2/3)", partial(bounds.ms_se_wr, master="exp3p")
)

KNOWN_BUDGET = (SE_WR, STOP_A, STOP_B)
UNKNOWN_BUDGET = (PE_WR, CORRAL, EXP3P)


def set_budget(spec: str, budget: float) -> str:
    """Substitute `budget` for the placeholder in "budget=C"."""
    return spec.replace("budget=C", f"budget={budget}")


def format_budgets(budgets: list[int]) -> str:
    listed = "; ".join(f"{budget:,}" for budget in budgets)
    return f"at C = {listed}" if budgets else "at no tested budget"
