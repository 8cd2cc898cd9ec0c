"""The base class of all reward distributions."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from steadyarm.core.checks import MAX_ARMS, check_number, check_numbers
from steadyarm.core.compiled import Compiled, Floats, Ints, has_capability
from steadyarm.core.errors import InputError, make_unknown_error
from steadyarm.core.random import Stream


class Arms(Compiled, ABC):
    """The options that a policy chooses between, each with a distribution of rewards.

    Attributes:
        means: each arm's true mean reward. For drifting arms, a nominal value that attacks and
            the default target use.
        deviations: the standard deviation of each arm's reward.
        names: each arm's name; "0", "1", … unless given.
        trials: how many observations each mean is based on, or None if the means are exact.
        low, high: the range of a reward; infinite if there is none.
    """

    #: Whether `means` holds in every round. It is False in a subclass that defines `start_round`
    #: or `get_expected_reward`, unless that subclass declares it again.
    stationary = True
    #: Whether `get_expected_reward` returns `means`. Drift away from them then raises an error.
    expects_means = True

    means: Floats
    low: float
    high: float

    def __init__(
        self,
        means: ArrayLike,
        *,
        low: float = -math.inf,
        high: float = math.inf,
        names: Sequence[str] | None = None,
        trials: ArrayLike | None = None,
    ) -> None:
        self.means = check_numbers("means", means)
        self.low, self.high = low, high
        count = len(self.means)
        if count == 0:
            raise InputError("There are no arms. Give at least one mean.")
        if count > MAX_ARMS:
            raise InputError(f"There are {count:,} arms, but the limit is {MAX_ARMS:,}.")
        self.names = _check_names(names, count)
        self.trials = None if trials is None else _check_trials(trials, count)
        outside = np.flatnonzero((self.means < low) | (self.means > high))
        if outside.size:
            raise InputError(
                f'Arm "{self.names[outside[0]]}" has the mean {self.means[outside[0]]:g}, but '
                f"{type(self).__name__} means must lie between {low:g} and {high:g}."
            )
        self.means.flags.writeable = False

    @abstractmethod
    def draw(self, arm: int, random: Stream) -> float:
        """Sample a reward of `arm` in the current round. This is compiled, as are the next two."""

    def start_round(self, now: int, random: Stream) -> None:
        """Move to round `now`, counted from 0: draw its context, or update drifting parameters."""

    def get_expected_reward(self, arm: int) -> float:
        """The mean of `draw` in the current round, from which regret is computed."""
        return float(self.means[arm])

    @property
    def deviations(self) -> Floats:
        """Defaults to the maximum that the range allows, which is exact for clicks."""
        if not self.bounded:
            return np.ones(len(self))
        return np.sqrt((self.means - self.low) * (self.high - self.means))

    @property
    def is_stationary(self) -> bool:
        return has_capability(self, "stationary", "start_round", "get_expected_reward")

    @property
    def is_binary(self) -> bool:
        """Whether every reward is 0 or 1."""
        return False

    @property
    def bounded(self) -> bool:
        return math.isfinite(self.high - self.low)

    @property
    def gaps(self) -> Floats:
        """Each arm's expected regret per round."""
        gaps: Floats = self.means.max() - self.means
        return gaps

    @property
    def hijack_shares(self) -> Floats:
        """For each arm as the target, the share of the rounds above which a run is hijacked."""
        return np.full(len(self), 0.5)

    @property
    def ranking(self) -> list[int]:
        """The arms from best to worst."""
        order: list[int] = np.argsort(-self.means, kind="stable").tolist()
        return order

    def index(self, arm: object, role: str = "arm") -> int:
        """The index of an arm that is given by index or by name."""
        if isinstance(arm, str):
            if arm not in self.names:
                raise make_unknown_error(role, arm, self.names)
            return self.names.index(arm)
        if isinstance(arm, bool) or not isinstance(arm, int | np.integer):
            raise InputError(f"The {role} must be an arm's index or name, not {arm!r}.")
        if not 0 <= arm < len(self):
            raise InputError(
                f"The {role} {arm} is out of range: arm indices are 0 to {len(self) - 1}."
            )
        return int(arm)

    def __len__(self) -> int:
        return len(self.means)

    def __repr__(self) -> str:
        means = np.array2string(self.means, separator=", ", precision=5, threshold=12)
        return f"{type(self).__name__}({means})"


def check_range(low: float, high: float) -> tuple[float, float]:
    """The ends of a reward range, as finite floats in ascending order."""
    low = check_number("The reward range's low end", low)
    return low, check_number("The reward range's high end", high, above=low)


def broadcast_to_arms(name: str, values: ArrayLike, count: int) -> Floats:
    """One number for each arm, from a list of them or from one that all arms share."""
    array = check_numbers(name, [values] * count if np.isscalar(values) else values)
    if len(array) != count:
        raise InputError(f"There are {count} arms but {len(array)} values of {name}.")
    return array


def _check_names(names: Sequence[str] | None, count: int) -> list[str]:
    if names is None:
        return [str(arm) for arm in range(count)]
    texts = [str(name) for name in names]
    if len(texts) != count:
        raise InputError(f"There are {count} arms but {len(texts)} names.")
    name, uses = Counter(texts).most_common(1)[0]
    if uses > 1:
        raise InputError(f'{uses} arms are named "{name}". Give each its own name.')
    return texts


def _check_trials(trials: ArrayLike, count: int) -> Ints:
    array = broadcast_to_arms("trials", trials, count)
    invalid = (array < 1) | (array != np.floor(array)) | (array > 2**62)
    if invalid.any():
        raise InputError(f"trials must be integers above 0, not {array[invalid][0]:g}.")
    return array.astype(np.int64)
