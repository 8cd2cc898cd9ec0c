"""Groups a log's events by decision in temporary files, so that they need not fit in memory."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import polars as pl
import sqlalchemy as sql

from steadyarm.storage.database import fetch_rows
from steadyarm.storage.schema import events

# Converting a page holds the GIL, which delays a server's decisions.
EVENTS_PER_QUERY = 10_000
COLUMNS = pl.Schema(
    {
        "position": pl.Int64,
        "time": pl.Float64,
        "kind": pl.String,
        "decision": pl.Int64,
        "arm": pl.Int64,
        "source": pl.Int64,
        "probability": pl.Float64,
        "reward": pl.Float64,
        "outcome": pl.String,
        "detail": pl.String,
    }
)


class EventGroups(NamedTuple):
    #: For each range of decision numbers in order, the files that hold its events in order.
    files: dict[range, list[Path]]
    arm_changes: pl.DataFrame
    decision_count: int


def group_events(
    connection: sql.Connection, log_id: int, end: int, group_size: int, directory: Path
) -> EventGroups:
    """Read the events up to position `end`. A group has those of `group_size` decisions."""
    query = sql.select(*(events.c[name] for name in COLUMNS)).filter_by(log=log_id)
    query = query.where(events.c.position > sql.bindparam("last"), events.c.position <= end)
    query = query.order_by(events.c.position).limit(EVENTS_PER_QUERY)
    files: dict[int, list[Path]] = defaultdict(list)
    arm_changes, last, decision_count = [], 0, 0
    while rows := fetch_rows(connection, query, last=last):
        page, last = pl.DataFrame(rows, COLUMNS, orient="row"), rows[-1][0]
        arm_changes += page.filter(pl.col("kind").is_in(["add-arm", "remove-arm"])).rows()
        decision_count += int((page["kind"] == "decision").sum())
        for [index], part in page.drop_nulls("decision").group_by(pl.col("decision") // group_size):
            files[index].append(directory / f"{index}-{last}.arrow")
            part.write_ipc(files[index][-1])
    ranges = {range(i * group_size, (i + 1) * group_size): files[i] for i in sorted(files)}
    return EventGroups(ranges, pl.DataFrame(arm_changes, COLUMNS, orient="row"), decision_count)
