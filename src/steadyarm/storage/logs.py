"""The rows of `logs`: creating, locking and deleting a log."""

import json
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import sqlalchemy as sql
from sqlalchemy.exc import DBAPIError, IntegrityError

from steadyarm.core.checks import check_number
from steadyarm.storage.database import Database, fetch_rows, throttle_writes
from steadyarm.storage.errors import NameTakenError, UnknownNameError, UnreadableLogError
from steadyarm.storage.schema import events, logs, snapshots

_RENEWAL_SECONDS = 0.5
_EVENTS_PER_DELETION = 20_000


class Log(NamedTuple):
    """The constant columns of a row of `logs`."""

    id: int
    kind: str
    name: str
    config: dict[str, Any]
    secret: bytes


class LogStatus(NamedTuple):
    """The columns of a row of `logs` that change under its lock. See `schema`."""

    generation: int = 0
    retention: float | None = None
    compacted_position: int = 0
    base_position: int = 0


# A restored database can reuse an id, so the secret is compared too.
_SELECT_STATUS = sql.select(*(logs.c[name] for name in LogStatus._fields)).where(
    logs.c.id == sql.bindparam("id"), logs.c.secret == sql.bindparam("secret")
)
_LOCK_STATUS = _SELECT_STATUS.with_for_update()


class LogLock:
    """Exclusive access to a log. On PostgreSQL it expires unless it is renewed."""

    def __init__(self, connection: sql.Connection, log: Log) -> None:
        self.connection, self._log = connection, log
        self.status = read_status(connection, log, _LOCK_STATUS)
        self._renewal_time = time.monotonic() + _RENEWAL_SECONDS
        self._is_held = True

    def renew(self) -> bool:
        """Return whether the lock is still held. This is cheap enough for every call."""
        if self._is_held and time.monotonic() > self._renewal_time:
            try:
                self.connection.exec_driver_sql("SELECT 1")
            except DBAPIError:
                self._is_held = False
            self._renewal_time = time.monotonic() + _RENEWAL_SECONDS
        return self._is_held

    def update_status(self, **values: Any) -> None:
        """Call this inside `Database.write`."""
        self.connection.execute(logs.update().filter_by(id=self._log.id).values(values))
        self.status = self.status._replace(**values)


@contextmanager
def lock_log(database: Database, log: Log) -> Iterator[LogLock]:
    lock = None
    try:
        with database.lock(log.id) as connection:
            yield (lock := LogLock(connection, log))
    except UnknownNameError:
        if lock is None:
            database.remove_lock(log.id)
        raise


def read_status(connection: sql.Connection, log: Log, query: Any = _SELECT_STATUS) -> LogStatus:
    if not (rows := fetch_rows(connection, query, id=log.id, secret=log.secret)):
        raise UnknownNameError(f'The {log.kind} "{log.name}" has been deleted.')
    return LogStatus(*rows[0])


def read_last_position(connection: sql.Connection, log_id: int) -> int:
    """The position of the last event that has not been compacted, or 0."""
    return connection.scalar(sql.select(sql.func.max(events.c.position)).filter_by(log=log_id)) or 0


def check_retention(retention: object) -> float | None:
    return None if retention is None else check_number("retention", retention, above=0)


def create_log(
    database: Database,
    kind: str,
    name: str,
    config: dict[str, Any],
    retention: float | None,
    now: float,
) -> None:
    insertion = logs.insert().values(
        kind=kind,
        name=name,
        config=json.dumps(config),
        secret=secrets.token_bytes(32),
        retention=retention,
    )
    with database.begin() as connection:
        try:
            log_id = connection.execute(insertion.returning(logs.c.id)).scalar_one()
        except IntegrityError:
            raise NameTakenError(f'The name "{name}" is taken. Choose another.') from None
        start = {"log": log_id, "position": 0, "time": now, "kind": "start"}
        connection.execute(events.insert(), start)


def read_log(database: Database, kind: str, name: str) -> Log:
    row = _read_row(database, kind, name)
    try:
        return Log(row.id, kind, name, dict(json.loads(row.config)), row.secret)
    except (TypeError, ValueError) as error:
        raise UnreadableLogError(f'The {kind} "{name}" has a corrupt config: {error}') from error


def delete_log(database: Database, kind: str, name: str) -> None:
    """The name is free after the first commit. Later ones delete the events."""
    row = _read_row(database, kind, name)
    log = Log(row.id, kind, name, {}, row.secret)
    with lock_log(database, log) as lock, database.write(lock.connection):
        lock.connection.execute(snapshots.delete().filter_by(log=log.id))
        lock.connection.execute(logs.delete().filter_by(id=log.id))
    database.remove_lock(log.id)
    delete_orphaned_events(database)


def delete_orphaned_events(database: Database) -> None:
    """Delete the events of every deleted log, including those that a crash left behind."""
    log_id = 0
    while True:
        # Each step is one index lookup, and a new log is committed together with its first event.
        query = sql.select(events.c.log, events.c.position).where(events.c.log > log_id)
        with database.connect() as connection:
            first = connection.execute(query.order_by(*events.primary_key).limit(1)).first()
            if first is None:
                return
            if connection.scalar(sql.select(logs.c.id).filter_by(id=first.log)):
                log_id = first.log
                continue
        is_in_range = events.c.position < first.position + _EVENTS_PER_DELETION
        with throttle_writes(), database.begin() as connection:
            connection.execute(events.delete().filter_by(log=first.log).where(is_in_range))


def _read_row(database: Database, kind: str, name: str) -> sql.Row[Any]:
    with database.connect() as connection:
        row = connection.execute(sql.select(logs).filter_by(kind=kind, name=name)).first()
    if row is None:
        raise UnknownNameError(f'There is no {kind} named "{name}". Create it first.')
    return row
