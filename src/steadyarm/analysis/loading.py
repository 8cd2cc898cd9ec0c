"""Loads an event log as `Visits`."""

import numpy as np
import polars as pl

from steadyarm.analysis.arrays import divide, find_first_rows, sum_by
from steadyarm.analysis.visits import MAX_EXACT_VALUES, Labels, Visits
from steadyarm.tables.event_log import EventLog, check_log
from steadyarm.tables.messages import format_count, format_number, quote_text
from steadyarm.tables.roles import has_column_name

# Rows count as sorted by a column if it changes less than this share as often as when shuffled.
_MAX_SORTED_CHANGES = 0.05
# Rows repeat an outcome if fewer than this share of the expected sources have mixed rewards.
_MAX_MIXED_SHARE = 0.1
_HOUR_COLUMNS = "context hour, context hour of day, context event hour"
_IPV4_NETWORK = r"^(\d{1,3}\.\d{1,3}\.\d{1,3})\.\d{1,3}$"


def switch_to_costs(log: EventLog) -> float:
    """Note that results are costs, and return the number from which the log subtracted each."""
    log.notes[:] = [note for note in log.notes if not note.startswith("Lower is better")]
    log.notes.append(f"Lower is better: the values are means of {quote_text(log.layout.rewards)}.")
    return float(log.counts.select((pl.col("reward") + pl.col("value")).max()).item())


def load_visits(log: EventLog, has_range: bool) -> Visits:
    """Collect the log. Without `has_range`, rewards outside 0 to 1 set the range themselves."""
    fields = log.get_fields(["time", "reward_time", "propensity", "source", *log.context_columns])
    types = dict(
        zip(fields, log.table.cells.select(**fields).collect_schema().dtypes(), strict=True)
    )
    # A fractional number is a measurement, and not a label that a farm's members could share.
    attributes = [name for name in log.context_columns if not types[name].is_float()]
    for name, cells in list(fields.items()):
        if name in attributes:
            fields[name] = cells.cast(pl.String).cast(pl.Categorical(pl.Categories.random()))
        elif name != "source":
            is_time = types[name].is_temporal()
            fields[name] = cells.dt.epoch("us") / 1e6 if is_time else cells.cast(pl.Float32)
    frame = log.load(fields).drop("row")
    check_log(log)

    (low, high), values = log.reward_range, log.counts["reward"].drop_nulls().to_numpy()
    # Binary costs are shown as a rate of success, such as Vowpal Wabbit's clicks.
    is_rate = np.isin(values, (0, 1)).all()
    cost_offset = switch_to_costs(log) if log.layout.is_cost and not is_rate else None
    if not has_range and (values.min() < low or values.max() > high):
        low, high = float(values.min()), float(values.max())
        low, high = (low, high) if low < high else (min(low, 0.0), max(high, 1.0))
        ends = (low, high) if cost_offset is None else (cost_offset - high, cost_offset - low)
        log.notes.append(
            f"Took {' to '.join(map(format_number, ends))} as the range of the rewards; "
            "override with --range."
        )
    if log.table.has_exact_names and "recorded_reward" in log.table.columns:
        frame = frame.with_columns(reward=_restore_suspicious_rewards(log))
    frame = frame.with_columns(((pl.col("reward") - low) / (high - low)).cast(pl.Float32))
    frame = frame.drop(column.name for column in frame[:, 2:] if column.null_count() == len(frame))
    if "time" in frame:
        frame = _add_hours(frame)
    if "time" in frame and frame["time"].min() == frame["time"].max():
        frame = frame.drop("time")
    if "time" in frame:
        frame = _sort_by_time(frame, log.notes)

    labels = {"source": _encode_ids(frame.drop_in_place("source"))} if "source" in frame else {}
    labels |= {x: _encode_labels(frame.drop_in_place(x)) for x in attributes if x in frame}
    rewards = frame.drop_in_place("reward")
    arrays = {name: frame.drop_in_place(name).to_numpy() for name in frame.columns}
    for name, (codes, names) in labels.items():
        if types[name].is_integer() and len(names) > MAX_EXACT_VALUES:
            arrays[name] = names.cast(pl.Float32).to_numpy()[codes]
    visits = Visits(
        log.arms,
        arrays["arm"],
        rewards.fill_null(0).to_numpy(),
        rewards.is_not_null().to_numpy(),
        (low, high),
        labels.get("source")
        or Labels(np.zeros(len(rewards), np.uint32), pl.Series([None], dtype=pl.String)),
        arrays.get("time"),
        arrays.get("reward_time"),
        arrays.get("propensity"),
        "time" in arrays or not any(map(_is_sorted, (pl.Series(arrays["arm"]), rewards))),
        _list_attributes({log.columns[name]: each for name, each in labels.items()}, log),
        cost_offset,
        {log.columns[name]: arrays[name] for name in log.context_columns if name in arrays},
    )
    if visits.is_sticky and _repeats_outcomes(visits):
        log.notes.append("Merged each source's rows, because they repeat its arm and its reward.")
        return visits.merge_sources(visits.is_observed)
    return visits


