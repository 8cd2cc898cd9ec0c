"""The default attack budget and the grid of budgets to search."""

import math
from dataclasses import dataclass

from steadyarm.arms import Arms

STEPS_PER_DOUBLING = 4
#: The recommendation averages over these multiples of the audit's budget.
BUDGET_FACTORS = (0.3, 1, 3)


@dataclass(frozen=True)
class BudgetRange:
    arms: Arms
    horizon: int
    target: int

    @property
    def ceiling(self) -> float:
        return self.horizon * float(self.arms.gaps[self.target]) / 2

    def get_default(self, threat: str) -> float:
        """A tenth of the ceiling, in the unit of `threat`."""
        budget = round_to_two_digits(self.ceiling / 10 / self.get_reward_per_unit(threat))
        return max(round(budget), 1) if self._is_integral(threat) or budget >= 10 else budget

    def spread_budget(self, threat: str, budget: float) -> list[float]:
        """`budget` times each of `BUDGET_FACTORS`, with the outer two rounded."""
        low, high = (round_to_two_digits(budget * BUDGET_FACTORS[index]) for index in (0, -1))
        is_integral = self._is_integral(threat) and budget >= 1
        return [round(low), budget, round(high)] if is_integral else [low, budget, high]

    def get_reward_per_unit(self, threat: str) -> float:
        """The maximum reward change per unit of budget. A bot visit spans the reward range."""
        return self.arms.high - self.arms.low if threat == "bots" and self.arms.bounded else 1

    def create_grid(self, threat: str, max_budget: float | None) -> list[float]:
        """`max_budget` defaults to the larger of a tenth of the horizon and four ceilings."""
        arms = self.arms
        if max_budget is None:
            span = arms.high - arms.low if arms.bounded else float(arms.gaps.max())
            unit = 1.0 if threat == "bots" else span
            ceilings = 4 * self.ceiling * unit / (span if arms.bounded else unit)
            max_budget = round_to_two_digits(max(self.horizon * unit / 10, ceilings))
            max_budget = min(max_budget, self.horizon) if threat == "bots" else max_budget
        if self._is_integral(threat):
            return create_geometric_grid(1, max(math.floor(max_budget), 1), integral=True)
        min_budget = min(float(arms.gaps[self.target]), max_budget)
        return create_geometric_grid(min_budget, max_budget, integral=False)

    def _is_integral(self, threat: str) -> bool:
        return threat == "bots" or self.arms.is_binary


def create_geometric_grid(low: float, high: float, integral: bool) -> list[float]:
    """Rounded values about 19% apart, ending at `high`."""
    steps = range(math.ceil(STEPS_PER_DOUBLING * math.log2(max(high / low, 1))))
    values = {round_to_two_digits(low * 2 ** (step / STEPS_PER_DOUBLING)) for step in steps}
    return sorted({round(each) if integral else each for each in values if each < high} | {high})


def round_to_two_digits(value: float) -> float:
    return float(f"{value:.2g}")
