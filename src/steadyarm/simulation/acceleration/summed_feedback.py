"""Feedback for policies that need only each arm's sum of rewards over an interval."""

import copy
from abc import abstractmethod
from typing import Any

import numpy as np

from steadyarm.core.compiled import Compiled, Floats, Ints, noinline
from steadyarm.core.lanes import Lanewise, any_lane
from steadyarm.policies import Policy, Receipt, Steady
from steadyarm.policies.steady import MAX_STEP
from steadyarm.simulation.acceleration.fast_forward import create_fast_forward, learn_batch
from steadyarm.simulation.feedback import Feedback, FeedbackQueue, ImmediateFeedback


def create_feedback(learner: Compiled, horizon: int, delay: int, batch: int) -> Feedback:
    """The fastest valid feedback for a started policy, or for a wrapper of one."""
    if delay == 0 and isinstance(learner, Policy) and create_fast_forward(learner):
        if isinstance(learner, Steady):
            return _SteadySums(learner, batch)
        if batch >= max(learner.arm_count, 2):
            return _BatchSums(learner.arm_count, batch)
    return ImmediateFeedback() if delay + batch == 1 else FeedbackQueue(horizon, delay, batch)


class _SummedFeedback(Feedback):
    accepts_sums = True

    batch: int
    until_flush: int
    totals: Lanewise[Floats]
    counts: Lanewise[Ints]

    def __init__(self, arm_count: int, batch: int) -> None:
        self.batch = self.until_flush = batch
        self.totals, self.counts = np.zeros(arm_count), np.zeros(arm_count, np.int64)

    @abstractmethod
    def flush_sums(self, policy: Any) -> None:
        """Deliver and clear the sums, and set `until_flush`."""

    def add_reward(self, policy: Policy, arm: int, reward: float, receipt: Receipt) -> None:
        self.add_sum(policy, arm, 1, reward)

    def limit_sum(self, limit: int) -> int:
        return min(limit, self.until_flush)

    def add_sum(self, policy: Policy, arm: int, rounds: int, total: float) -> None:
        self.totals[arm] += total
        self.counts[arm] += rounds
        self.until_flush -= rounds
        if self.until_flush == 0:
            self.flush_sums(policy)


class _BatchSums(_SummedFeedback):
    @noinline
    def flush_sums(self, policy: Policy) -> None:
        self.until_flush = self.batch
        for arm in range(len(self.counts)):
            if any_lane(self.counts[arm] > 0):
                learn_batch(policy, arm, self.counts[arm], self.totals[arm])
                self.totals[arm], self.counts[arm] = 0.0, 0


class _SteadySums(_SummedFeedback):
    """Without delay, `steady` learns with constant propensities from one refresh to the next.

    `learner` receives each arm's sums at its refreshes, and the policy adopts its distribution at
    the end of each batch. That gives the same choices as delivering single rewards in order.
    """

    learner: Steady

    def __init__(self, policy: Steady, batch: int) -> None:
        super().__init__(policy.arm_count, batch)
        self.learner, self.until_flush = copy.deepcopy(policy) if batch > 1 else policy, 1

    @noinline
    def flush_sums(self, policy: Steady) -> None:
        learner, estimator = self.learner, self.learner.estimator
        for arm in range(len(self.counts)):
            if self.counts[arm] > 0:
                weight = 1.0 / policy.probabilities[arm]
                # Only the last of these calls can reach a refresh.
                if estimator.add_rewards(arm, self.counts[arm], self.totals[arm], weight):
                    learner.move_distribution(MAX_STEP)
                self.totals[arm], self.counts[arm] = 0.0, 0
        self.until_flush = estimator.next_refresh - estimator.reward_count
        until_batch = -estimator.reward_count % self.batch
        if until_batch > 0:
            self.until_flush = min(self.until_flush, until_batch)
        else:
            policy.estimator.leader = estimator.leader
            for arm in range(len(self.counts)):
                policy.probabilities[arm] = learner.probabilities[arm]
                policy.cumulative[arm] = learner.cumulative[arm]
