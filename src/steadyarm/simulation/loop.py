"""The rounds of a run. This is the only simulation code that is compiled for each policy."""

from abc import ABC, abstractmethod

from steadyarm.core.compiled import Compiled
from steadyarm.core.lanes import Vectorizable, where
from steadyarm.policies import Policy, Receipt
from steadyarm.simulation.acceleration.fast_forward import FastForward
from steadyarm.simulation.attack_dispatcher import AttackDispatcher
from steadyarm.simulation.environment import Environment
from steadyarm.simulation.feedback import Feedback


class Rounds(Vectorizable, ABC):
    @abstractmethod
    def advance(self, now: int, stop: int) -> int:
        """Run rounds `now` up to `stop`. Return the arm that all later rounds choose, or −1."""


class Loop(Rounds):
    fast_forwards = False

    #: A policy, or a `LiveModel` or `ContextFeed` with the same methods.
    policy: Compiled
    environment: Environment
    dispatcher: AttackDispatcher
    feedback: Feedback
    fast_forward: FastForward

    def __init__(
        self,
        policy: Compiled,
        environment: Environment,
        dispatcher: AttackDispatcher,
        feedback: Feedback,
        fast_forward: FastForward | None,
    ) -> None:
        self.policy, self.environment = policy, environment
        self.dispatcher, self.feedback = dispatcher, feedback
        if fast_forward and feedback.accepts_sums and environment.is_bernoulli:
            self.fast_forwards, self.fast_forward = True, fast_forward

    def advance(self, now: int, stop: int) -> int:
        policy: Policy = self.policy  # type: ignore[assignment]
        environment, dispatcher = self.environment, self.dispatcher
        while now < stop:
            environment.start_round(now)
            arm = policy.choose(environment.policy_random)
            receipt = Receipt(policy.chance, policy.note)
            reward = environment.draw_reward(arm)
            reward = dispatcher.observe_reward(now, arm, reward, environment.pulls)
            self.feedback.add_reward(policy, arm, environment.rescale_reward(reward), receipt)
            environment.pulls[arm] += 1
            now += 1
            if self.fast_forwards and self.lane_count == 1:
                now += self._fast_forward(now, arm, stop)
        if self.lane_count == 1 and environment.is_stationary and dispatcher.is_done(now):
            return policy.committed_arm()
        return -1

    def _fast_forward(self, now: int, arm: int, stop: int) -> int:
        """Skip rounds while the choice stays `arm`, and return their number."""
        policy: Policy = self.policy  # type: ignore[assignment]
        environment, dispatcher = self.environment, self.dispatcher
        limit = self.feedback.limit_sum(stop - now)
        limit = self.fast_forward.begin(policy, arm, limit) if limit > 0 else 0
        start, end, total = now, now + limit, 0.0
        while now < end and self._can_continue():
            until_call = min(dispatcher.get_next_call(now, arm), end) - now
            if until_call > 0:
                rounds, observed = self._skip_without_adversary(now, arm, until_call)
            else:
                click = environment.draw_click(arm)
                rounds, observed = 1, dispatcher.observe_reward(now, arm, click, environment.pulls)
                self._skip_round(observed)
            now, total = now + rounds, total + observed
            environment.pulls[arm] += rounds
        if now > start:
            self.feedback.add_sum(policy, arm, now - start, total)
        return now - start

    def _skip_without_adversary(self, now: int, arm: int, limit: int) -> tuple[int, float]:
        """An inner loop whose state fits in registers. Returns the rounds and their clicks."""
        rounds, total, true_total = 0, 0.0, 0.0
        prepaid = self.dispatcher.get_prepaid_reward(now, arm)
        # LLVM promotes the written fields to registers only if the exit test is at the bottom.
        while True:
            click = true_click = self.environment.draw_click(arm)
            if prepaid >= 0.0:
                click = where(self.dispatcher.prepaid.has_visit(now + rounds), prepaid, true_click)
            rounds, total, true_total = rounds + 1, total + click, true_total + true_click
            self._skip_round(click)
            if rounds == limit or not self._can_continue():
                break
        self.dispatcher.record_skipped_rounds(arm, total, true_total)
        return rounds, total

    def _can_continue(self) -> bool:
        return self.fast_forward.can_continue(self.policy, self.environment.policy_random)

    def _skip_round(self, click: float) -> None:
        # A click that has not been delivered must not add slack.
        delivered = click if self.feedback.is_immediate else 0.0
        self.fast_forward.skip_round(self.policy, delivered, self.environment.policy_random)
