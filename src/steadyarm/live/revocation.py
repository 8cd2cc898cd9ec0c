"""Undoes the decisions of sources, and erases their keys."""

from collections.abc import Iterable

import numpy as np

from steadyarm.core.compiled import Flags, Ints
from steadyarm.core.errors import InputError
from steadyarm.jit.state import get_fields, set_fields
from steadyarm.live.decisions import REWARD_LOW
from steadyarm.live.policy_handle import supports_replay
from steadyarm.live.results import COUNTED, REVOKED, Revocation
from steadyarm.live.state import ExperimentState
from steadyarm.policies import PolicyMaker


def revoke_sources(
    state: ExperimentState, now: float, keys: Iterable[int], partly: bool
) -> Revocation:
    """Undo the sources' decisions in one pass."""
    given = np.sort(np.fromiter(set(keys), np.int64))
    indices, evicted = _find_sources(state, given)
    is_new, is_known = ~np.isin(given, state.revoked, assume_unique=True), indices >= 0
    engine, indices = state.runtime.sync(), indices[is_new & is_known]
    may_be_evicted = evicted[is_new].any()
    if not partly and (len(indices) or may_be_evicted):
        _check_exact_revocation(state, engine.sources.first_decisions[indices], may_be_evicted)
    if len(indices):
        state.check_state_is_in_fields()
    state.revoked = np.sort(np.append(state.revoked, given[is_new]), kind="stable")
    if not len(indices):
        state.bind(engine)
    result = Revocation(_undo_decisions(state, now, indices) if len(indices) else 0)
    result.source_count, result.matched_count = len(given), int(is_known.sum())
    return result


def erase_sources(state: ExperimentState, now: float, pseudonyms: dict[int, int]) -> Revocation:
    """Revoke the sources with these keys, and replace each key by its pseudonym."""
    keys, new_keys = (np.fromiter(each, np.int64) for each in (pseudonyms, pseudonyms.values()))
    indices = _find_sources(state, keys)[0]
    is_known = indices >= 0
    is_matched = is_known | np.isin(keys, state.revoked, assume_unique=True)
    result = revoke_sources(state, now, pseudonyms, partly=True)
    result.matched_count = int(is_matched.sum())
    others = np.setdiff1d(state.revoked, keys, assume_unique=True)
    state.revoked = np.sort(np.append(others, new_keys), kind="stable")
    table, ring = state.runtime.sync().sources, state.engine.decisions
    if is_known.any():
        table.keys[indices[is_known]] = new_keys[is_known]
        table.resize(len(table.keys))
        state.requests.remove(numbers := _list_decisions(state, indices[is_known]))
        if state.uses_context:
            ring.contexts[list(map(ring.get_slot, numbers))] = 0
    state.bind(state.engine)
    return result


def _find_sources(state: ExperimentState, keys: Ints) -> tuple[Ints, Flags]:
    """Each key's index in the source table or −1, and whether it may have been evicted."""
    indices, evicted = np.zeros(len(keys), np.int64), np.zeros(len(keys), np.bool_)
    state.runtime.find_sources(keys, indices, evicted)
    return indices, evicted


def _undo_decisions(state: ExperimentState, now: float, indices: Ints) -> int:
    """Return how many rewards no longer count."""
    engine = state.engine
    reward_counts = engine.aggregator.status_counts[:, REWARD_LOW:]
    before = int(reward_counts.sum())
    state.runtime.revoke_sources(indices)
    undone_count = before - int(reward_counts.sum())
    engine.joiner.outcome_counts[[COUNTED, REVOKED]] += (-undone_count, undone_count)
    round_count = getattr(state.runtime.sync().current.policy, "rounds", 0)
    _reload_policy(state, now, round_count - int(engine.sources.decision_counts[indices].sum()))
    return undone_count


def _list_decisions(state: ExperimentState, sources: Ints) -> set[int]:
    """The numbers of these sources' decisions in the ring."""
    ring, first_decisions = state.engine.decisions, state.engine.sources.first_decisions
    slots = np.flatnonzero(np.isin(ring.sources, sources))
    numbers = ring.start + (slots - ring.start) % ring.capacity
    is_own = (numbers < ring.end) & (numbers >= first_decisions[ring.sources[slots]])
    return set(numbers[is_own].tolist())


def _check_exact_revocation(
    state: ExperimentState, first_decisions: Ints, may_be_evicted: object
) -> None:
    remedy = "Pass partly=True to undo what is possible and block the sources."
    if not supports_replay(state.policy):
        raise InputError(
            f"{state.policy.name} cannot revoke a source exactly, unlike thompson. {remedy}"
        )
    if may_be_evicted:
        raise InputError(
            f"A source may have been evicted by max_sources={state.settings.max_sources:,}, "
            f"so its earlier decisions cannot be found. {remedy}"
        )
    start = state.engine.decisions.start
    if (first_decisions < max(start, state.engine.joiner.stream_feed.settled_until)).any():
        raise InputError(
            f"A source first appeared more than {state.settings.history:,} decisions ago, "
            f"which is the limit set by history. {remedy}"
        )


def _reload_policy(state: ExperimentState, now: float, round_count: int) -> None:
    engine = state.runtime.sync()
    set_fields(engine.current, get_fields(engine.settled))
    if isinstance(policy := engine.current.policy, PolicyMaker) and supports_replay(policy):
        policy.rounds = max(round_count, 0)
    state.bind(engine)
    try:
        state.runtime.reload_policy(now)
    except KeyboardInterrupt:
        # A partial replay would lose the remaining updates, so finish before propagating.
        _reload_policy(state, now, round_count)
        raise
