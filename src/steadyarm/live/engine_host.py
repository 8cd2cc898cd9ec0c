"""Keeps the compiled engine in step with the arms, the features and the sizes of its tables."""

from collections.abc import Callable
from itertools import starmap
from typing import Any

import numpy as np

from steadyarm.core.compiled import Floats
from steadyarm.core.errors import InputError
from steadyarm.features import FeatureEncoder, flatten_context
from steadyarm.features.encoder import get_feature_limit
from steadyarm.jit import create_runtime
from steadyarm.jit.state import check_state_is_in_fields, get_fields, set_fields
from steadyarm.live.arm_registry import ArmRegistry
from steadyarm.live.engine import DEFERRED, Engine
from steadyarm.live.policy_handle import UnavailableArmError
from steadyarm.live.sampling import estimate_probabilities
from steadyarm.live.settings import Settings
from steadyarm.policies import ContextualPolicy, Game, Policy
from steadyarm.policies.offer import Offer

_INITIAL_CAPACITY = 256
# Tables quadruple up to this size, and then grow by a seventh, so that the 20 or 21 bytes of a
# decision never take more than 24.
_MAX_QUADRUPLED_CAPACITY = 2**15
# These pass over all decisions, and would block every other thread if they held the GIL.
_LONG_METHODS = ("revoke_sources", "reload_policy")


class EngineRuntime:
    """An engine's methods as attributes, each compiled on first access."""

    def __init__(self, engine: Engine, compiled: bool) -> None:
        # Bounds checks back up the validation of state from files and databases.
        self._runtime = create_runtime(engine, compiled, checked=True)
        self.sync, self.preserve_fields = self._runtime.sync, self._runtime.preserve_fields

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)
        method = self._runtime.get_method(name, release_gil=name in _LONG_METHODS)
        setattr(self, name, method)
        return method


