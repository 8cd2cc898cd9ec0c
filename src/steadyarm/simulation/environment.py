"""The arms as a run sees them: each round's context, expected rewards and sampled rewards."""

import dis
import math
import warnings
from abc import ABC, abstractmethod

import numpy as np

from steadyarm.arms import Arms, Bernoulli
from steadyarm.core.compiled import Compiled, Floats, Ints, Virtual, has_capability
from steadyarm.core.errors import ProtocolError
from steadyarm.core.lanes import Lanewise, Vectorizable, in_lane, lane_entry, where, with_lane
from steadyarm.core.random import (
    ARMS_ROLE,
    ENVIRONMENT_ROLE,
    POLICY_ROLE,
    Stream,
    compute_thresholds,
)
from steadyarm.core.references import trace_references

# For residuals of mean 0, |sum| > z·sqrt(Σ squares + Σ variances) has probability at most
# 2·exp(−z²/2) (Delyon, "Exponential Inequalities for Sums of Weakly Dependent Variables").
_MAX_SQUARED_Z = 50.0
_DRIFT_ADVICE = "Define get_expected_reward(arm), or declare stationary = True."


class Dynamics(Compiled, ABC):
    """Non-stationary arms behind pointers, so that the loop is compiled once for all of them."""

    @abstractmethod
    def start_round(self, now: int, random: Stream) -> None: ...

    @abstractmethod
    def pull_arm(self, arm: int, random: Stream) -> float:
        """Sample a reward, and add this round's regret."""

    @abstractmethod
    def get_regret(self) -> float: ...


class _ArmDynamics(Dynamics):
    #: Whether rewards are tested against `means`, which the arms have not declared to be valid.
    is_monitored = False

    arms: Arms
    regret: float = 0.0
    variances: Floats
    residual_sums: Floats
    residual_variations: Floats

    def __init__(self, arms: Arms, is_monitored: bool) -> None:
        self.arms, self.is_monitored = arms, is_monitored
        self.variances = np.square(arms.deviations, dtype=np.float64)
        self.residual_sums, self.residual_variations = np.zeros(len(arms)), np.zeros(len(arms))

    def start_round(self, now: int, random: Stream) -> None:
        self.arms.start_round(now, random)

    def pull_arm(self, arm: int, random: Stream) -> float:
        best, expected = -math.inf, self.arms.get_expected_reward(arm)
        for other in range(len(self.variances)):
            best = max(best, self.arms.get_expected_reward(other))
        if not math.isfinite(best - expected):
            raise ProtocolError("get_expected_reward must return a finite number.")
        self.regret += best - expected
        reward = self.arms.draw(arm, random)
        if self.is_monitored:
            self.residual_sums[arm] += reward - expected
            self.residual_variations[arm] += (reward - expected) ** 2 + self.variances[arm]
            if self.residual_sums[arm] ** 2 > _MAX_SQUARED_Z * self.residual_variations[arm]:
                raise ProtocolError(
                    "The rewards from draw() have drifted from means, so the regret would be "
                    "wrong. Define get_expected_reward(arm) for the current round."
                )
        return reward

    def get_regret(self) -> float:
        return self.regret


class Environment(Vectorizable):
    """Regret is the sum over rounds of the best expected reward less the chosen arm's.

    For stationary arms that sum equals pulls × gaps, so the loop is compiled without it.
    """

    is_stationary = True
    # Bernoulli draws are so cheap that the loop is specialized for them, without the virtual call
    # and with one vectorized stream.
    is_bernoulli = True

    arms: Virtual[Arms]
    dynamics: Virtual[Dynamics]
    gaps: Floats
    click_thresholds: Ints
    click_random: Stream
    lane_randoms: Lanewise[list[Stream]]
    context_random: Stream
    low: float
    inverse_span: float
    pulls: Lanewise[Ints]
    run: Lanewise[int] = 0
    policy_random: Stream

    def __init__(self, arms: Arms) -> None:
        dynamics = _create_dynamics(arms)
        self.is_stationary = dynamics is None
        self.is_bernoulli = type(arms) is Bernoulli
        if self.is_bernoulli:
            self.click_thresholds = compute_thresholds(arms.means)
            self.click_random = Stream.create_unseeded()
        else:
            self.lane_randoms = [Stream.create_unseeded()]
            if dynamics is None:
                self.arms = arms
            else:
                self.dynamics, self.context_random = dynamics, Stream.create_unseeded()
        self.low = arms.low if arms.bounded else 0.0
        self.inverse_span = 1 / (arms.high - arms.low) if arms.bounded else 1.0
        self.gaps, self.pulls = arms.gaps, np.zeros(len(arms), dtype=np.int64)
        self.policy_random = Stream.create_unseeded()

    def start_runs(self, seed: int, first_run: int) -> None:
        for lane in range(self.lane_count):
            self.run = with_lane(self.run, lane, first_run + lane)
            if not self.is_bernoulli:
                self.lane_randoms[lane].restart(seed, first_run + lane, ARMS_ROLE)
        if self.is_bernoulli:
            self.click_random.restart(seed, self.run, ARMS_ROLE)
        if not self.is_stationary:
            self.context_random.restart(seed, first_run, ENVIRONMENT_ROLE)
        self.policy_random.restart(seed, self.run, POLICY_ROLE)

    def start_round(self, now: int) -> None:
        if not self.is_stationary:
            self.dynamics.start_round(now, self.context_random)

    def draw_reward(self, arm: int) -> float:
        if self.lane_count == 1 and not 0 <= arm < len(self.pulls):
            raise ProtocolError(
                "The policy chose an arm that does not exist: choose() must return an index from 0 "
                "to arm_count - 1."
            )
        if self.is_bernoulli:
            return self.draw_click(arm)
        if not self.is_stationary:
            return self.dynamics.pull_arm(arm, self.lane_randoms[0])
        reward = 0.0 * arm
        for lane in range(self.lane_count):
            drawn = self.arms.draw(in_lane(arm, lane), self.lane_randoms[lane])
            reward = with_lane(reward, lane, drawn)
        return reward

    def draw_click(self, arm: int) -> float:
        return where(self.click_random.is_under(self.click_thresholds[arm]), 1.0, 0.0)

    def rescale_reward(self, reward: float) -> float:
        """A reward as policies see it: between 0 and 1, if it is bounded."""
        return reward if self.is_bernoulli else (reward - self.low) * self.inverse_span

    def get_regret(self, lane: int) -> float:
        if not self.is_stationary:
            return self.dynamics.get_regret()
        regret = 0.0
        for arm in range(len(self.gaps)):
            regret += lane_entry(self.pulls, arm, lane) * self.gaps[arm]
        return regret


def _create_dynamics(arms: Arms) -> Dynamics | None:
    """None if the expected rewards are `means` in every round."""
    if not arms.is_stationary:
        return _ArmDynamics(arms, has_capability(arms, "expects_means", "get_expected_reward"))
    if has_capability(arms, "stationary", "draw") or not _has_stateful_draw(arms):
        return None
    name = type(arms).__name__
    warnings.warn(
        f"{name}.draw changes its state, but regret uses means. {_DRIFT_ADVICE}", stacklevel=1
    )
    return _ArmDynamics(arms, is_monitored=True)


def _has_stateful_draw(arms: Arms) -> bool:
    """Whether `draw`, or any user-defined code that it reaches, assigns to a field or an array."""
    functions = {function for function, _, _ in trace_references(arms, ["draw"])}
    opcodes = {each.opname for function in functions for each in dis.get_instructions(function)}
    return bool(opcodes & {"STORE_ATTR", "STORE_SUBSCR", "STORE_SLICE"})
