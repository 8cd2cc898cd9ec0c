"""A live experiment as a state machine: the same calls at the same times give the same state.

A call that raises `InputError` changes nothing.
"""

from collections.abc import Mapping

from steadyarm.core.errors import InputError
from steadyarm.core.text import shorten_name
from steadyarm.live.arm_registry import ArmRegistry
from steadyarm.live.assignments import UNTRACKED, Assignment, AssignmentTable
from steadyarm.live.decisions import OPEN, STATUS, WITHDRAWN, read_field
from steadyarm.live.engine import DEFERRED
from steadyarm.live.engine_host import EngineHost
from steadyarm.live.idempotency import IdempotencyCache
from steadyarm.live.joiner import IS_EXTENDED, IS_UPDATE
from steadyarm.live.lifecycle import Lifecycle
from steadyarm.live.results import COUNTED, DUPLICATE
from steadyarm.live.settings import Settings
from steadyarm.policies import Policy
from steadyarm.storage.old_decisions import NO_TIME

# The keys of evicted decisions are dropped when there are this many more than twice the last count.
_UPDATE_KEY_SLACK = 256


class ExperimentState(EngineHost):
    """Arms are indices here, decisions are numbers from 0, and sources are their keys."""

    def __init__(
        self, policy: Policy, arms: ArmRegistry, settings: Settings, seed: int, compiled: bool
    ) -> None:
        super().__init__(policy, arms, settings, seed, compiled)
        #: The decision's number for the key of each update of a reward, within its window.
        self.update_keys: dict[int, int] = {}
        self._max_update_keys = _UPDATE_KEY_SLACK
        self.assignments, self.requests = AssignmentTable(settings.window), IdempotencyCache()
        self.set_lifecycle(Lifecycle())

    def set_lifecycle(self, lifecycle: Lifecycle) -> None:
        self.lifecycle = lifecycle
        #: Whether the policy decides every request by default.
        self.decides_all = lifecycle.arm is None and not self.settings.sticky

    def reconfigure(
        self, status: str | None, arm: str | None, floor: float | Mapping[str, float] | None
    ) -> None:
        """None leaves the life cycle or the floors unchanged."""
        lifecycle = self.lifecycle
        if status is not None or arm is not None:
            lifecycle = Lifecycle.create(self.arms, status, arm)
        if floor is not None:
            self.set_floors(self.arms.replace_floors(floor))
        self.set_lifecycle(lifecycle)

    def remove_arm(self, name: str) -> None:
        if isinstance(name, str) and name == self.lifecycle.arm:
            raise InputError(
                f'"{shorten_name(name)}" gets all traffic while the experiment is '
                f"{self.lifecycle.state}. Resume it, or name another arm, first."
            )
        super().remove_arm(name)

    def choose(self, now: float, key: int, min_level: int = 0) -> int:
        """Call `set_request` first. Return the result of `Engine.decide`."""
        while (code := int(self.runtime.decide(now, key, min_level))) == DEFERRED:
            self.grow_tables(has_source=key != 0)
        return code

    def record(self, now: float, number: int, reward: float, is_update: bool = False) -> int:
        """The outcome of a rescaled reward for an existing decision."""
        flags = IS_UPDATE * is_update
        may_be_rejected = self.assignments.is_used and not self._is_open(number, now)
        if may_be_rejected and (assignment := self._find_assignment_of(number)):
            # A visit without a reward must not prevent the reward of a later visit.
            previous, aggregator = self.get_reward(number), self.engine.aggregator
            is_first = previous is None or (
                aggregator.imputes and previous == aggregator.imputed_reward != reward
            )
            flags |= IS_UPDATE * is_first | IS_EXTENDED * (now <= assignment.deadline)
        if (outcome := self.runtime.record(now, number, reward, flags)) == DEFERRED:
            self.add_column("rewards")
            outcome = self.runtime.record(now, number, reward, flags)
        return int(outcome)

    def update_reward(self, now: float, number: int, reward: float, key: int | None) -> int:
        outcome = self.record(now, number, reward, is_update=True)
        if outcome == COUNTED and key is not None:
            self.update_keys[key] = number
            if len(self.update_keys) > self._max_update_keys:
                start = self.runtime.get_start()
                self.update_keys = {key: n for key, n in self.update_keys.items() if n >= start}
                self._max_update_keys = 2 * len(self.update_keys) + _UPDATE_KEY_SLACK
        return outcome

    def cancel(self, now: float, number: int) -> int:
        """The id of a repeated assignment also stands for earlier visits, so it is kept."""
        assignment = self._find_assignment_of(number)
        if assignment and self.assignments.is_repeated(assignment):
            return DUPLICATE
        return int(self.runtime.withdraw(now, number, WITHDRAWN))

    def find_assignment(self, key: int) -> Assignment | None:
        return self.assignments.get(self.runtime.find_source(key), self.engine.sources)

    def find_decision(self, key: int) -> int:
        """The number of a source's assignment, or else of its latest decision, or `UNTRACKED`.

        After the source has seen a fixed arm, its rewards no longer result from that decision.
        """
        if (source := self.runtime.find_source(key)) < 0:
            return UNTRACKED
        assignment = self.assignments.get(source, table := self.engine.sources)
        number: int = assignment.number if assignment else table.last_decisions.item(source)
        return UNTRACKED if number in self.assignments.superseded else number

    def is_servable(self, assignment: Assignment) -> bool:
        """Whether its arm is active, and its decision has not been cancelled."""
        number = assignment.number
        is_cancelled = self._get_status(number) == WITHDRAWN and number >= self.runtime.get_start()
        return self.arms.active[assignment.arm] and not is_cancelled

    def repeat_assignment(self, assignment: Assignment, now: float) -> bool:
        """Count a visit against expiry and eviction, and return whether that changes the state."""
        if is_changed := self.assignments.extend_window(assignment, now):
            self.engine.sources.last_decisions[assignment.source] = self.count - 1
        return is_changed

    def get_reward(self, number: int) -> float | None:
        """The rescaled reward of a decision, or None if it has none or has left the ring."""
        if self.get_time(number) is None:
            return None
        ring = self.engine.decisions
        return None if (reward := ring.get_reward(ring.get_slot(number), -1.0)) < 0 else reward

    def get_time(self, number: int) -> float | None:
        """The time of a decision, or None if it has left the ring."""
        ring = self.engine.decisions
        time = ring.times.item(number % ring.capacity)
        return time if number >= self.runtime.get_start() and time != NO_TIME else None

    def _get_status(self, number: int) -> int:
        """Valid only for a decision in the ring. In Python, this is faster than `get_field`."""
        ring = self.engine.decisions
        return read_field(ring.words.item(number % ring.capacity), STATUS)

    def _is_open(self, number: int, now: float) -> bool:
        """Whether a decision has no reward yet, and is within its first window."""
        time = self.get_time(number) if self._get_status(number) == OPEN else None
        return time is not None and abs(now - time) <= self.settings.window

    def _find_assignment_of(self, number: int) -> Assignment | None:
        if not self.assignments.is_used or number < self.runtime.get_start():
            return None
        ring = self.engine.decisions
        source = ring.sources.item(ring.get_slot(number))
        assignment = self.assignments.get(source, self.engine.sources)
        return assignment if assignment and assignment.number == number else None
