"""The arms' shares of the traffic over time, in a bounded number of reads."""

from collections import Counter
from typing import NamedTuple

import sqlalchemy as sql

from steadyarm.storage.database import Database
from steadyarm.storage.logs import Log, read_last_position, read_status
from steadyarm.storage.schema import events

_SLICE_COUNT = 40
_MIN_EVENTS, _MAX_EVENTS = 20, 1000


class Slice(NamedTuple):
    """The start time of a segment of the log, and its decision count by arm index."""

    time: float
    decisions: dict[int, int]


def read_traffic_slices(database: Database, log: Log) -> list[Slice]:
    """The slices cover the events that have not been compacted."""
    in_log, slices = events.c.log == log.id, []
    with database.read() as connection:
        compacted = read_status(connection, log).compacted_position
        end = read_last_position(connection, log.id)
        step = max(-(-(end - compacted) // _SLICE_COUNT), _MIN_EVENTS)
        for start in range(compacted + 1, end + 1, step):
            segment = events.c.position.between(start, start + min(step, _MAX_EVENTS) - 1)
            query = sql.select(events.c.time, events.c.arm).where(in_log, segment)
            if rows := connection.execute(query.where(events.c.kind == "decision")).all():
                times, arms = zip(*rows, strict=True)
                slices.append(Slice(min(times), Counter(arms)))
    return slices
