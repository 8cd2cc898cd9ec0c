"""Builds the current state from an archive of format 1 or 2, by adding its decisions again."""

import math
from typing import Any

import numpy as np

from steadyarm.core.compiled import Compiled, Flags, Ints
from steadyarm.core.errors import InputError
from steadyarm.inference import sums as column
from steadyarm.jit import create_runtime
from steadyarm.jit.state import Arrays, export_state, import_state, pop_array
from steadyarm.live import decisions as field
from steadyarm.live.engine import Engine
from steadyarm.live.joiner import RewardJoiner
from steadyarm.live.policy_handle import SteadyAdapter
from steadyarm.live.results import DUPLICATE, OUTCOMES
from steadyarm.live.state import ExperimentState
from steadyarm.storage.archive import Archive
from steadyarm.storage.migrations import migrate_agent_arrays
from steadyarm.storage.old_decisions import OldDecisions, OldState, merge_decisions


class Importer(Compiled):
    joiner: RewardJoiner

    def __init__(self, joiner: RewardJoiner) -> None:
        self.joiner = joiner

    def add_decisions(self, entered_until: int, evicted_keys: Ints) -> None:
        ring, aggregator = self.joiner.decisions, self.joiner.aggregator
        for key in evicted_keys:
            aggregator.defence.table.mark_evicted(int(key))
        for number in range(ring.start, ring.end):
            slot = ring.get_slot(number)
            aggregator.discounts.advance(number + 1, 1.0, self.joiner.used_arm_count)
            period, arm = aggregator.sums.get_period(number), ring.get_field(slot, field.ARM)
            aggregator.sums.periods[period, arm, column.PERIOD_DECISIONS] += 1.0
            if number < entered_until:
                # Marked as released, it is entered into its cohort only, and added below.
                word = ring.get_word(slot)
                ring.set_field(slot, field.IS_RELEASED, 1)
                aggregator.enter_until(number + 1)
                aggregator.delay.cohorts.drop_complete(self.joiner.closed_until, number + 1)
                ring.words[slot] = word
            aggregator.apply(number, slot, 1)


def import_old_archive(state: ExperimentState, archive: Archive, compiled: bool) -> None:
    """`state` is new, and has the archive's config."""
    engine, arm_count = state.engine, len(state.arms.names)
    arrays = dict(archive.arrays)
    if archive.version == 1:
        initial = export_state(engine.current) | export_state(engine.current, "settled/")
        arrays = migrate_agent_arrays(arrays, initial | export_state(engine.random, "random/"))

    def pop(key: str, *shape: int, limits: tuple[float, float] = (0, 2**62)) -> Any:
        return pop_array(arrays, f"state/{key}", np.int64, shape, limits)

    notes = engine.current.policy.note_range
    note_limits = (min(*notes, 0), max(*notes, 0)) if notes else None
    old = merge_decisions(arrays, arm_count, note_limits, engine.aggregator.imputes)
    joiner, end = engine.joiner, old.start + len(old.columns["arms"])
    joiner.closed_until = int(pop("rewards/closed_until", limits=(old.timed_start, end)))
    joiner.released_until = int(pop("rewards/applied_until", limits=(joiner.closed_until, end)))
    if end - joiner.closed_until > state.settings.max_pending:
        raise InputError("There must be at most max_pending decisions within their window.")
    joiner.decision_counts[:] = pop("arms/decision_counts", arm_count)
    if sum(joiner.decision_counts.tolist()) != end:
        raise InputError(f'"state/arms/decision_counts" must sum to {end}.')
    joiner.used_arm_count = int(np.count_nonzero(joiner.decision_counts))
    joiner.outcome_counts[:] = pop("rewards/outcome_counts", len(OUTCOMES))
    joiner.received_count = min(int(np.delete(joiner.outcome_counts, DUPLICATE).sum()), end)
    joiner.sum_feed.success_count = int(pop("rewards/success_count", limits=(0, end)))
    # The evictions were not counted by arm.
    shares = joiner.decision_counts.cumsum() / max(end, 1)
    evicted_count = int(pop("rewards/evicted_count", limits=(0, end)))
    joiner.evicted_counts[:] = np.diff((evicted_count * shares).round(), prepend=0)

    _import_policies(engine, arrays, old)
    state.revoked, evicted_keys, sources = _import_sources(engine, arrays, old, end)
    # Delays were not recorded. Earlier successes count as immediate, which inflates no estimate.
    if joiner.sum_feed.success_count:
        engine.aggregator.delay.add_delay(0.0, 1)
    _import_decisions(engine, old, sources)

    entered_until = joiner.released_until
    if len(rewarded := np.flatnonzero(old.columns["has_reward"])):
        joiner.last_reward_time = float(old.columns["times"][rewarded[-1]])
        if engine.aggregator.is_censored:
            entered_until = max(entered_until, old.start + int(rewarded[-1]) + 1)
    runtime = create_runtime(Importer(joiner), compiled, checked=True)
    runtime.get_method("add_decisions")(entered_until, evicted_keys)
    runtime.sync()
    counts, reward_counts = (
        pop("arms/update_counts", arm_count),
        pop("arms/reward_counts", arm_count),
    )
    totals = pop_array(arrays, "state/arms/reward_sums", np.float64, (arm_count,), (-1, math.inf))
    _add_older_decisions(engine, old, (counts, reward_counts, totals))
    joiner.sum_feed.progress = 1.0
    state.bind(engine)


