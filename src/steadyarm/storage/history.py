"""Reading, compacting and rewriting a log's events."""

from collections.abc import Callable, Iterator
from itertools import batched
from typing import NamedTuple

import sqlalchemy as sql

from steadyarm.storage.database import fetch_rows
from steadyarm.storage.errors import UnreadableLogError
from steadyarm.storage.event import Event
from steadyarm.storage.logs import Log, read_last_position
from steadyarm.storage.schema import events

_EVENTS_PER_QUERY = 20_000
_EVENTS_PER_SCAN = 1_000_000
_POSITIONS_PER_QUERY = 5000

_COLUMNS = events.c.position, *(events.c[name] for name in Event._fields)
_SELECT_PAGE = (
    sql.select(*_COLUMNS)
    .where(events.c.log == sql.bindparam("log"), events.c.position >= sql.bindparam("position"))
    .order_by(events.c.position)
    .limit(_EVENTS_PER_QUERY)
)


class MissingEventError(UnreadableLogError):
    """A log lacks an event that a replica needs, or one that it has already applied."""


class Scan(NamedTuple):
    """The `positions` of the events that match `condition`, up to position `end`."""

    condition: sql.ColumnElement[bool]
    positions: list[int]
    end: int


class Rewrite(NamedTuple):
    """A change to past events. `convert` returns an event that it does not concern unchanged."""

    #: Selects at least the events that `convert` changes.
    scan: Scan
    convert: Callable[[Event], Event]


def scan_events(connection: sql.Connection, log: Log, condition: sql.ColumnElement[bool]) -> Scan:
    """Call this without the log's lock. A rewrite's commit then scans only the later events."""
    end, position = read_last_position(connection, log.id), events.c.position
    query = sql.select(position).filter_by(log=log.id).where(condition, position <= end)
    positions: list[int] = []
    for start in range(0, end + 1, _EVENTS_PER_SCAN):
        is_in_segment = position.between(start, start + _EVENTS_PER_SCAN - 1)
        positions += connection.scalars(query.where(is_in_segment))
    return Scan(condition, positions, end)


def read_events_after(
    connection: sql.Connection, log: Log, position: int, time: float | None, is_compacted: bool
) -> Iterator[Event]:
    """Yield the consecutive events that follow `position`.

    The event at `position` must exist, at `time` if that is given, unless it `is_compacted`. This
    detects a database that has been restored from a backup.
    """
    while True:
        rows = fetch_rows(connection, _SELECT_PAGE, log=log.id, position=position)
        has_anchor = bool(rows) and rows[0][0] == position
        if not is_compacted and not (has_anchor and time in (None, rows[0][1])):
            raise MissingEventError(f"The log of {log.name} has lost events that it had before.")
        for row in rows[has_anchor:]:
            if row[0] != (position := position + 1):
                raise MissingEventError(f"The log of {log.name} lacks event {position}.")
            yield tuple.__new__(Event, row[1:])  # `Event._make` takes twice as long.
        if len(rows) < _EVENTS_PER_QUERY:
            return
        time = None


def find_expired_position(
    connection: sql.Connection, log: Log, after: int, until: int, retention: float, now: float
) -> int:
    """The end of the run of expired events that follows position `after`, up to `until`.

    An event from the future had a wrong clock reading, so it does not end the run.
    """
    position = events.c.position
    in_range = (events.c.log == log.id, position > after, position <= until)
    is_retained = events.c.time.between(now - retention, now)
    first_retained = connection.scalar(
        sql.select(position).where(*in_range, is_retained).order_by(position).limit(1)
    )
    is_expired = (events.c.time < now - retention) & (position < (first_retained or until + 1))
    query = sql.select(sql.func.max(position)).where(*in_range, is_expired)
    return connection.scalar(query) or after


def delete_events(
    connection: sql.Connection, log: Log, after: int, until: int, except_kinds: tuple[str, ...]
) -> None:
    conditions = events.c.position.between(after + 1, until), events.c.kind.not_in(except_kinds)
    connection.execute(events.delete().filter_by(log=log.id).where(*conditions))


def find_rewritten_events(
    connection: sql.Connection, log: Log, rewrites: list[Rewrite]
) -> dict[int, Event]:
    """The new value of each changed event, by position."""
    conditions: list[sql.ColumnElement[bool]] = []
    changed = {}
    for scan, _ in rewrites:
        conditions.append(scan.condition & (events.c.position > scan.end))
        conditions += map(
            events.c.position.in_, batched(scan.positions, _POSITIONS_PER_QUERY, strict=False)
        )
    for condition in conditions:
        query = sql.select(*_COLUMNS).filter_by(log=log.id).where(condition)
        for position, *fields in connection.execute(query):
            original = event = Event(*fields)
            for rewrite in rewrites:
                event = rewrite.convert(event)
            if event != original:
                changed[position] = event
    return changed


def replace_events(connection: sql.Connection, log: Log, changed: dict[int, Event]) -> None:
    update = events.update().filter_by(log=log.id, position=sql.bindparam("at"))
    rows = [event._asdict() | {"at": position} for position, event in changed.items()]
    for start in range(0, len(rows), _EVENTS_PER_QUERY):
        connection.execute(update, rows[start : start + _EVENTS_PER_QUERY])