class EngineHost:
    def __init__(
        self, policy: Policy, arms: ArmRegistry, settings: Settings, seed: int, compiled: bool
    ) -> None:
        if not policy.supports_late_feedback:
            raise InputError(f"{policy.name} does not support late rewards. Use another policy.")
        self.policy, self.arms, self.settings, self.seed = policy, arms, settings, seed
        if not all(arms.active):
            self._check_changing_arms("remove_arm")
        self._compiled, self.uses_context = compiled, isinstance(policy, ContextualPolicy)
        #: The policy's feature count, which runs ahead of the encoder's so that it rarely grows.
        self.encoder, self.feature_capacity = FeatureEncoder(), 1
        #: The sorted keys of the revoked sources. Call `bind` after replacing this.
        self.revoked = np.zeros(0, np.int64)
        self.bind(Engine(policy, self._create_game(), settings, seed, _INITIAL_CAPACITY))

    def bind(self, engine: Engine) -> None:
        """Run `engine` from now on. Call this after Python has changed its numbers or arrays."""
        engine.floors[:], engine.revoked_keys = self.arms.floors, self.revoked
        self.revoked.flags.writeable = False  # A read-only array is not copied.
        engine.are_probabilities_stale = self.is_mask_stale = True
        self.engine, self.runtime = engine, EngineRuntime(engine, self._compiled)
        self.runtime.set_available(engine.available, engine.is_restricted)
        self.source_buffer = engine.raw_arguments.source_buffer.data
        self.last_decision = engine.last_decision.data
        #: For raw arguments, which plain Python converts faster itself. A context needs `choose`.
        self.try_record = self.runtime.record if self._compiled else _defer_call
        has_raw_choice = self._compiled and not self.uses_context
        self.try_decide = self.runtime.decide if has_raw_choice else _defer_call

    @property
    def count(self) -> int:
        """The number of decisions so far."""
        return int(self.runtime.get_count())

    @property
    def is_targeted(self) -> bool:
        """Whether the arm can depend on a context."""
        return len(self.encoder) > 1

    def restrict_arms(self, among: list[str] | None) -> None:
        """Set the arms that decisions and probabilities may use."""
        if among is not None or self.is_mask_stale:
            mask = self.arms.create_mask(among)
            is_partial = int(np.count_nonzero(mask)) < self.arms.active_count
            if is_partial:
                self._check_changing_arms("among")
                if not len(self.engine.decisions.restricted):
                    self.add_column("restricted")
            self.runtime.set_available(mask, is_partial)
            self.is_mask_stale = is_partial

    def set_query(self, among: list[str] | None, context: object) -> None:
        """Set the arms and the context of `compute_probabilities`. This adds no feature."""
        self.restrict_arms(among)
        if self.uses_context:
            self.runtime.set_context(self.encoder.encode(context))
        elif context is not None:
            flatten_context(context)

    def set_request(self, among: list[str] | None, context: object) -> None:
        """Set the arms and the context of the decision that must follow, and add its features."""
        if not self.uses_context:
            self.set_query(among, context)
            return
        self.restrict_arms(among)
        feature_count = len(self.encoder.features)
        raw = self.encoder.encode(context, len(self.arms.names))
        if len(self.encoder.features) > feature_count:
            self.set_features(self.encoder, self._grow_feature_capacity())
        if word_count := self.runtime.set_context(raw):
            width = min(word_count + word_count // 4, len(raw) - 1)
            self.runtime.sync().decisions.widen_table("contexts", width)
            self.bind(self.engine)
        if self.is_mask_stale:  # A larger engine has lost the mask.
            self.restrict_arms(among)

    def set_features(self, encoder: FeatureEncoder, capacity: int) -> None:
        self.encoder = encoder
        if capacity > self.feature_capacity:
            self.feature_capacity = capacity
            self._grow_engine()
        self.engine.contexts.scaler.is_numeric[: len(encoder)] = encoder.is_numeric

    def compute_probabilities(self) -> list[float]:
        """Each arm's probability of being chosen next, after `Engine.prepare`."""
        probabilities = self.get_policy_probabilities().tolist()
        return list(starmap(self.runtime.apply_floor, enumerate(probabilities)))

    def get_policy_probabilities(self) -> Floats:
        """As `compute_probabilities`, without the floors."""
        if self.runtime.refresh_probabilities():
            return self.engine.probabilities
        return estimate_probabilities(self.runtime.sync().current, self._compiled)

    def set_floors(self, arms: ArmRegistry) -> None:
        """`arms` differs from the current registry in its floors only."""
        self.arms, self.engine.floors[:], self.is_mask_stale = arms, arms.floors, True

    def add_arm(self, name: str, floor: float | None) -> None:
        self._check_changing_arms("add_arm")
        if name not in self.arms.names:
            self.check_state_is_in_fields()
        self.arms.add(name, floor)
        if len(self.arms.names) > len(self.engine.floors):
            self._grow_engine()
        self.set_floors(self.arms)
        self.runtime.change_arm(self.arms.get_index(name), True)

    def remove_arm(self, name: str) -> None:
        self._check_changing_arms("remove_arm")
        self.arms.remove(name)
        self.is_mask_stale = True
        self.runtime.change_arm(self.arms.get_index(name), False)

    def add_column(self, name: str) -> None:
        """Allocate an omitted column of the decision ring."""
        self.runtime.sync().decisions.add_column(name)
        self.bind(self.engine)

    def grow_tables(self, has_source: bool) -> None:
        """Provide the capacity for one more decision."""
        engine = self.runtime.sync()
        ring, table = engine.decisions, engine.sources
        if ring.is_full():
            quadrupled = min(4 * ring.capacity, _MAX_QUADRUPLED_CAPACITY)
            ring.resize(max(quadrupled, ring.capacity + ring.capacity // 7))
        if has_source and table.needs_capacity():
            table.resize(max(2 * table.count, _INITIAL_CAPACITY))
        self.bind(engine)

    def create_unavailable_error(self) -> UnavailableArmError:
        engine = self.runtime.sync()
        return UnavailableArmError(
            f"Policy {self.policy.name} returned arm={engine.choice.arm}, which is not in "
            f"the available arms {np.flatnonzero(engine.available).tolist()}."
        )

    def check_state_is_in_fields(self) -> None:
        """Raise if the policy has state that saving or copying would drop. Compiled, it cannot."""
        if not self._compiled:
            initial = self.policy.started(self._create_game())
            for adapter in (self.engine.current, self.engine.settled):
                check_state_is_in_fields(adapter.policy, initial)

    def _create_game(self) -> Game:
        settings = self.settings
        return Game(len(self.arms.names), settings.horizon, settings.span, self.feature_capacity)

    def _grow_feature_capacity(self) -> int:
        count, capacity = len(self.encoder), self.feature_capacity
        if count <= capacity:
            return capacity
        return max(count, min(capacity + capacity // 3, get_feature_limit(len(self.arms.names))))

    def _grow_engine(self) -> None:
        """Extend every array for new arms or features, with the values of a new engine."""
        old, game = self.runtime.sync(), self._create_game()
        engine = Engine(self.policy, game, self.settings, self.seed, 1)
        # A runtime converts the arrays to their annotated types before they are filled.
        EngineRuntime(engine, self._compiled)
        # A prior may depend on the number of features, which the first context tells.
        is_unused = self.uses_context and old.decisions.end == 0 and all(self.arms.active)
        initial = get_fields(engine.current) if is_unused else None
        set_fields(engine, get_fields(old))
        vars(engine.decisions).update(vars(old.decisions))
        vars(engine.sources).update(vars(old.sources))
        for adapter in {engine.current, engine.settled}:
            if initial:
                set_fields(adapter, initial)
            adapter.policy.arm_count = game.arms
            set_fields(adapter.policy.offer, get_fields(Offer(game.arms)))
        self.bind(engine)

    def _check_changing_arms(self, operation: str) -> None:
        if not self.policy.supports_changing_arms:
            raise InputError(
                f"{self.policy.spec} has a fixed set of arms, so it does not support {operation}. "
                "Use a policy such as thompson, ucb1 or epsilon-greedy."
            )


def _defer_call(*arguments: object) -> int:
    return DEFERRED
