"""A simulation's validated inputs."""

import copy
import math
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from steadyarm.arms import Arms, Contextual, as_arms
from steadyarm.attacks import Attack, ContextualAttack, Scene
from steadyarm.core import defaults
from steadyarm.core.checks import MAX_HORIZON, check_count, check_number
from steadyarm.core.compiled import Compiled, Ints, behaves_as_built_in
from steadyarm.core.errors import InputError
from steadyarm.core.lanes import vectorize
from steadyarm.live.settings import SourceCap, check_source_cap
from steadyarm.policies import ContextualPolicy, Game, Policy
from steadyarm.simulation.acceleration.attack_skipping import create_adversary
from steadyarm.simulation.acceleration.fast_forward import create_fast_forward
from steadyarm.simulation.acceleration.padded_ridge import accelerate_feed
from steadyarm.simulation.acceleration.summed_feedback import create_feedback
from steadyarm.simulation.adversaries import Adversary
from steadyarm.simulation.attack_dispatcher import AttackDispatcher
from steadyarm.simulation.contextual.adversaries import create_contextual_adversary
from steadyarm.simulation.contextual.feed import ContextFeed, ContextSource
from steadyarm.simulation.contextual.runs import ThresholdRuns
from steadyarm.simulation.environment import Environment
from steadyarm.simulation.external.policy import ExternalPolicy
from steadyarm.simulation.feedback import get_queue_capacity
from steadyarm.simulation.live_model import RETURNING_SHARE, LiveModel
from steadyarm.simulation.loop import Loop
from steadyarm.simulation.runs import Runs, StopCondition
from steadyarm.simulation.stepping import SteppedRuns


