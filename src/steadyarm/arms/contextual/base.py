import copy
import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from steadyarm.arms.base import Arms, check_range
from steadyarm.arms.contextual.table import ContextTable
from steadyarm.core.checks import check_number, check_numbers
from steadyarm.core.compiled import Floats, FloatTable
from steadyarm.core.errors import InputError
from steadyarm.core.random import Stream
from steadyarm.core.vectors import prefetch


class Contextual(Arms):
    """Each round draws one of `contexts`, and `means` has the arms' expected rewards in each.

    Rewards are clicks, unless `sigma` or `concentration` is given. The attribute `means` is the
    average over the contexts.

    >>> arms = Contextual({"device": ["ios", "web"]}, [[0.06, 0.02], [0.02, 0.04]])
    >>> arms.means, arms.optimal_shares
    (array([0.04, 0.03]), array([0.5, 0.5]))

    Args:
        contexts: a 2-D array, a data frame, a list of dictionaries or a dictionary of columns.
        means: a row for each context, and a column for each arm.
        sigma: the standard deviation of Gaussian rewards.
        concentration, low, high: the parameters of bounded rewards, as for `Beta`.
    """

    stationary = False

    contexts: ContextTable
    context_means: FloatTable
    # Each is 0 unless it is given.
    sigma: float = 0.0
    concentration: float = 0.0
    _next_row: int = -1

    def __init__(
        self,
        contexts: Any,
        means: ArrayLike,
        *,
        sigma: float | None = None,
        concentration: float | None = None,
        low: float = 0.0,
        high: float = 1.0,
        names: Sequence[str] | None = None,
        trials: ArrayLike | None = None,
    ) -> None:
        table = self.context_means = check_numbers("means", means, dimensions=2)
        self.contexts = ContextTable(contexts, max(table.shape[1], 1))
        if len(table) != (row_count := len(self.contexts.features)):
            raise InputError(f"There are {row_count:,} contexts but {len(table):,} rows of means.")
        if sigma is not None and concentration is not None:
            raise InputError("Give sigma for Gaussian rewards or concentration for Beta, not both.")
        if concentration is not None:
            self.concentration = check_number("concentration", concentration, above=0)
            low, high = check_range(low, high)
        elif (low, high) != (0, 1):
            raise InputError("low and high are the range of Beta rewards, so give concentration.")
        elif sigma is not None:
            self.sigma, low, high = check_number("sigma", sigma, at_least=0), -math.inf, math.inf
        for row, arm in np.argwhere((table < low) | (table > high))[:1]:
            raise InputError(
                f"means[{row}, {arm}] is {table[row, arm]:g}, not within {low:g} to {high:g}."
            )
        averages = table.mean(axis=0).clip(low, high)
        super().__init__(averages, low=low, high=high, names=names, trials=trials)
        regrets = table.max(axis=1, keepdims=True) - table
        self._gaps, self._optimal_shares = regrets.mean(axis=0), (regrets == 0).mean(axis=0)
        table.flags.writeable = False

    def start_round(self, now: int, random: Stream) -> None:
        # A row is drawn one round ahead, so that loading it overlaps with the policy's work.
        row_count = len(self.context_means)
        self.contexts.row = self._next_row if self._next_row >= 0 else random.below(row_count)
        self._next_row = random.below(row_count)
        prefetch(self.contexts.features[self._next_row])
        prefetch(self.context_means[self._next_row])

    def get_expected_reward(self, arm: int) -> float:
        return float(self.context_means[self.contexts.row, arm])

    def draw(self, arm: int, random: Stream) -> float:
        mean, span = self.get_expected_reward(arm), self.high - self.low
        if span == math.inf:
            return mean + self.sigma * random.normal()
        if self.concentration == 0.0:
            return 1.0 if random.uniform() < mean else 0.0
        rate = (mean - self.low) / span
        if not 0.0 < rate < 1.0:
            return mean
        shape = self.concentration * rate
        return self.low + span * random.beta(shape, self.concentration - shape)

    @property
    def gaps(self) -> Floats:
        """The expected regret per round of always playing each arm."""
        return np.array(self._gaps)

    @property
    def optimal_shares(self) -> Floats:
        """The share of the contexts in which each arm is a best one."""
        return np.array(self._optimal_shares)

    @property
    def hijack_shares(self) -> Floats:
        """An arm's optimal share, plus half of the other rounds."""
        return (1 + self.optimal_shares) / 2

    @property
    def is_binary(self) -> bool:
        return self.bounded and self.concentration == 0.0

    @property
    def deviations(self) -> Floats:
        if not self.bounded:
            return np.full(len(self), self.sigma)
        return super().deviations / math.sqrt(1 + self.concentration)

    def __copy__(self) -> Self:
        """The copy has its own current row, and shares the read-only tables."""
        other = object.__new__(type(self))
        vars(other).update(vars(self), contexts=copy.copy(self.contexts))
        return other