def _repeats_outcomes(visits: Visits) -> bool:
    """Whether a reward describes the source and not the visit, as after a join on user ids."""
    counts = visits.observed_counts[1:]
    successes = sum_by(visits.sources.codes, len(counts) + 1, visits.rewards > 0)[1:]
    # A farm's members also succeed in all of their rows, but on one arm.
    if len(np.unique(visits.arms[visits.first_rows[1:][(successes == counts) & (counts > 1)]])) < 2:
        return False
    # If visits were independent, this many of the sources without a success would have had one.
    rate = divide(successes, counts).mean()
    expected = (1 - (1 - rate) ** counts[(successes == 0) & (counts > 1)]).sum()
    return bool(((successes > 0) & (successes < counts)).sum() + 1 < _MAX_MIXED_SHARE * expected)


def _restore_suspicious_rewards(log: EventLog) -> pl.Expr:
    """An export blanks the reward of a source that the live agent found suspicious."""
    table, statuses = log.table, log.table.collect_names("status")
    if "suspicious" not in statuses:
        return pl.col("reward")
    names = {"recorded_reward", "raw_reward"}.intersection(table.columns)
    numbers = {name: table.get_column(name).cast(pl.Float64, strict=False) for name in names}
    rows = log.load(numbers | {"is_suspicious": table.get_column("status") == "suspicious"})
    recorded = rows["recorded_reward"]
    if "raw_reward" in rows:
        # `reward` is a linear function of `raw_reward`, which is on the scale of the recorded one.
        points = rows.select("raw_reward", "reward").drop_nulls().unique().sort("raw_reward")
        if len(points) > 1:
            (x0, y0), (x1, y1) = points.row(0), points.row(-1)
            recorded = y0 + (recorded - x0) * (y1 - y0) / (x1 - x0)
    if "silent" in statuses and log.counts["reward"].min() == 0:
        recorded = recorded.fill_null(0.0)
    rewards = pl.coalesce("reward", pl.when(rows["is_suspicious"]).then(recorded.clip(0.0, 1.0)))
    blank_count = rows.select(rewards).to_series().null_count()
    log.notes[:] = [note for note in log.notes if 'with a blank "reward"' not in note]
    log.notes.append(
        'Read the blank rewards of suspicious sources from "recorded_reward", and skipped '
        f"{format_count(blank_count, 'row')} with no reward."
    )
    return rewards


def _add_hours(frame: pl.DataFrame) -> pl.DataFrame:
    """Refine times that are whole dates by a context column with the hour of the day."""
    for name in frame.columns:
        if has_column_name(name, _HOUR_COLUMNS) and (frame["time"] % 86_400 == 0).all():
            hours = frame[name].cast(pl.String).cast(pl.Int8, strict=False)
            if not hours.has_nulls() and hours.is_between(0, 23).all():
                return frame.with_columns(pl.col("time") + 3600 * hours.cast(pl.Float64))
    return frame


def _sort_by_time(frame: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    if blank_count := frame["time"].null_count():
        notes.append(f"Gave {format_count(blank_count, 'row')} without a time that of a neighbour.")
        frame = frame.with_columns(pl.col("time").forward_fill().backward_fill())
    if frame["time"].is_sorted() and frame["time"].n_unique() > len(frame) // 2:
        return frame
    # Rows with equal times may be sorted by arm or reward, so their order is randomized.
    order = pl.arg_sort_by("time", pl.int_range(pl.len(), dtype=pl.UInt32).shuffle(seed=0))
    return frame[frame.select(order).to_series()]


def _encode_ids(column: pl.Series) -> Labels:
    """As `_encode_labels`, for text with many distinct values."""
    firsts, is_filled = find_first_rows(column.hash().to_numpy()), column.is_not_null().to_numpy()
    is_new = (firsts == np.arange(len(firsts), dtype=np.int32)) & is_filled
    codes = is_new.cumsum(dtype=np.int32)[firsts]
    codes *= is_filled
    return Labels(codes, pl.concat([pl.Series([None], dtype=pl.String), column.filter(is_new)]))


def _encode_labels(column: pl.Series) -> Labels:
    """Codes follow the order of first appearance, unlike those of a parallel scan."""
    distinct = column.drop_nulls().unique(maintain_order=True)
    physical = distinct.to_physical().to_numpy()
    codes = np.zeros(int(physical.max()) + 2, np.int32)
    codes[physical] = np.arange(1, len(physical) + 1)
    names = pl.concat([pl.Series([None], dtype=pl.String), distinct.cast(pl.String)])
    return Labels(codes[column.to_physical().fill_null(len(codes) - 1).to_numpy()], names)


def _list_attributes(columns: dict[str, Labels], log: EventLog) -> dict[str, Labels]:
    """The columns of context, and the /24 network of each column of IPv4 addresses.

    A blank source id is a value too, because no test of single sources covers those rows.
    """
    attributes = {}
    for name, labels in columns.items():
        if name != log.columns.get("source"):
            attributes[name] = labels
        elif not labels.codes.all():
            attributes[name] = Labels((labels.codes > 0).view(np.uint8), labels.names.head(2))
        if labels.names.head(100).str.contains(_IPV4_NETWORK).any():
            networks = labels.names.str.extract(_IPV4_NETWORK) + ".0/24"
            codes, names = _encode_labels(networks.cast(pl.Categorical(pl.Categories.random())))
            attributes[f"network of {name}"] = Labels(codes[labels.codes], names)
    return attributes


def _is_sorted(column: pl.Series) -> bool:
    shares = column.value_counts(name="rows")["rows"].to_numpy() / len(column)
    changes = column.ne_missing(column.shift()).sum() - 1
    return bool(changes < _MAX_SORTED_CHANGES * len(column) * (1 - shares @ shares))
