from abc import ABC, abstractmethod

import numpy as np

from steadyarm.core.compiled import Floats, Ints
from steadyarm.core.lanes import Lanewise, Vectorizable
from steadyarm.policies import Policy, Receipt
from steadyarm.simulation.acceleration.fast_forward import learn_batch

BYTES_PER_REWARD = 32


def get_queue_capacity(horizon: int, delay: int, batch: int) -> int:
    """The maximum number of undelivered rewards, or 0 if none needs to be stored."""
    return 0 if delay + batch == 1 or delay + batch > horizon else delay + batch


class Feedback(Vectorizable, ABC):
    """How rewards reach the policy. The loop is compiled for each kind."""

    is_immediate = False
    accepts_sums = False

    @abstractmethod
    def add_reward(self, policy: Policy, arm: int, reward: float, receipt: Receipt) -> None: ...

    def limit_sum(self, limit: int) -> int:
        """How many rounds, up to `limit`, the next `add_sum` may cover."""
        return limit

    def add_sum(self, policy: Policy, arm: int, rounds: int, total: float) -> None:
        """As `add_reward`, for `rounds` rewards that sum to `total`."""


class ImmediateFeedback(Feedback):
    is_immediate = accepts_sums = True

    def add_reward(self, policy: Policy, arm: int, reward: float, receipt: Receipt) -> None:
        policy.learn(arm, reward, receipt)

    def add_sum(self, policy: Policy, arm: int, rounds: int, total: float) -> None:
        learn_batch(policy, arm, rounds, total)


class FeedbackQueue(Feedback):
    """Rewards that have not been delivered to the policy.

    A reward is ready `delay` rounds after its own, and what is ready is delivered, oldest first,
    after every `batch` rounds.
    """

    delay: int
    batch: int
    until_batch: int
    # A ring of `size` entries that starts at `head`.
    arms: Lanewise[Ints]
    rewards: Lanewise[Floats]
    propensities: Lanewise[Floats]
    notes: Lanewise[Ints]
    head: int = 0
    size: int = 0

    def __init__(self, horizon: int, delay: int, batch: int) -> None:
        self.delay, self.batch, self.until_batch = delay, batch, batch
        capacity = get_queue_capacity(horizon, delay, batch)
        self.arms, self.notes = np.zeros(capacity, np.int64), np.zeros(capacity, np.int64)
        self.rewards, self.propensities = np.zeros(capacity), np.zeros(capacity)

    def add_reward(self, policy: Policy, arm: int, reward: float, receipt: Receipt) -> None:
        for _ in range(self._push(arm, reward, receipt)):
            policy.learn(*self._pop())

    def _push(self, arm: int, reward: float, receipt: Receipt) -> int:
        """Queue a reward, and return how many rewards are to be delivered now."""
        capacity = len(self.arms)
        if capacity == 0:
            return 0
        tail = self.head + self.size
        tail -= capacity if tail >= capacity else 0
        self.arms[tail], self.rewards[tail] = arm, reward
        self.propensities[tail], self.notes[tail] = receipt
        self.size += 1
        self.until_batch -= 1
        if self.until_batch > 0:
            return 0
        self.until_batch = self.batch
        return max(self.size - self.delay, 0)

    def _pop(self) -> tuple[int, float, Receipt]:
        index = self.head
        self.head = index + 1 if index + 1 < len(self.arms) else 0
        self.size -= 1
        return (
            self.arms[index],
            self.rewards[index],
            Receipt(self.propensities[index], self.notes[index]),
        )
