"""A policy behind a fixed interface. This is the only live code that is compiled per policy."""

import math
from abc import ABC, abstractmethod

from steadyarm.core.compiled import Compiled, Floats, FloatTable, has_capability
from steadyarm.core.errors import ProtocolError
from steadyarm.core.random import Stream
from steadyarm.core.schema import stored
from steadyarm.inference import sums as column
from steadyarm.policies import ContextualPolicy, Policy, PolicyMaker, Receipt, Steady, SteadyLinear
from steadyarm.policies.contextual.base import AdditivePolicy
from steadyarm.policies.estimators import SampleMean, SteadyEstimator

#: The propensity of a choice that the policy did not make, and cannot learn from.
OFF_POLICY = -1.0


class UnavailableArmError(ProtocolError, IndexError):
    """A policy returned an arm that is out of range or not available."""


class LastChoice(Compiled):
    """The output of `PolicyHandle.choose`."""

    arm: int
    propensity: float = math.nan
    note: int = 0

    def __init__(self, arm: int = 0) -> None:
        self.arm = arm


class PolicyHandle(Compiled, ABC):
    @abstractmethod
    def choose(self, random: Stream, choice: LastChoice) -> int: ...

    @abstractmethod
    def set_context(self, features: Floats) -> None: ...

    @abstractmethod
    def learn(self, arm: int, weight: float, reward: float, propensity: float, note: int) -> None:
        """`weight` is 1 unless the policy is additive."""

    @abstractmethod
    def load_sums(self, sums: FloatTable, arm: int, max_step: float) -> None:
        """Replace the statistics of `arm`, or of all arms if it is −1, by rows as in `ArmSums`."""

    @abstractmethod
    def change_arm(self, arm: int, is_active: bool) -> None: ...

    @abstractmethod
    def fill_probabilities(self, probabilities: Floats) -> bool: ...


class PolicyAdapter(PolicyHandle):
    """A subclass defines `learn`, `load_sums` or both."""

    uses_context = False
    learns_from_sums = True
    #: Whether it gets the sums only at `steady`'s periodic refreshes.
    is_periodic = False
    #: Whether `learn` needs the exact propensity and the note.
    needs_receipts = False

    policy: Policy = stored("policy")

    def __init__(self, policy: Policy) -> None:
        self.policy, self.uses_context = policy, isinstance(policy, ContextualPolicy)

    def choose(self, random: Stream, choice: LastChoice) -> int:
        arm = self.policy.choose(random)
        choice.arm, choice.propensity, choice.note = arm, self.policy.chance, self.policy.note
        if not 0 <= arm < len(self.policy.offer.arms):
            raise UnavailableArmError("Policy.choose returned an arm index that is out of range.")
        return arm

    def set_context(self, features: Floats) -> None:
        if self.uses_context:
            context = self.policy.context  # type: ignore[attr-defined]
            for index in range(len(features)):
                context[index] = features[index]

    def learn(self, arm: int, weight: float, reward: float, propensity: float, note: int) -> None:
        pass

    def load_sums(self, sums: FloatTable, arm: int, max_step: float) -> None:
        pass

    def change_arm(self, arm: int, is_active: bool) -> None:
        if is_active:
            self.policy.admit(arm)
        else:
            self.policy.retire(arm)

    def fill_probabilities(self, probabilities: Floats) -> bool:
        return self.policy.next_chances(probabilities)


class StreamAdapter(PolicyAdapter):
    """For any policy: it learns from one reward at a time."""

    learns_from_sums, needs_receipts = False, True

    def learn(self, arm: int, weight: float, reward: float, propensity: float, note: int) -> None:
        self.policy.learn(arm, reward, Receipt(propensity, note))


class MeanAdapter(PolicyAdapter):
    """For a policy that depends on its rewards only through each arm's sum and count."""

    policy: PolicyMaker = stored("policy")

    def load_sums(self, sums: FloatTable, arm: int, max_step: float) -> None:
        estimator: SampleMean = self.policy.estimator  # type: ignore[assignment]
        for each in range(max(arm, 0), len(sums) if arm < 0 else arm + 1):
            if estimator.assign(each, sums[each, column.TOTAL], sums[each, column.COUNT]):
                self.policy.refresh(each)


class SteadyAdapter(PolicyAdapter):
    is_periodic = True

    policy: Steady = stored("policy")

    def load_sums(self, sums: FloatTable, arm: int, max_step: float) -> None:
        _load_estimator(self.policy.estimator, sums)
        self.policy.estimator.refresh_estimates()
        self.policy.move_distribution(max_step)


class AdditiveAdapter(PolicyAdapter):
    """For a contextual policy that takes weighted samples. The sums give it the exposures."""

    needs_receipts = True

    policy: AdditivePolicy = stored("policy")

    def learn(self, arm: int, weight: float, reward: float, propensity: float, note: int) -> None:
        self.policy.add_sample(arm, weight, reward, Receipt(propensity, note))

    def load_sums(self, sums: FloatTable, arm: int, max_step: float) -> None:
        for each in range(max(arm, 0), len(sums) if arm < 0 else arm + 1):
            self.policy.set_exposure(each, sums[each, column.EXPOSURE_SHARE])


class SteadyLinearAdapter(AdditiveAdapter):
    is_periodic, needs_receipts = True, False

    policy: SteadyLinear = stored("policy")

    def load_sums(self, sums: FloatTable, arm: int, max_step: float) -> None:
        super().load_sums(sums, arm, max_step)
        _load_estimator(self.policy.estimator, sums)
        self.policy.refresh(max_step >= 1.0)


def _load_estimator(estimator: SteadyEstimator, sums: FloatTable) -> None:
    reward_count = 0.0
    for arm in range(len(sums)):
        estimator.totals[arm] = sums[arm, column.DISCOUNTED_TOTAL]
        estimator.counts[arm] = sums[arm, column.DISCOUNTED_COUNT]
        estimator.weighted_totals[arm] = sums[arm, column.INVERSE_TOTAL]
        estimator.weights[arm] = sums[arm, column.INVERSE_COUNT]
        estimator.squared_weights[arm] = sums[arm, column.INVERSE_SQUARES]
        estimator.arrivals[arm] = int(sums[arm, column.COUNT] + 0.5)
        estimator.last_arrivals[arm] = 0
        reward_count += sums[arm, column.COUNT]
    estimator.reward_count = estimator.last_refresh = int(reward_count + 0.5)


def get_adapter_class(policy: Policy) -> type[PolicyAdapter]:
    if has_capability(policy, "learns_from_sums", "learn"):
        match policy:
            case Steady():
                return SteadyAdapter
            case SteadyLinear():
                return SteadyLinearAdapter
            case AdditivePolicy():
                return AdditiveAdapter
            case PolicyMaker() if type(policy.estimator) is SampleMean:
                return MeanAdapter if policy.uses_every_reward() else StreamAdapter
    return StreamAdapter


def can_reuse_probabilities(policy: Policy) -> bool:
    """Whether they change only with updates. Integrating a posterior again is expensive."""
    samples = has_capability(policy, "samples_posterior", "choose", "exploration")
    return samples and learns_off_policy(policy)


def learns_off_policy(policy: Policy) -> bool:
    """Whether it can use the reward of an arm that it did not choose."""
    return isinstance(policy, PolicyMaker | AdditivePolicy) and policy.supports_changing_arms


def supports_replay(policy: Policy) -> bool:
    """Whether its learned state follows from its updates alone, and not from its choices."""
    return learns_off_policy(policy) or has_capability(policy, "has_stateless_choice", "choose")