def _import_policies(engine: Engine, arrays: Arrays, old: OldDecisions) -> None:
    """Without a log, the settled copy was unused."""
    stream_feed, has_log = engine.joiner.stream_feed, old.update_start is not None
    parts = [(engine.random, "random/", ""), (engine.current.policy, "policy/", "")]
    if stream_feed.can_replay:
        parts.append((engine.settled.policy, "policy/", "settled/" if has_log else ""))
        stream_feed.settled_until = old.settled_until
    for component, prefix, outer in parts:
        selected = {
            key.replace(outer, "", 1): value
            for key, value in arrays.items()
            if key.partition("/")[2].startswith(outer + prefix) and "/estimator/alarm/" not in key
        }
        import_state(component, selected, prefix)


def _import_sources(
    engine: Engine, arrays: Arrays, old: OldDecisions, end: int
) -> tuple[Ints, Ints, Ints]:
    """The revoked keys, the evicted keys, and each decision's index in the source table."""

    def pop(key: str, minimum: int, length: int | None = None) -> Any:
        return pop_array(arrays, f"state/sources/{key}", np.int64, (length,), (minimum, 2**63))

    keys, revoked, table = pop("keys", 1), pop("revoked_keys", 1), engine.sources
    if not len(np.unique(keys)) == len(keys) <= table.limit:
        raise InputError(f'"state/sources/keys" must be unique, and at most {table.limit}.')
    indices = {key: index for index, key in enumerate(keys.tolist())}
    sources = np.array([indices.get(key, -1) for key in old.columns["sources"].tolist()], np.int64)
    evicted = np.unique(old.columns["sources"][(sources < 0) & (old.columns["sources"] > 0)])
    table.resize(table.limit if len(evicted) else len(keys) + 1)
    table.count = count = len(keys)
    table.keys[:count], table.decision_counts[:count] = keys, pop("decision_counts", 1, count)
    table.levels[:count] = np.isin(keys, revoked) * field.REVOKED_LEVEL
    # The keys were in the order of their last decisions.
    table.last_decisions[:count] = np.maximum(np.arange(end - count, end), 0)
    is_logged = pop("first_updates", 0, count) >= (old.update_start or 0)
    table.first_decisions[:count] = np.where(is_logged, end, 0)
    np.minimum.at(
        table.first_decisions, sources[sources >= 0], old.start + np.flatnonzero(sources >= 0)
    )
    table.resize(len(table.keys))
    return np.unique(revoked), evicted, sources


