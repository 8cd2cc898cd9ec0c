"""An experiment's state as an archive in format 4.

The header is the config and the life cycle. Below "state/", the arrays are:

- policy/: the policy's declared state. settled/: its second copy, if `StreamFeed` needs one.
- decisions/: the entries of the decision ring, oldest first.
- arms/, delay/, exposure/, discounts/, sources/: the statistics of `Aggregator`.
- rewards/, sum_feed/, stream_feed/: the cursors and counters of the reward joiner and its feeds.
- assignments/, requests: the decisions of sticky sources and of idempotency keys.
- scaler/: the scale of each feature, if the policy uses a context. The header lists the features.
- random/: the random stream.

The arrays below "cache/" are optional, and only make the resumption exact.
"""

import math
import secrets
import sys
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from steadyarm.core.checks import check_count
from steadyarm.core.errors import InputError
from steadyarm.core.schema import STATE
from steadyarm.features import FeatureEncoder
from steadyarm.features.contexts import MAX_FEATURES
from steadyarm.jit.state import Arrays, export_state, import_state, pop_array
from steadyarm.live.arm_registry import ArmRegistry
from steadyarm.live.context_store import get_max_word
from steadyarm.live.decisions import ARM, REWARD_VALUE, STATUS, read_field
from steadyarm.live.lifecycle import Lifecycle
from steadyarm.live.settings import Options, Settings
from steadyarm.live.state import ExperimentState
from steadyarm.live.upgrade import import_old_archive
from steadyarm.policies import Policy
from steadyarm.storage.archive import Archive
from steadyarm.storage.migrations import migrate_agent_header

KIND, VERSION = "agent", 4

_DECISIONS, _SOURCES, _UPDATE_KEYS = (
    "state/decisions/",
    "state/sources/",
    "state/rewards/update_keys",
)
_ASSIGNMENTS, _REQUESTS = "state/assignments/", "state/requests"
_SCALER = "scaler/"


def create_state(
    policy: Policy | str,
    arms: Iterable[str],
    floor: float | Mapping[str, float],
    seed: int | None,
    options: Options,
    compiled: bool,
) -> ExperimentState:
    seed = secrets.randbits(63) if seed is None else check_count("seed", seed)
    registry, settings = ArmRegistry.create(arms, floor), Settings.from_options(options)
    return ExperimentState(Policy.resolve(policy), registry, settings, seed, compiled)


def to_config(state: ExperimentState) -> dict[str, Any]:
    """The arguments of the state's constructor, as JSON values."""
    return {
        "policy": state.policy.spec,
        "arms": asdict(state.arms),
        "settings": asdict(state.settings),
        "seed": state.seed,
    }


def from_config(config: dict[str, Any], policy: Policy | None, compiled: bool) -> ExperimentState:
    arms, settings = ArmRegistry(**config["arms"]), Settings(**config["settings"])
    policy, seed = policy or Policy.resolve(config["policy"]), check_count("seed", config["seed"])
    return ExperimentState(policy, arms, settings, seed, compiled)


def to_archive(state: ExperimentState) -> Archive:
    state.check_state_is_in_fields()
    engine = state.runtime.sync()
    arrays = export_state(engine) | engine.sources.export_arrays(_SOURCES)
    arrays |= engine.decisions.export_entries(_DECISIONS)
    arrays[_SOURCES + "revoked_keys"] = state.revoked
    arrays[_UPDATE_KEYS] = np.array(list(state.update_keys.items()), np.int64).reshape(-1, 2)
    header = to_config(state) | {"lifecycle": state.lifecycle}
    if state.uses_context:
        arrays |= export_state(engine.contexts.scaler, _SCALER)
        header["encoder"] = state.encoder.features, state.encoder.array_length
        header["feature_capacity"] = state.feature_capacity
    return Archive(KIND, VERSION, header, arrays | _export_choices(state))


