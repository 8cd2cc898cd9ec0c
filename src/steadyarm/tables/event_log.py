"""The event log: a table in which a row is one trial, such as an impression or a rating."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, cast

import polars as pl

from steadyarm.core.errors import InputError
from steadyarm.tables import vocabulary
from steadyarm.tables.cells import look_up_cells
from steadyarm.tables.context import CONTEXT_PREFIX, find_context, get_typed_columns
from steadyarm.tables.fields import find_fields, hash_sources
from steadyarm.tables.layout import EACH_ROW, ColumnRequest, Layout
from steadyarm.tables.messages import quote_text
from steadyarm.tables.options import Options
from steadyarm.tables.partitions import check_log_labels, find_label_columns
from steadyarm.tables.sources import Source, open_table
from steadyarm.tables.table import ROW, InvalidCellError, Table
from steadyarm.tables.trials import count_trials

# The search for several experiments reads a sample of about this many rows.
_SAMPLE_ROWS = 2**17


class NotEventLogError(InputError):
    """A table whose rows aggregate many trials. `read_arms` may still read it."""


@dataclass
class EventLog:
    """A lazy log of trials, as returned by `read_event_log`.

    Attributes:
        table, layout: the underlying table and its columns.
        stated_range: the range of the logged values, if the user gave one.
        fields: the expression for optional columns of `scan`. `get_fields` adds the context's.
        columns: the table's column for each column of `scan` but `row`.
        period: an expression that further divides the `counts`.
    """

    table: Table
    layout: Layout
    stated_range: tuple[float, float] | None
    fields: dict[str, pl.Expr] = field(default_factory=dict)
    columns: dict[str, str] = field(default_factory=dict)
    period: pl.Expr | None = None

    @cached_property
    def counts(self) -> pl.DataFrame:
        """The distinct pairs of `arm` and `reward`, with their `repeats` and their first `row`."""
        return count_trials(self.table, self.layout, self.stated_range, self.period)

    @cached_property
    def arms(self) -> list[str]:
        return self.counts["arm"].unique(maintain_order=True).to_list()

    @property
    def reward_range(self) -> tuple[float, float]:
        """The stated range of `reward`, or else 0 to 1, which only `check_rewards` enforces."""
        low, high = self.stated_range or (0.0, 1.0)
        return (0.0, high - low) if self.layout.is_cost else (low, high)

    @property
    def context_columns(self) -> list[str]:
        return [name for name in self.columns if name.startswith(CONTEXT_PREFIX)]

    @property
    def notes(self) -> list[str]:
        return self.table.notes

    def get_fields(self, names: Iterable[str]) -> dict[str, pl.Expr]:
        """The expressions for those `names` that the log has. Typing a context may take a pass."""
        names = [name for name in names if name in self.columns and name not in ("arm", "reward")]
        untyped = {name: self.columns[name] for name in names if name not in self.fields}
        typed = get_typed_columns(self.table, untyped.values())
        self.fields |= {name: typed[column] for name, column in untyped.items()}
        return {name: self.fields[name] for name in names}

    def scan(self) -> pl.LazyFrame:
        """A row per trial in the table's order, with `row`, `arm`, `reward` and all fields.

        An invalid cell of a field raises an `InputError` when that field is collected.
        """
        trials = self._select_trials(self.table, self.counts["arm"], self.get_fields(self.columns))
        return trials.cast({"reward": pl.Float64})

    def load(self, fields: Mapping[str, pl.Expr]) -> pl.DataFrame:
        """The rows of `scan` with these `fields`, and with each `arm` as its index in `arms`.

        Integer rewards keep their type. If `counts` is not known yet, the same pass computes it.
        """
        table = self.table
        fields = {**fields} if self.period is None else {**fields, "period": self.period}
        if "counts" not in vars(self):
            # An invalid cell may be in a row that is no trial, which only `counts` can tell.
            with suppress(InvalidCellError):
                table = table.load_columns(self._encode_columns(), fields)
                period = None if self.period is None else pl.col("period")
                self.counts = count_trials(table, self.layout, self.stated_range, period)
                fields = {name: pl.col(name) for name in fields}
        arms = self.counts["arm"].cast(pl.Enum(self.arms)).to_physical()
        return table.collect(self._select_trials(table, arms, fields))

    def check_partitions(self, leader: str | None = None) -> None:
        """Raise if the log holds several experiments. `leader` is the best arm after pooling."""
        table, layout, (low, high) = self.table, self.layout, self.reward_range
        if "propensity" in self.columns or not (leader or vocabulary.VARIANTS.matches(layout.arm)):
            return
        if columns := find_label_columns(table, layout.arm, layout.columns):
            user = hash_sources(table, layout.source)
            stride = int(self.counts["repeats"].sum()) // _SAMPLE_ROWS + 1
            sample = replace(table, cells=table.cells.filter(user % stride == 0))
            labels = {str(index): table.get_text(name) for index, name in enumerate(columns)}
            trials = self._select_trials(sample, self.counts["arm"], {"user": user, **labels})
            rewards = ((pl.col("reward") - low) / (high - low)).fill_null(0)
            rows = table.collect(trials.with_columns(rewards=rewards))
            for key, column in zip(labels, columns, strict=True):
                check_log_labels(table, rows.rename({key: "label"}), layout.arm, column, leader)

    def _encode_columns(self) -> dict[str, pl.Expr]:
        """Compact forms of the arms and the rewards. Small integers parse faster than they hash."""
        table, arm, rewards = self.table, self.layout.arm, self.layout.rewards
        cells = {arm: table.get_cell(arm), rewards: table.get_cell(rewards)}
        for name in (name for name in cells if table.types[name] == pl.String):
            parse = partial(pl.Series.cast, dtype=pl.Int8, strict=False)
            if name == rewards and parse(table.sample[name]).count() == table.sample[name].count():
                cells[name] = table.convert_column(name, parse, pl.Int8(), "is not an integer.")
            else:
                cells[name] = cells[name].cast(pl.Categorical(pl.Categories.random()))
        return cells

    def _select_trials(
        self, table: Table, arms: pl.Series, fields: Mapping[str, pl.Expr]
    ) -> pl.LazyFrame:
        """`table` has the log's cells, and `arms` the value for each row of `counts`."""
        counts, name = self.counts, table.get_column(self.layout.arm)
        cell, cells = table.get_cell(self.layout.rewards), counts["reward_cell"]
        is_number = cells.dtype.is_numeric() and not self.layout.is_cost
        if cells.dtype == pl.Struct:
            cell, cells = cell.hash(), cells.hash()
        elif cells.dtype.is_numeric():
            cell = cell.cast(cells.dtype, strict=False)
        reward = cell if cells.dtype.is_integer() else cell.cast(pl.Float64)
        if not is_number:
            reward = look_up_cells(cell, cells, counts["reward"])
        rows = table.cells.with_columns(__arm__=look_up_cells(name, counts["arm_cell"], arms))
        if self.layout.arm in self.arms:
            # The arm's name does not tell a repeated header from a trial.
            rows = rows.filter(cell.cast(cells.dtype).is_in(cells.implode(), nulls_equal=True))
        return rows.drop_nulls("__arm__").select(row=ROW, arm="__arm__", reward=reward, **fields)


