"""Fast-forwarding: while the choice cannot change, clicks are drawn in a tight loop and summed.

The loop calls `begin`, then `can_continue` and `skip_round` in place of `choose` and `learn`, and
ends with the feedback's `add_sum`. This leaves the policy in the same state as running each round.
The policy is an argument instead of a field, so that LLVM sees one pointer to it.
"""

from abc import ABC, abstractmethod
from typing import Any

from steadyarm import policies
from steadyarm.core.compiled import Compiled, behaves_as_built_in
from steadyarm.core.random import Stream
from steadyarm.policies import EpsilonGreedy, IndexMaker, Policy, SampleMean, Steady, Thompson

# Below these, mispredicted branches cost more than fast-forwarding saves.
_MIN_INDEX_SLACK, _MIN_STEADY_PROBABILITY = 2.0, 0.85
# Keeps rounding in the summed rewards from hiding a tie.
_INDEX_MARGIN = 1e-9


class FastForward(Compiled, ABC):
    @abstractmethod
    def begin(self, policy: Any, arm: int, limit: int) -> int:
        """Start after a round of `arm`, and return the maximum number of rounds, up to `limit`."""

    @abstractmethod
    def can_continue(self, policy: Any, random: Stream) -> bool:
        """Whether the next choice is certain to be the same arm."""

    @abstractmethod
    def skip_round(self, policy: Any, click: float, random: Stream) -> None: ...


class _SteadyFastForward(FastForward):
    # The arm's interval of the cumulative distribution.
    end: float = 0.0
    probability: float = 0.0

    def begin(self, policy: Steady, arm: int, limit: int) -> int:
        if policy.probabilities[arm] < _MIN_STEADY_PROBABILITY:
            return 0
        self.end, self.probability = policy.cumulative[arm], policy.probabilities[arm]
        return limit

    def can_continue(self, policy: Steady, random: Stream) -> bool:
        return 0.0 < self.end - random.peek_uniform() <= self.probability

    def skip_round(self, policy: Steady, click: float, random: Stream) -> None:
        policy.rounds += 1
        random.bits()


class _GreedyFastForward(FastForward):
    """The arm stays greedy while `slack` is above 0. A round adds its click less the decrement."""

    slack: float = 0.0
    slack_decrement: float = 0.0


class _IndexFastForward(_GreedyFastForward):
    def begin(self, policy: IndexMaker, arm: int, limit: int) -> int:
        # After m rounds, index × count has gained at least their rewards, while bound × count has
        # gained at most m decrements.
        count = policy.estimator.count(arm)
        if arm != policy.leader or count == 0.0:
            return 0
        elapsed = policy.rounds + 1 - policy.ranked_round
        bound = policy.competitor_bound + policy.bound_slope * elapsed
        self.slack = (
            policy.compute_index(arm, policy.ranked_level) - bound - _INDEX_MARGIN
        ) * count
        self.slack_decrement = bound + policy.bound_slope * (count + limit)
        return limit if self.slack > _MIN_INDEX_SLACK else 0

    def can_continue(self, policy: IndexMaker, random: Stream) -> bool:
        probability = policy.get_exploration_probability(policy.exploration(policy.rounds + 1))
        return self.slack > 0.0 and policy.exploration_sampler.excludes_event(probability)

    def skip_round(self, policy: IndexMaker, click: float, random: Stream) -> None:
        policy.rounds += 1
        probability = policy.get_exploration_probability(policy.exploration(policy.rounds))
        policy.exploration_sampler.skip_round(probability)
        self.slack += click - self.slack_decrement


class _ThompsonFastForward(_GreedyFastForward):
    def begin(self, policy: Thompson, arm: int, limit: int) -> int:
        posterior = policy.score_sampler
        if not posterior.can_skip() or arm != posterior.leader:
            return 0
        successes, failures = posterior.successes[arm], posterior.failures[arm]
        self.slack = successes - (posterior.min_mode + 1e-12) * (successes + failures)
        self.slack_decrement = posterior.min_mode
        return int(min(posterior.max_count - successes - failures, limit))

    def can_continue(self, policy: Thompson, random: Stream) -> bool:
        return policy.score_sampler.can_skip() and self.slack > 0.0

    def skip_round(self, policy: Thompson, click: float, random: Stream) -> None:
        policy.rounds += 1
        policy.score_sampler.skip_sample()
        self.slack += click - self.slack_decrement


def create_fast_forward(policy: Policy) -> FastForward | None:
    """The implementation for a started policy, if there is one."""
    estimator = getattr(policy, "estimator", None)
    is_built_in = behaves_as_built_in(policy) and behaves_as_built_in(estimator)
    match policy if is_built_in else None, estimator:
        case Steady(), _:
            return _SteadyFastForward()
        case Thompson(), SampleMean():
            return _ThompsonFastForward()
        case policies.Ucb() | policies.Ucb1() | EpsilonGreedy(explore_only=False), SampleMean():
            return _IndexFastForward()
    return None


def learn_batch(policy: Any, arm: int, count: int, total: float) -> None:
    """Update a policy maker on a `SampleMean` with `count` rewards that sum to `total`."""
    policy.estimator.add_rewards(arm, count, total)
    policy.refresh(arm)