def _import_decisions(engine: Engine, old: OldDecisions, sources: Ints) -> None:
    ring, aggregator, columns = engine.decisions, engine.aggregator, old.columns

    def is_in(*states: OldState) -> Flags:
        return np.isin(columns["states"], states)

    rewards, is_rewarded = columns["rewards"], is_in(OldState.APPLIED, OldState.HELD)
    numbers = old.start + np.arange(len(rewards))
    conditions = {
        field.REWARD_LOW: is_rewarded & (rewards == 0),
        field.REWARD_HIGH: is_rewarded & (rewards == 1),
        field.REWARD_VALUE: is_rewarded,
        field.WITHDRAWN: is_in(OldState.CANCELLED),
        field.EXPIRED: numbers < engine.joiner.closed_until,
    }
    values = {
        field.STATUS: np.select(list(conditions.values()), list(conditions), field.OPEN),
        field.LEVEL: is_in(OldState.CAPPED) * field.CAPPED_LEVEL
        + is_in(OldState.REVOKED) * field.REVOKED_LEVEL,
        field.HAS_RECEIVED: columns["has_reward"],
        field.IS_RELEASED: is_in(OldState.APPLIED) | (numbers < engine.joiner.released_until),
    }
    words = columns["arms"] + sum(value.astype(np.int64) << key[0] for key, value in values.items())
    if (values[field.STATUS] == field.REWARD_VALUE).any():
        ring.add_column("rewards")
    entries = columns | {
        "start": np.array(old.start),
        "words": words.astype(np.uint32),
        "sources": sources.astype(np.int32),
        "propensities": columns["propensities"].astype(np.float32),
        "exact_propensities": columns["propensities"],
    }
    ring.import_entries(entries, "", len(words), {})
    aggregator.entered_until = aggregator.summed_until = old.start
    aggregator.discounts.skip_decisions(old.start)


def _add_older_decisions(engine: Engine, old: OldDecisions, counters: tuple[Any, ...]) -> None:
    """Add what the per-arm counters hold beyond the decisions, evenly over the earlier periods."""
    aggregator, sums, columns = engine.aggregator, engine.aggregator.sums, old.columns
    is_rewarded = columns["states"] == OldState.APPLIED
    is_imputed = np.isin(columns["states"], (OldState.EXPIRED, OldState.PROVISIONAL))
    is_imputed &= aggregator.imputes
    rewards = is_rewarded * columns["rewards"] + is_imputed * aggregator.imputed_reward
    terms = is_rewarded | is_imputed, is_rewarded, rewards
    counts, reward_counts, totals = (
        np.maximum(counter - np.bincount(columns["arms"], term, len(counter)), 0.0)
        for counter, term in zip(counters, terms, strict=True)
    )
    excess = np.minimum(totals, counts) - aggregator.imputed_reward * counts
    aggregator.status_counts[:, field.REWARD_VALUE] += reward_counts.astype(np.int64)
    aggregator.status_counts[:, field.EXPIRED] += np.maximum(counts - reward_counts, 0).astype(
        np.int64
    )
    aggregator.delay.successes[0] += np.abs(excess)
    periods = sums.periods[: sums.get_period(max(old.start - 1, 0)) + 1]
    periods[..., column.PERIOD_COUNT] += counts / len(periods)
    periods[..., column.PERIOD_TOTAL] += excess / len(periods)
    sums.values[:, [column.COUNT, column.SQUARES]] += counts[:, None]
    sums.values[:, column.TOTAL] += excess
    if isinstance(engine.current, SteadyAdapter):
        # The policy's own sums are the only record of how the older decisions were discounted.
        estimator, values = engine.current.policy.estimator, sums.values
        factor = aggregator.discounts.get_factor(aggregator.summed_until)
        own = {
            column.DISCOUNTED_COUNT: estimator.counts,
            column.INVERSE_COUNT: estimator.weights,
            column.INVERSE_SQUARES: factor * estimator.squared_weights,
            column.DISCOUNTED_TOTAL: estimator.totals
            - aggregator.imputed_reward * estimator.counts,
            column.INVERSE_TOTAL: estimator.weighted_totals
            - aggregator.imputed_reward * estimator.weights,
        }
        for index, value in own.items():
            values[:, index] = np.where(counts > 0, factor * value, values[:, index])
