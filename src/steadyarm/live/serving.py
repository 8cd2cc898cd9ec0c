"""Serves a request a fixed arm, its assignment or a new decision, and logs and replays those."""

import json
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from steadyarm.features import Context
from steadyarm.live.arm_registry import decode_names, encode_mask, list_names
from steadyarm.live.assignments import UNTRACKED, Choice
from steadyarm.live.decisions import CAPPED_LEVEL
from steadyarm.live.engine import ARM_BITS, ARM_MASK, LAST_LEVEL, LAST_NOTE, LAST_SOURCE
from steadyarm.live.idempotency import RequestKey
from steadyarm.live.results import Outcome
from steadyarm.live.sources import ANONYMOUS
from steadyarm.live.state import ExperimentState
from steadyarm.storage.event import Event

type Sink = Callable[[Event], None] | None


def serve_request(
    state: ExperimentState,
    sink: Sink,
    now: float,
    source: int,
    among: list[str] | None,
    with_probability: bool,
    is_sticky: bool,
    key: RequestKey | None,
    context: Context | None,
) -> Choice:
    """Takes the validated arguments of `choose`. `source` is a key, which `is_sticky` requires."""
    if key and (choice := state.requests.find(key)):
        return choice
    if state.lifecycle.arm is not None:
        if source and (number := state.find_decision(source)) != UNTRACKED:
            state.assignments.superseded.add(number)
            if sink:
                sink(Event(now, "supersede", number))
        arm = state.arms.get_index(state.lifecycle.arm)
        return UNTRACKED, _select_available(state, arm, source, among), 1.0, now
    if is_sticky and (assigned := state.find_assignment(source)) and state.is_servable(assigned):
        number, arm, probability, time, _, _ = assigned
        # A substitute's rewards count for the assigned arm. Dropping them would favour the others.
        arm = _select_available(state, arm, source, among)
        if state.repeat_assignment(assigned, now) and sink:
            sink(Event(now, "visit", number, source=source))
        return number, arm, probability, time
    if state.uses_context or state.is_mask_stale or among is not None:
        state.set_request(among, context if state.uses_context else None)
    if with_probability:
        state.runtime.prepare_decision(now)
        probabilities = state.get_policy_probabilities()
    code = state.choose(now, source)
    number, arm, probability = code >> ARM_BITS, code & ARM_MASK, 0.0
    if with_probability:
        probability = state.runtime.apply_floor(arm, probabilities.item(arm))
    _retain_choice(state, choice := (number, arm, probability, now), is_sticky, key)
    if sink:
        overrides_sticky = source and is_sticky != state.settings.sticky
        has_detail = among or key or overrides_sticky or context is not None
        sticky = is_sticky if overrides_sticky else None
        detail = _format_detail(state, among, sticky, key, context) if has_detail else None
        sink(_create_event(state, choice, source, detail))
    return choice


def compute_allocation(state: ExperimentState, among: list[str] | None) -> list[float]:
    """Each arm's probability for a new source. Call `set_query` and `Engine.prepare` first."""
    if state.lifecycle.arm is None:
        return state.compute_probabilities()
    arm, mask = state.arms.get_index(state.lifecycle.arm), state.arms.create_mask(among)
    weights = np.arange(len(mask)) == arm if mask[arm] else mask
    return list(map(float, weights / weights.sum()))


def replay_decision(state: ExperimentState, event: Event, number: int, arm: int, note: int) -> None:
    """Repeat the decision of an event from `serve_request`."""
    detail = parse_decision_detail(event.detail, state.arms.names)
    source, is_sticky = event.source or ANONYMOUS, detail.get("sticky", state.settings.sticky)
    key = RequestKey(*detail["key"]) if "key" in detail else None
    propensity = math.nan if event.propensity is None else float(event.propensity)
    state.set_request(detail.get("among"), detail.get("context") if state.uses_context else None)
    state.runtime.replace_next_choice(arm, propensity, note)
    state.choose(event.time, source, CAPPED_LEVEL if event.outcome == Outcome.CAPPED else 0)
    choice = number, arm, event.probability or 0.0, event.time
    _retain_choice(state, choice, bool(is_sticky and source), key)


def parse_decision_detail(text: str | None, names: list[str]) -> dict[str, Any]:
    """The optional fields of a decision's event, with "among" as a list of names."""
    detail = {} if text is None else json.loads(text)
    if isinstance(detail, list):  # Before schema 4.
        return {"among": list_names("among", detail)}
    if "among" in (fields := dict(detail)):
        fields["among"] = list_names("among", decode_names(fields["among"], names))
    return fields


def _select_available(
    state: ExperimentState, arm: int, source: int, among: list[str] | None
) -> int:
    """`arm` if it is available, or else a substitute that depends on the request alone."""
    if among is None or (mask := state.arms.create_mask(among))[arm]:
        return arm
    available = np.flatnonzero(mask)
    return int(available[source % len(available)])


def _retain_choice(
    state: ExperimentState, choice: Choice, is_sticky: bool, key: RequestKey | None
) -> None:
    if is_sticky:
        state.assignments.add(state.last_decision[LAST_SOURCE], choice)
    if key:
        state.requests.add(key, choice)


def _create_event(state: ExperimentState, choice: Choice, source: int, detail: str | None) -> Event:
    """The event of the latest decision."""
    number, arm, probability, now = choice
    last, propensity = state.last_decision, state.runtime.get_last_propensity()
    outcome = Outcome.CAPPED.value if last[LAST_LEVEL] == CAPPED_LEVEL else None
    receipt = None if math.isnan(propensity) else propensity, last[LAST_NOTE]
    fields = now, "decision", number, arm, source or None, probability, None, outcome
    # A named tuple's own constructor is written in Python, and takes several times as long.
    return tuple.__new__(Event, fields + receipt + (detail,))


def _format_detail(
    state: ExperimentState,
    among: list[str] | None,
    sticky: bool | None,
    key: RequestKey | None,
    context: Context | None,
) -> str:
    mask = None if among is None else encode_mask(state.arms.create_mask(among))
    fields = {"among": mask, "sticky": sticky, "key": key, "context": context}
    present = {name: value for name, value in fields.items() if value is not None}
    return json.dumps(present, separators=(",", ":"))
