"""The calls of every request, which `Agent` and `Experiment` share: validate, lock, run and log."""

import json
import math
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress

from steadyarm.core.checks import check_flag
from steadyarm.core.errors import InputError, UnknownDecisionError
from steadyarm.features import Context, check_context
from steadyarm.live.arm_registry import list_names
from steadyarm.live.assignments import UNTRACKED
from steadyarm.live.decisions import REJECTED
from steadyarm.live.engine import ARM_MASK, IS_RAW, LAST_ID, RAW_SOURCE
from steadyarm.live.idempotency import RequestKey
from steadyarm.live.ids import SequentialIds, SignedIds
from steadyarm.live.policy_handle import UnavailableArmError
from steadyarm.live.raw_arguments import pack_source
from steadyarm.live.results import CANCELLED, DUPLICATE, OUTCOMES, Decision, Outcome
from steadyarm.live.serving import Sink, serve_request
from steadyarm.live.settings import Settings, convert_reward
from steadyarm.live.sources import ANONYMOUS, Source, SourceHasher, encode_source
from steadyarm.live.state import ExperimentState
from steadyarm.storage.event import Event

# A named tuple's own constructor is written in Python, and takes several times as long.
_new_tuple = tuple.__new__
_PLAIN_NUMBERS = frozenset([float, int, bool])
_NO_RECEIPT = None, None, None
_OUTCOME_VALUES = tuple(outcome.value for outcome in OUTCOMES)