def read_event_log(
    data: Source,
    *,
    arm: str | None = None,
    rewards: str | None = None,
    source: str | None = None,
    time: str | None = None,
    propensity: str | None = None,
    context: Sequence[str] | None = None,
    trials: str | None = None,
    where: Mapping[str, object] | None = None,
    reward_range: Sequence[float] | None = None,
    better: str | None = None,
    date_order: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    deferred: bool = False,
) -> EventLog:
    """Open a log with a row per trial. Only the arm and the reward are required.

    >>> visits = pl.DataFrame({"user_id": [7, 8], "variant": ["a", "b"], "clicked": ["t", "f"]})
    >>> read_event_log(visits).scan().collect().rows()
    [(1, 'a', 1.0, '7'), (2, 'b', 0.0, '8')]

    Args:
        data: files or a frame, as the `source` of `read_arms`, which has the other options too.
        source: the column that identifies the visitor or rater.
        propensity: the column with the probability of the chosen arm.
        context: the columns of attributes; by default, all that are not ids or outcomes.
        deferred: whether the rows are first read, and checked, when they are used.

    Raises:
        NotEventLogError: if a row aggregates many trials.
    """
    request = ColumnRequest.create(
        arm=arm, rewards=rewards, trials=trials, source=source, time=time
    )
    options = Options(cast("Any", reward_range), better, date_order=date_order)
    role = replace(vocabulary.PROPENSITY, given=propensity)
    roles = [*request.roles, *([] if propensity is None else [role])]
    table = open_table(data, roles, where=where, decimal=decimal, sheet=sheet, encoding=encoding)
    if propensity is not None or role.matches(table.columns):
        request = replace(request, trials=replace(request.trials, given=trials or EACH_ROW))
    table, layout = request.resolve_layout(table, options)
    if layout.trials is not None and table.collect_names(layout.trials) != ["1"]:
        problem = f"{quote_text(layout.trials)} counts trials, but a log has a row for each."
        raise NotEventLogError(f"{table.name}: {problem} If this one has, use --trials {EACH_ROW}.")

    log = EventLog(table, layout, options.reward_range)
    log.columns = {"arm": layout.arm, "reward": layout.rewards}
    for name, (column, cells) in find_fields(table, layout, role, date_order).items():
        log.columns[name], log.fields[name] = column, cells
    log.columns |= find_context(table, context, log.columns.values())
    if not deferred:
        check_log(log)
    return log


def check_log(log: EventLog) -> None:
    """The checks that `read_event_log` may defer."""
    if log.arms and log.stated_range is not None:
        check_rewards(log)
    log.check_partitions()


def check_rewards(log: EventLog) -> None:
    low, high = log.reward_range
    bounds = "of a cost" if log.layout.is_cost else f"{low:g} to {high:g}"
    problem = (
        f"is outside the range {bounds}. Set the range of one value with --range LOW,HIGH or, if "
        "a row aggregates many trials, name their column with --trials."
    )
    outside = log.counts.filter(~pl.col("reward").is_between(low, high))
    log.table.reject_numbers(outside, "value", log.layout.rewards, problem)
