"""Additive sums of each arm's decisions. A negative weight removes a decision again.

With w a decision's weight, g its discount factor, p its propensity and r its reward minus the
imputed reward, a row holds the sums of the terms that name its columns.
"""

import numpy as np

from steadyarm.core.compiled import Compiled, FloatCube, FloatTable, noinline
from steadyarm.core.schema import stored

#: w, g·w, g·w/p and (g·w/p)². These overstate the exposure while rewards are outstanding.
COUNT, DISCOUNTED_COUNT, INVERSE_COUNT, INVERSE_SQUARES = range(4)
EXPOSURE_COLUMNS = 4
#: w·r, g·w·r and g·w·r/p, in the order of their counts.
TOTAL, DISCOUNTED_TOTAL, INVERSE_TOTAL = range(4, 7)
TOTAL_COLUMNS = 3
#: w², and w for the decisions that may still get a reward.
SQUARES, UNRESOLVED = range(7, 9)
#: 1 and r for the decisions of suspicious sources, whose w is 0.
SUSPICIOUS_COUNT, SUSPICIOUS_TOTAL = range(9, 11)
COLUMN_COUNT = 11
#: A row for a policy ends with the totals and this: the share of `COUNT` that is not outstanding.
EXPOSURE_SHARE = TOTAL + TOTAL_COLUMNS

#: The columns of a period: w, w·r, and the unweighted numbers of decisions and cancellations.
PERIOD_COUNT, PERIOD_TOTAL, PERIOD_DECISIONS, PERIOD_CANCELLATIONS = range(4)
#: The parts of w and w·r from decisions for which not every active arm was available.
PERIOD_RESTRICTED_COUNT, PERIOD_RESTRICTED_TOTAL = range(4, 6)
#: Over the successes of all arms: w·|r| times this arm's share of the decisions just before.
PERIOD_NEIGHBOURS, _PERIOD_COLUMNS = range(6, 8)
MAX_PERIODS = 32


class ArmSums(Compiled):
    """Decision number n belongs to period n >> `period_shift`. Full periods merge in pairs."""

    values: FloatTable = stored("sums")
    #: By period, arm and column.
    periods: FloatCube = stored("periods")
    period_shift: int = stored("period_shift", 0, minimum=0, maximum=58)

    def __init__(self, arm_count: int) -> None:
        self.values = np.zeros((arm_count, COLUMN_COUNT))
        self.periods = np.zeros((MAX_PERIODS, arm_count, _PERIOD_COLUMNS))

    def get_period(self, number: int) -> int:
        while number >> self.period_shift >= MAX_PERIODS:
            self._merge_periods()
        return number >> self.period_shift

    @noinline
    def _merge_periods(self) -> None:
        self.period_shift += 1
        periods = self.periods
        for period in range(MAX_PERIODS):
            for arm in range(len(self.values)):
                for column in range(_PERIOD_COLUMNS):
                    value, periods[period, arm, column] = periods[period, arm, column], 0.0
                    periods[period // 2, arm, column] += value