def from_archive(archive: Archive, policy: Policy | None, compiled: bool) -> ExperimentState:
    """Validate and load an archive of any format. Call this inside `convert_load_errors`."""
    state = from_config(migrate_agent_header(archive.header, archive.version), policy, compiled)
    if archive.version < 3:
        import_old_archive(state, archive, compiled)
    elif archive.version == 3:
        _import_arrays(state, _export_choices(state) | dict(archive.arrays))
    else:
        arrays = dict(archive.arrays)
        if state.uses_context:
            _import_features(state, archive.header, arrays)
        _import_arrays(state, arrays)
        state.set_lifecycle(Lifecycle.create(state.arms, *archive.header["lifecycle"]))
    return state


def _export_choices(state: ExperimentState) -> Arrays:
    assignments = state.assignments.export_arrays(_ASSIGNMENTS, state.engine.sources.count)
    return assignments | state.requests.export_arrays(_REQUESTS)


def _import_features(state: ExperimentState, header: dict[str, Any], arrays: Arrays) -> None:
    encoder, capacity = FeatureEncoder(*header["encoder"]), header["feature_capacity"]
    check_count("feature_capacity", capacity, at_least=len(encoder), at_most=MAX_FEATURES + 1)
    state.set_features(encoder, capacity)
    keys = [key for key in arrays if key.startswith(STATE + _SCALER)]
    import_state(state.engine.contexts.scaler, {key: arrays.pop(key) for key in keys}, _SCALER)
    width = np.shape(arrays[_DECISIONS + "contexts"])[-1]
    check_count("The number of words in a context", width, at_most=capacity - 1)
    state.engine.decisions.widen_table("contexts", width)


def _import_arrays(state: ExperimentState, arrays: Arrays) -> None:
    engine, arm_count = state.engine, len(state.arms.names)
    ring, words = engine.decisions, arrays.get(_DECISIONS + "words", np.zeros(0, np.uint32))
    limits: dict[str, tuple[float, float]] = {
        "rewards": (0, 1),
        "contexts": (0, get_max_word(state.feature_capacity)),
        "sources": (-1, len(arrays.get(_SOURCES + "keys", ())) - 1),
        "times": (-sys.float_info.max, sys.float_info.max),
    }
    if notes := engine.current.policy.note_range:
        # A floor's decision has the note 0.
        limits["notes"] = min(*notes, 0), max(*notes, 0)
    if _DECISIONS + "rewards" in arrays or np.any(read_field(words, STATUS) == REWARD_VALUE):
        ring.add_column("rewards")
    if _DECISIONS + "restricted" in arrays:
        ring.add_column("restricted")
    limit = state.settings.max_pending + state.settings.history
    ring.import_entries(arrays, _DECISIONS, limit, limits)
    if np.any(read_field(words, ARM) >= arm_count):
        raise InputError(f'"{_DECISIONS}words" must hold arms below {arm_count}.')
    engine.sources.import_arrays(arrays, _SOURCES, ring.end, arm_count)
    revoked = pop_array(arrays, _SOURCES + "revoked_keys", np.int64, (None,), (1, math.inf))
    state.revoked = np.unique(revoked)
    state.update_keys = dict(pop_array(arrays, _UPDATE_KEYS, np.int64, (None, 2)).tolist())
    state.assignments.import_arrays(arrays, _ASSIGNMENTS, ring.end, arm_count)
    state.requests.import_arrays(arrays, _REQUESTS, ring.end, arm_count)
    import_state(engine, arrays)
    if ring.end - engine.joiner.closed_until > state.settings.max_pending:
        raise InputError("There must be at most max_pending decisions within their window.")
    if sum(engine.joiner.decision_counts.tolist()) != ring.end:
        raise InputError(f'"state/arms/decision_counts" must sum to {ring.end}.')
    if not engine.available.any():
        raise InputError('"cache/arms/available" must flag at least one arm.')
    state.bind(engine)
