"""An experiment's log as a table with a row for each decision."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import compress
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from steadyarm.core.compiled import Words
from steadyarm.core.errors import InputError
from steadyarm.core.formula_guard import escape_formulas
from steadyarm.live.decisions import (
    CENSORED,
    IS_RELEASED,
    LEVEL,
    REWARD_LOW,
    STATUS,
    SUSPICIOUS_LEVEL,
    get_weight,
    read_field,
)
from steadyarm.live.ids import SignedIds
from steadyarm.live.results import Outcome
from steadyarm.live.serving import parse_decision_detail
from steadyarm.live.settings import Settings
from steadyarm.live.sources import format_fingerprint
from steadyarm.live.state import ExperimentState
from steadyarm.live.stored.context_columns import ContextColumns
from steadyarm.live.stored.event_groups import COLUMNS, EventGroups, group_events
from steadyarm.storage.atomic import write_atomically
from steadyarm.storage.database import Database
from steadyarm.storage.errors import StorageError
from steadyarm.storage.logs import Log, read_status

# The rows that are joined at once. There are fewer if their lists of arms would exceed the size.
MAX_GROUP_SIZE = 100_000
_MAX_GROUP_BYTES = 2**26
_KIND, _DECISION, _REWARD, _OUTCOME = map(pl.col, ("kind", "decision", "reward", "outcome"))


class ExportContext(NamedTuple):
    """The state at the time of the export that the log alone does not give."""

    names: list[str]
    initial_names: list[str]
    settings: Settings
    revoked: list[int]
    #: Decisions before this one that have no reward are imputed.
    released_until: int
    #: The words of the decisions in the ring, which are the last of `decision_count`.
    words: Words
    decision_count: int
    #: Whether rewards are those to date, because a sticky source's is never complete.
    is_open_ended: bool

    @classmethod
    def from_state(cls, state: ExperimentState, initial_names: list[str]) -> Self:
        engine = state.runtime.sync()
        is_open_ended = engine.aggregator.is_open_ended
        return cls(
            list(state.arms.names),
            initial_names,
            state.settings,
            state.revoked.tolist(),
            engine.decisions.end if is_open_ended else engine.joiner.released_until,
            engine.decisions.export_entries("")["words"],
            engine.decisions.end,
            is_open_ended,
        )

    def describe_decisions(self, numbers: range) -> pl.LazyFrame:
        """For those in the ring: the number, the weight, and a status that the log lacks."""
        offset = self.decision_count - len(self.words)
        start, stop = (max(number - offset, 0) for number in (numbers.start, numbers.stop))
        words = self.words[start:stop].astype(np.int64)
        fields = {"level": LEVEL, "status": STATUS, "is_released": IS_RELEASED}
        table = pl.LazyFrame({name: read_field(words, field) for name, field in fields.items()})
        level, status, is_released = map(pl.col, fields)
        is_held = (status >= REWARD_LOW) & (is_released == 0) & (not self.is_open_ended)
        label = (
            pl.when(level == SUSPICIOUS_LEVEL).then(pl.lit("suspicious"))
            .when(status == CENSORED).then(pl.lit("censored"))
            .when(is_held).then(pl.lit("held"))
        )  # fmt: skip
        return table.select(
            decision=pl.int_range(pl.len(), dtype=pl.Int64) + (offset + start),
            exception=label,
            weight=level.replace_strict(range(16), list(map(get_weight, range(16)))),
        )


def export_decisions(
    database: Database,
    log: Log,
    generation: int,
    end: int,
    context: ExportContext,
    path: str | os.PathLike[str],
) -> int:
    """Export the events up to position `end`, and return how many decisions were compacted."""
    suffix = Path(path).suffix.lower()
    if suffix not in (".parquet", ".csv"):
        raise InputError(f"{path} must end in .parquet or .csv.")
    size = min(MAX_GROUP_SIZE, 1 + _MAX_GROUP_BYTES // len(_format_names(context.names)))
    with write_atomically(path) as temporary:
        with database.read() as connection:
            if (status := read_status(connection, log)).generation != generation:
                raise StorageError("A source was erased during the export. Export again.")
            groups = group_events(connection, log.id, end, size, temporary.parent)
        columns = ContextColumns(file for files in groups.files.values() for file in files)
        tables = _join_groups(groups, context, SignedIds(log.secret).create_id)
        tables = (columns.expand_details(table, suffix == ".csv") for table in tables)
        missing_count = context.decision_count - groups.decision_count
        omitted_count = missing_count if status.compacted_position else 0
        if suffix == ".parquet":
            _write_parquet(tables, temporary, omitted_count)
        else:
            _write_csv(tables, temporary, context.names)
    return omitted_count


def _write_parquet(tables: Iterator[pl.DataFrame], path: Path, omitted_count: int) -> None:
    with pq.ParquetWriter(path, next(tables).to_arrow().schema, compression="zstd") as writer:
        writer.add_key_value_metadata({"omitted_decisions": str(omitted_count)})
        for table in tables:
            writer.write_table(table.to_arrow())


def _write_csv(tables: Iterator[pl.DataFrame], path: Path, names: list[str]) -> None:
    arm = pl.col("arm").replace({name: escape_formulas(name) for name in names})
    # JSON has its own escape, and has already escaped tabs and line breaks.
    available_arms = pl.col("available_arms").str.replace_all(";", r"\u003b", literal=True)
    with path.open("wb") as file:
        next(tables).write_csv(file)
        for table in tables:
            table.with_columns(arm, available_arms).write_csv(file, include_header=False)


def _join_groups(
    groups: EventGroups, context: ExportContext, create_id: Callable[[int, float], str]
) -> Iterator[pl.DataFrame]:
    """Yield an empty table, which gives the schema, and then the rows of each group."""
    active_arms = _list_active_arms(groups.arm_changes, context)
    for numbers, files in {range(0): [], **groups.files}.items():
        log = pl.scan_ipc(files, glob=False) if files else COLUMNS.to_frame().lazy()
        yield _join_decisions(log, numbers, active_arms, context, create_id).collect()


def _join_decisions(
    log: pl.LazyFrame,
    numbers: range,
    active_arms: pl.LazyFrame,
    context: ExportContext,
    create_id: Callable[[int, float], str],
) -> pl.LazyFrame:
    decisions = log.filter(_KIND == "decision").drop("reward")
    for table in (_summarize_results(log), context.describe_decisions(numbers)):
        decisions = decisions.join(table, on="decision", how="left", maintain_order="left")
    decisions = decisions.join_asof(active_arms, on="position", check_sortedness=False)
    is_restricted = pl.col("detail").str.contains(r'^(\[|\{"among")')
    decisions = decisions.with_columns(restriction=pl.when(is_restricted).then("detail"))
    status = _compute_status(context)
    reward = pl.when(status == Outcome.COUNTED.value).then(_REWARD)
    if context.settings.silence != "ignore":
        reward = reward.when(status == "silent").then(context.settings.imputed_reward)  # type: ignore[assignment]
    low, is_rescaled = context.settings.reward_range[0], context.settings.reward_range != (0, 1)
    is_excluded = status.is_in(["revoked", "capped", "cancelled", "rejected"])
    intersect_arms = lru_cache(partial(_intersect_arms, context.names))
    return decisions.select(
        _map_rows(create_id, "decision", "time").alias("id"),
        _to_datetime("time"),
        pl.col("arm").replace_strict(dict(enumerate(context.names)), return_dtype=pl.String),
        "probability",
        ((reward - low) / context.settings.span).clip(0.0, 1.0).alias("reward"),
        *([reward.alias("raw_reward")] if is_rescaled else []),
        status.alias("status"),
        _map_rows(format_fingerprint, "source").alias("fingerprint"),
        _REWARD.alias("recorded_reward"),
        # Under its usual name, a reader would take the time until a return for a reward's delay.
        _to_datetime("reward_time").alias(
            "last_rewarded" if context.is_open_ended else "reward_time"
        ),
        pl.when(is_excluded).then(0.0).otherwise(pl.col("weight").fill_null(1.0)).alias("weight"),
        pl.coalesce(_map_rows(intersect_arms, "active", "restriction"), "active").alias(
            "available_arms"
        ),
        "detail",
    )


def _summarize_results(log: pl.LazyFrame) -> pl.LazyFrame:
    """For each decision: its final reward with the arrival time, and what decided its status."""
    is_counted = Outcome.COUNTED.value == _OUTCOME
    is_reward = _KIND.is_in(["reward", "update"]) & (Outcome.DUPLICATE.value != _OUTCOME)
    result = (
        pl.when(_KIND == "reject").then(pl.lit("rejected"))
        .when(is_counted | (Outcome.CANCELLED.value == _OUTCOME)).then(_OUTCOME)
    )  # fmt: skip
    # An update that came too late does not replace a counted reward.
    rewards = log.filter(is_reward).sort(is_counted, "position").group_by(_DECISION).last()
    results = log.select(_DECISION, result=result).drop_nulls().group_by(_DECISION).last()
    return rewards.select(_DECISION, _REWARD, reward_time="time").join(
        results, on="decision", how="full", coalesce=True
    )


def _list_active_arms(changes: pl.DataFrame, context: ExportContext) -> pl.LazyFrame:
    """The names of the active arms as JSON, from each position at which they changed."""
    active = dict.fromkeys(context.names, False) | dict.fromkeys(context.initial_names, True)
    rows = [(0, _format_names(compress(active, active.values())))]
    for position, arm, detail in changes.select("position", "arm", "detail").iter_rows():
        active[context.names[arm] if detail is None else json.loads(detail)[0]] = detail is not None
        rows.append((position, _format_names(compress(active, active.values()))))
    return pl.LazyFrame(rows, {"position": pl.Int64, "active": pl.String}, orient="row")


def _intersect_arms(names: list[str], active: str, detail: str) -> str:
    among = set(parse_decision_detail(detail, names)["among"])
    return _format_names(name for name in json.loads(active) if name in among)


def _map_rows(function: Callable[..., str], *names: str) -> pl.Expr:
    """Null where the last column is. `map_elements` takes longer than these functions do."""

    def map_columns(columns: Sequence[pl.Series]) -> pl.Series:
        table = pl.DataFrame(columns).with_row_index().drop_nulls(names[-1])
        rows = map(function, *(table[name].to_list() for name in names), strict=True)
        texts = pl.Series(list(rows), dtype=pl.String)
        return pl.Series(dtype=pl.String).clear(len(columns[0])).scatter(table["index"], texts)

    return pl.map_batches(list(names), map_columns, pl.String)


def _format_names(names: Iterable[str]) -> str:
    return json.dumps(list(names), ensure_ascii=False)


def _to_datetime(name: str) -> pl.Expr:
    return (pl.col(name) * 1e6).cast(pl.Int64).cast(pl.Datetime("us", "UTC"))


def _compute_status(context: ExportContext) -> pl.Expr:
    """A held reward is omitted like the pending decisions before it, to keep the rates unbiased."""
    return pl.coalesce(
        pl.when(pl.col("source").is_in(context.revoked)).then(pl.lit(Outcome.REVOKED.value)),
        _OUTCOME,
        pl.when(pl.col("result") != Outcome.COUNTED.value).then("result"),
        "exception",
        "result",
        pl.when(_DECISION.lt(context.released_until))
        .then(pl.lit("silent"))
        .otherwise(pl.lit("pending")),
    )