class RequestFacade[Id: (int, str)]:
    """A subclass provides `_state`, `_clock` and `_lock`, and calls `_configure`."""

    _state: ExperimentState
    _clock: Callable[[], float]
    _lock: threading.RLock

    def _configure(
        self,
        settings: Settings,
        ids: SequentialIds | SignedIds,
        secret: bytes,
        sink: Sink = None,
    ) -> None:
        """`secret` is the key of the source hashes, and `sink` receives an event per change."""
        (self._low, self._high), self._span = settings.reward_range, settings.span
        self._ids, self._hasher, self._sink = ids, SourceHasher(secret), sink

    def choose(
        self,
        source: Source | None = None,
        among: Iterable[str] | None = None,
        with_probability: bool = False,
        sticky: bool | None = None,
        idempotency_key: Source | None = None,
        context: Context | None = None,
    ) -> Decision[Id]:
        """The arm to show now.

        Args:
            source: the visitor, account or address behind the request.
            among: the arms that are available for this request.
            with_probability: also compute the propensity of the chosen arm.
            sticky: overrides the setting of that name for this request.
            idempotency_key: names the request, so that a retry returns the same decision.
            context: what is known of the request, as a dictionary of numbers and strings or as an
                array. Only a contextual policy uses it.
        """
        # This is faster than `with`. The lock is re-entrant in case Ctrl-C arrives here.
        self._lock.acquire()
        try:
            state, now = self._state, self._clock()
            if (
                with_probability
                or sticky is not None
                or idempotency_key is not None
                or not state.decides_all
            ):
                return self._serve_request(
                    now, source, among, with_probability, sticky, idempotency_key, context
                )
            if among is not None or context is not None or state.is_mask_stale:
                code = -1
            elif source is None:
                code = state.try_decide(now, ANONYMOUS, 0)
            elif type(source) is str and source.isascii():
                pack_source(state.source_buffer, 0, source.encode())
                code = state.try_decide(now, RAW_SOURCE, 0)
            else:
                pack_source(state.source_buffer, 0, encode_source(source))
                code = state.try_decide(now, RAW_SOURCE, 0)
            if code < 0:
                key = ANONYMOUS if source is None else self._hasher.compute_key(source)
                state.set_request(None if among is None else list_names("among", among), context)
                code = state.choose(now, key)
            arm = state.arms.names[code & ARM_MASK]
            return _new_tuple(Decision, (state.last_decision[LAST_ID], arm, None))
        except UnavailableArmError:
            raise self._state.create_unavailable_error() from None
        finally:
            self._lock.release()

    def record(
        self, decision_id: Id | None = None, reward: float = math.nan, source: Source | None = None
    ) -> Outcome:
        """Record a decision's reward, and return whether it counts or why not.

        After an invalid reward, the decision is not imputed, and still takes a valid one.

        Args:
            source: instead of `decision_id`, selects that source's sticky or latest decision.
        """
        self._lock.acquire()
        try:
            state, now = self._state, self._clock()
            if (
                type(decision_id) is int
                and type(reward) in _PLAIN_NUMBERS
                and source is None
                and not state.assignments.is_used
            ):
                try:
                    if (index := state.try_record(now, decision_id, reward, IS_RAW)) >= 0:
                        return OUTCOMES[index]
                except OverflowError, TypeError:
                    pass  # An integer is too large to convert. The checks below name it.
            if not (type(reward) in _PLAIN_NUMBERS and self._low <= reward <= self._high):
                reward = self._check_reward(reward, decision_id, source, now)
            if (number := self._find_number(decision_id, source)) == UNTRACKED:
                return Outcome.UNTRACKED
            index = state.record(now, number, (reward - self._low) / self._span)
            if self._sink:
                value = _OUTCOME_VALUES[index]
                fields = now, "reward", number, None, None, None, float(reward), value
                self._sink(_new_tuple(Event, fields + _NO_RECEIPT))
            return OUTCOMES[index]
        finally:
            self._lock.release()

    def add_reward(
        self,
        decision_id: Id | None = None,
        amount: float = math.nan,
        key: Source | None = None,
        source: Source | None = None,
    ) -> Outcome:
        """Add to a decision's reward, as for a second order.

        Args:
            key: names this addition, such as the order's id. A retry is then a duplicate.
        """
        if key is None:
            raise InputError("key must name the addition, so that a retry is not added again.")
        return self._update_reward(decision_id, source, amount, key, is_addition=True)

    def replace_reward(
        self,
        decision_id: Id | None = None,
        reward: float = math.nan,
        key: Source | None = None,
        source: Source | None = None,
    ) -> Outcome:
        """Record a reward in place of any earlier one, as for a changed rating.

        Args:
            key: names this change. A retry then cannot undo a later change.
        """
        return self._update_reward(decision_id, source, reward, key, is_addition=False)

    def cancel(self, decision_id: Id) -> Outcome:
        """Withdraw a decision whose arm was never shown, so that no reward is imputed for it."""
        with self._lock:
            if (number := self._find_number(decision_id, None)) == UNTRACKED:
                return Outcome.UNTRACKED
            outcome = OUTCOMES[self._state.cancel(now := self._clock(), number)]
            if self._sink:
                self._sink(Event(now, "cancel", number, outcome=outcome.value))
        return outcome

    def _serve_request(
        self,
        now: float,
        source: Source | None,
        among: Iterable[str] | None,
        with_probability: bool,
        sticky: bool | None,
        idempotency_key: Source | None,
        context: Context | None,
    ) -> Decision[Id]:
        state, key = self._state, ANONYMOUS if source is None else self._hasher.compute_key(source)
        request_key, checked = None, None if context is None else check_context(context)
        among = None if among is None else list_names("among", among)
        is_sticky = state.settings.sticky if sticky is None else check_flag("sticky", sticky)
        if idempotency_key is not None:
            compute_key = self._hasher.compute_key
            digest = compute_key(idempotency_key, "idempotency_key")
            # The checksum must not identify the source to someone who has only the log.
            arguments = repr((str(idempotency_key), key, among and sorted(map(str, among))))
            arguments += json.dumps(checked, sort_keys=True) if checked else ""
            # Hashing twice keeps a key that equals a source from storing that source's hash.
            request_key = RequestKey(compute_key(digest), compute_key(arguments))
        is_sticky &= key != ANONYMOUS
        number, arm, probability, time = serve_request(
            state, self._sink, now, key, among, with_probability, is_sticky, request_key, checked
        )
        propensity = probability if with_probability and probability > 0.0 else None
        decision_id = self._ids.create_id(number, time)
        return _new_tuple(Decision, (decision_id, state.arms.names[arm], propensity))

    def _check_reward(
        self, reward: object, decision_id: object, source: object, now: float
    ) -> float:
        """An invalid reward shows that the decision had one, so it must not be imputed as 0."""
        try:
            return self._state.settings.check_reward(reward)
        except InputError:
            with suppress(InputError):
                number = self._find_number(decision_id, source)
                is_open = number != UNTRACKED and (
                    self._state.runtime.withdraw(now, number, REJECTED) == CANCELLED
                )
                if is_open and self._sink:
                    self._sink(Event(now, "reject", number))
            raise

    def _update_reward(
        self, decision_id: object, source: object, value: float, key: object, is_addition: bool
    ) -> Outcome:
        with self._lock:
            state, now = self._state, self._clock()
            if (number := self._find_number(decision_id, source)) == UNTRACKED:
                convert_reward(value)
                return Outcome.UNTRACKED
            digest = None if key is None else self._hasher.compute_key(key, "key") ^ number
            current = state.get_reward(number)
            if digest in state.update_keys:
                reward, is_retry = None, True
            else:
                if is_addition and current is not None:
                    value = self._low + self._span * current + convert_reward(value)
                    # Rounding must not push a sum that equals a bound out of the range.
                    value = round(value, 12 - math.ceil(math.log10(self._span)))
                reward = self._check_reward(value, decision_id, source, now)
                is_retry = digest is None and state.settings.rescale(reward) == current
            if is_retry or reward is None:
                state.runtime.skip_reward(number, index := DUPLICATE)
            else:
                index = state.update_reward(now, number, state.settings.rescale(reward), digest)
            outcome = OUTCOMES[index]
            if self._sink:
                event = Event(now, "update", number, reward=reward, outcome=outcome.value)
                self._sink(event._replace(note=digest))
        return outcome

    def _find_number(self, decision_id: object, source: object) -> int:
        if source is not None:
            if decision_id is not None:
                raise InputError("Pass either a decision's id or source, not both.")
            return self._state.find_decision(self._hasher.compute_key(source))
        if (number := self._ids.find_number(decision_id, self._state)) is None:
            raise UnknownDecisionError.create(decision_id)
        return number