@dataclass(frozen=True)
class SimulationConfig:
    """One policy on one set of arms under one attack. `simulate` explains the fields."""

    policy: Policy
    arms: Arms
    horizon: int
    runs: int
    seed: int
    attack: Attack | None
    target: int
    budget: float
    delay: int
    batch: int
    checkpoints: Ints
    source_cap: SourceCap
    identities: int | None
    returning: float | None
    stop_condition: StopCondition = StopCondition.HORIZON

    @classmethod
    def create(
        cls,
        policy: Policy | str,
        arms: Arms | ArrayLike,
        *,
        horizon: int,
        runs: int = 1,
        seed: int | None = None,
        attack: Attack | str | None = None,
        target: int | str | None = None,
        budget: float | None = None,
        identities: int | None = None,
        source_cap: SourceCap = defaults.SOURCE_CAP,
        returning: float | None = None,
        delay: int = 0,
        batch: int = 1,
        checkpoints: int | Sequence[int] = 1,
    ) -> Self:
        arms = as_arms(arms)
        horizon = check_count("horizon", horizon, at_least=1, at_most=MAX_HORIZON)
        config = cls(
            policy=Policy.resolve(policy),
            arms=arms,
            horizon=horizon,
            runs=check_count("runs", runs, at_least=1),
            seed=secrets.randbits(32) if seed is None else check_count("seed", seed),
            attack=None if attack is None else Attack.resolve(attack),
            target=arms.ranking[:2][-1] if target is None else arms.index(target, "target"),
            budget=math.inf if budget is None else check_number("budget", budget, at_least=0),
            delay=check_count("delay", delay, at_most=MAX_HORIZON),
            batch=check_count("batch", batch, at_least=1, at_most=MAX_HORIZON),
            checkpoints=_resolve_checkpoints(checkpoints, horizon),
            source_cap=check_source_cap(source_cap),
            identities=None if identities is None else check_count("identities", identities),
            returning=None
            if returning is None
            else check_number("returning", returning, at_least=0, at_most=1),
        )
        if config.identities is not None:
            if config.attack is None or config.attack.threat != "bots":
                raise InputError("identities limits bots only, so it needs an attack by bots.")
            if isinstance(config.source_cap, int) or config.identities == 0:
                # A visit past its source's cap updates nothing, so no attacker would pay for one.
                visits = config.identities and config.identities * int(config.source_cap or 0)
                config = replace(config, budget=min(config.budget, visits))
        return config.with_policy(config.policy)

    @property
    def models_sources(self) -> bool:
        """Whether the policy runs behind the live engine. A fixed cap on bots alone needs none."""
        return bool(self.returning) or (self.identities is not None and self.source_cap == "auto")

    @property
    def is_external(self) -> bool:
        return isinstance(self.policy, ExternalPolicy)

    @property
    def feature_count(self) -> int:
        """With the intercept."""
        return len(self.arms.contexts.names) if isinstance(self.arms, Contextual) else 1

    def with_policy(self, policy: Policy) -> Self:
        """The same config for another policy. Raises if the policy does not support it."""
        if self.delay + self.batch > 1 and not policy.supports_late_feedback:
            raise InputError(f"{policy.name} needs each reward at once, so remove delay and batch.")
        policy.check_rewards(self.arms.bounded)
        if self.models_sources and not self.arms.bounded:
            raise InputError(
                "The source defence needs rewards with a known range. Use bounded arms, or a "
                "numeric source_cap without returning."
            )
        return replace(self, policy=policy)

    def start_policy(self) -> Policy:
        """An external policy has no state until a run calls its factory."""
        if self.is_external and not self.models_sources:
            return self.policy
        return self.policy.started(self._create_game())

    def create_scene(self, victim: Policy) -> Scene:
        arms = self.arms
        return Scene(
            means=arms.means,
            deviations=arms.deviations,
            target=self.target,
            horizon=self.horizon,
            budget=self.budget,
            low=arms.low if arms.bounded else 0.0,
            high=arms.high if arms.bounded else 1.0,
            bounded=arms.bounded,
            clicks=arms.is_binary,
            victim=victim,
            contexts=arms.contexts if isinstance(arms, Contextual) else None,
            context_means=arms.context_means if isinstance(arms, Contextual) else None,
        )

    def build_state(
        self, lanes: int = 1, policy: Policy | None = None, victim: Policy | None = None
    ) -> Runs:
        """Fresh state for one worker, which shares nothing writable with any other.

        `policy` and `victim` replace new results of `start_policy`, for the loop and the attack.
        """
        policy, arms = policy or self.start_policy(), copy.copy(self.arms)
        adversary = self._create_adversary(victim or policy, arms)
        dispatcher, environment = AttackDispatcher(adversary), Environment(arms)
        source = ContextSource(arms.contexts, adversary) if isinstance(arms, Contextual) else None
        loop = None
        if not self.is_external:
            fast_forward = None if self.models_sources else create_fast_forward(policy)
            learner = self._create_learner(policy, source, adversary, environment)
            feedback = create_feedback(learner, self.horizon, self.delay, self.batch)
            loop = Loop(learner, environment, dispatcher, feedback, fast_forward)
        cls = SteppedRuns if self.is_external else ThresholdRuns if source else Runs
        runs = cls(
            loop,
            environment,
            dispatcher,
            self.checkpoints,
            seed=self.seed,
            target=self.target,
            stop_condition=self.stop_condition,
        )
        if isinstance(runs, ThresholdRuns):
            runs.hijack_share = float(arms.hijack_shares[self.target])
        if isinstance(runs, SteppedRuns):
            runs.connect(source, arms.is_binary)
        if lanes > 1:
            vectorize(runs, lanes)
        return runs

    def _create_adversary(self, policy: Policy, arms: Arms) -> Adversary:
        attack = None
        if self.attack:
            # No threat model shows an attacker what the policy has learnt.
            victim = policy if behaves_as_built_in(self.attack) else copy.deepcopy(policy)
            scene = self.create_scene(victim)
            if obstacle := self.attack.find_obstacle(scene):
                raise InputError(f"Attack {self.attack.name!r} cannot run here: {obstacle}.")
            attack = self.attack.started(scene)
        if isinstance(attack, ContextualAttack) and isinstance(arms, Contextual):
            return create_contextual_adversary(attack, self.budget, arms)
        # A prepaid visit is charged in advance, which hides the round that it takes over.
        prepaid_rounds = 0 if self.models_sources else self.horizon
        return create_adversary(attack, self.budget, arms, prepaid_rounds)

    def _create_learner(
        self,
        policy: Policy,
        source: ContextSource | None,
        adversary: Adversary,
        environment: Environment,
    ) -> Compiled:
        """The policy, or a wrapper with the same methods."""
        if self.models_sources:
            return LiveModel(
                self.policy,
                self._create_game(),
                adversary.ledger,
                environment.policy_random,
                source_cap=self.source_cap,
                identities=self.identities,
                returning_share=RETURNING_SHARE if self.returning is None else self.returning,
                lag=self.delay + self.batch,
                source=source,
            )
        if source and isinstance(policy, ContextualPolicy):
            capacity = get_queue_capacity(self.horizon, self.delay, self.batch)
            return accelerate_feed(ContextFeed(policy, source, capacity), environment, self.horizon)
        return policy

    def _create_game(self) -> Game:
        span = self.arms.high - self.arms.low if self.arms.bounded else None
        return Game(len(self.arms), self.horizon, span, self.feature_count)


def _resolve_checkpoints(given: int | Sequence[int], horizon: int) -> Ints:
    if isinstance(given, Sequence | np.ndarray):
        rounds = [check_count("A checkpoint", at, at_least=1, at_most=horizon) for at in given]
    else:
        count = min(check_count("checkpoints", given, at_least=1, at_most=1_000_000), horizon)
        rounds = [step * horizon // count for step in range(1, count)]
    checkpoints = np.unique(np.array([*rounds, horizon], dtype=np.int64))
    checkpoints.flags.writeable = False
    return checkpoints
