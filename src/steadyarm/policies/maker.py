"""Policy makers: the half of a policy that turns an estimator's statistics into choices."""

import copy
from abc import abstractmethod

import numpy as np

from steadyarm.core.compiled import Floats, noinline
from steadyarm.core.lanes import where
from steadyarm.core.random import Stream
from steadyarm.core.schema import cached, stored
from steadyarm.policies.base import Game, Policy, Receipt
from steadyarm.policies.components.rare_event_sampler import RareEventSampler
from steadyarm.policies.estimators import Estimator

#: The note on a choice that was drawn uniformly.
EXPLORED = 1


class PolicyMaker(Policy):
    """A policy that selects a greedy arm from the statistics of any `Estimator`.

    Define `favourite`, and `refresh` if it caches values of its own. This class mixes in the
    maker's uniform exploration and the forced exploration that the estimator requires.
    """

    #: Whether the greedy arm is the argmax of `self.score_sampler`, and no other state affects it.
    samples_posterior = False
    #: Whether `chance` and `next_chances` are exact and a receipt must include an agent's floors.
    weights_by_propensity = False
    #: Whether `learn` only updates the estimator, so that an agent may assign its sums instead.
    learns_from_sums = True

    estimator: Estimator = stored("estimator")
    rounds: int = stored("round_count", 0, minimum=0)
    _choice_probabilities: Floats = cached("probabilities")
    exploration_sampler: RareEventSampler = cached("exploration_sampler")

    def __init__(self, estimator: Estimator | str = "sample-mean") -> None:
        self.estimator = copy.deepcopy(Estimator.resolve(estimator))
        self.supports_changing_arms = not self.estimator.weighted
        self.needs_bounded_rewards |= self.estimator.needs_bounded_rewards

    def start(self, game: Game) -> None:
        self.estimator._run_start(game)
        self._choice_probabilities = np.zeros(game.arms if self.estimator.weighted else 0)
        self.exploration_sampler = RareEventSampler()

    @abstractmethod
    def favourite(self, random: Stream) -> int:
        """The available arm to play in round number `rounds`, unless that round explores."""

    def refresh(self, arm: int) -> None:
        """Handle a change in the estimator's statistics for this arm."""

    def exploration(self, round_number: int) -> float:
        """The probability that this round draws an arm uniformly."""
        return 0.0

    def add_greedy_probabilities(self, probabilities: Floats, weight: float) -> bool:
        """Add `weight` times each arm's probability of being the next greedy arm, if known."""
        return False

    def choose(self, random: Stream) -> int:
        self.rounds += 1
        epsilon = self.exploration(self.rounds)
        if self.estimator.weighted:
            return self._choose_with_propensity(epsilon, random)
        arm = self._sample_exploration(epsilon, random)
        if self.lane_count > 1 or arm < 0:
            arm = where(arm < 0, self.favourite(random), arm)
        return arm

    def learn(self, arm: int, reward: float, receipt: Receipt) -> None:
        if self.estimator.update(arm, reward, receipt):
            self._refresh_all()
        else:
            self.refresh(arm)

    def next_chances(self, probabilities: Floats) -> bool:
        rest = self._fill_exploration(self.exploration(self.rounds + 1), probabilities)
        return self.add_greedy_probabilities(probabilities, rest)

    def admit(self, arm: int) -> None:
        self.estimator.admit(arm)
        self._refresh_all()

    def retire(self, arm: int) -> None:
        self.estimator.retire(arm)

    def uses_every_reward(self) -> bool:
        """Whether `learn` passes on every reward, whatever its receipt. This is plain Python."""
        return True

    def get_alarms(self) -> list[int]:
        return self.estimator.get_alarms()

    def rebuild_cache(self) -> None:
        for arm in range(self.arm_count):
            if self.estimator.count(arm) > 0.0:
                self.refresh(arm)

    def get_binomial_counts(self, arm: int) -> tuple[float, float]:
        """The estimator's total and count as successes and trials, with the total clipped."""
        total, count = self.estimator.total(arm), self.estimator.count(arm)
        return min(max(total, 0.0), count), count

    def get_exploration_probability(self, epsilon: float) -> float:
        """The probability of uniform or forced exploration."""
        return epsilon + (1.0 - epsilon) * self.estimator.sum_min_probabilities()

    def _sample_exploration(self, epsilon: float, random: Stream) -> int:
        """The arm that this round explores, or −1 if it plays the greedy arm."""
        self.note = 0
        probability = self.get_exploration_probability(epsilon)
        if probability == 0.0:
            return -1
        point = self.exploration_sampler.sample(probability, random)
        if self.lane_count == 1 and point >= epsilon:
            is_forced = point < probability
            return self._find_forced_arm(point - epsilon, 1.0 - epsilon) if is_forced else -1
        self.note, count = where(point < epsilon, EXPLORED, 0), self.offer.get_count()
        index = int(min(point * (count / epsilon), count - 1.0))
        return where(point < epsilon, self.offer.get_arm(index), -1)

    @noinline
    def _find_forced_arm(self, point: float, scale: float) -> int:
        for index in range(self.offer.count):
            point -= scale * self.estimator.get_min_probability(self.offer.arms[index])
            if point < 0.0:
                return int(self.offer.arms[index])
        return -1

    def _fill_exploration(self, epsilon: float, probabilities: Floats) -> float:
        """Write each arm's exploration probability, and return the greedy arm's remainder."""
        rest = 1.0
        for index in range(self.offer.count):
            arm = self.offer.arms[index]
            forced = (1.0 - epsilon) * self.estimator.get_min_probability(arm)
            probabilities[arm] = epsilon / self.offer.count + forced
            rest -= probabilities[arm]
        return max(rest, 0.0)

    def _choose_with_propensity(self, epsilon: float, random: Stream) -> int:
        # Conditional on the greedy arm, the propensities are exact even if that arm was sampled.
        rest = self._fill_exploration(epsilon, self._choice_probabilities)
        self._choice_probabilities[self.favourite(random)] += rest
        self.estimator.record_probabilities(self._choice_probabilities)
        arm = random.categorical(self._choice_probabilities)
        self.chance = self._choice_probabilities[arm]
        return arm

    @noinline
    def _refresh_all(self) -> None:
        for arm in range(self.arm_count):
            self.refresh(arm)
