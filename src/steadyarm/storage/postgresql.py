"""PostgreSQL, directly or through a transaction pooler such as PgBouncer.

A pooler gives each transaction any session, so nothing is kept in one: every setting is local to
its transaction, and only a direct connection prepares statements.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from itertools import batched
from typing import Any

import psycopg
import sqlalchemy as sql
from sqlalchemy.exc import DBAPIError

from steadyarm.storage.database import LOCK_TIMEOUT_SECONDS, Database

#: The server ends a transaction that is idle for this long, which releases a frozen process's lock
#: before the processes that wait for it time out.
IDLE_TIMEOUT_SECONDS = 15.0
#: The client abandons a connection that does not respond for this long.
RESPONSE_TIMEOUT_SECONDS = LOCK_TIMEOUT_SECONDS + 5.0
# The key of an advisory lock. It is arbitrary, but every release must use the same.
_SCHEMA_LOCK = int.from_bytes(b"steady")
_ROWS_PER_INSERT = 2000
_MAX_CONNECTIONS = 15


class PostgreSQL(Database):
    def __init__(self, url: sql.URL) -> None:
        engine = sql.create_engine(
            url.set(query={"connect_timeout": "10", **url.query}),
            isolation_level="AUTOCOMMIT",
            hide_parameters=True,
            # An overflow connection would be closed after each use.
            pool_size=_MAX_CONNECTIONS,
            max_overflow=0,
        )
        sql.event.listen(engine, "do_connect", _connect)
        super().__init__(url, engine)

    @contextmanager
    def connect(self) -> Iterator[sql.Connection]:
        with self._connect_and_execute(";") as connection:
            yield connection

    def read(self) -> AbstractContextManager[sql.Connection]:
        return self._connect_and_execute(_format_begin("REPEATABLE READ READ ONLY"))

    def lock(self, log_id: int | None) -> AbstractContextManager[sql.Connection]:
        # A transaction that has waited for a lock must see the writes of the previous holder.
        return self._connect_and_execute(_format_begin("READ COMMITTED"))

    @contextmanager
    def write(self, connection: sql.Connection) -> Iterator[None]:
        yield
        connection.commit()

    def insert_rows(
        self, connection: sql.Connection, table: sql.Table, rows: Sequence[Sequence[Any]]
    ) -> None:
        """One statement, since the idle timeout does not apply within a pipeline or a COPY."""
        records = f"json_populate_recordset(NULL::{table.name}, %s)"
        names = table.c.keys()
        for page in batched(rows, _ROWS_PER_INSERT, strict=False):
            objects = [
                {k: v for k, v in zip(names, row, strict=True) if v is not None} for row in page
            ]
            connection.exec_driver_sql(
                f"INSERT INTO {table.name} SELECT * FROM {records}", (json.dumps(objects),)
            )

    def purge_free_space(self) -> None:
        """Autovacuum reclaims old row versions, and the server recycles its write-ahead log."""

    def remove_lock(self, log_id: int) -> None:
        """The lock was the log's row."""

    def _lock_schema(self, connection: sql.Connection) -> None:
        connection.execute(sql.select(sql.func.pg_advisory_xact_lock(_SCHEMA_LOCK)))

    @contextmanager
    def _connect_and_execute(self, statement: str) -> Iterator[sql.Connection]:
        """The statement also tests the pooled connection, which saves a round trip."""
        with super().connect() as connection:
            try:
                connection.exec_driver_sql(statement)
            except DBAPIError as error:
                if not error.connection_invalidated:
                    raise
                connection.rollback()
                connection.exec_driver_sql(statement)
            yield connection
            # A rollback would also end a read, but would discard the prepared statements.
            if not connection.invalidated:
                connection.commit()


class _TimedConnection(psycopg.Connection[Any]):
    """Neither the server's timeouts nor TCP's detect a backend process that hangs."""

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        try:
            return super().wait(gen, interval, RESPONSE_TIMEOUT_SECONDS)
        except psycopg.errors._WaitTimeout:
            self.pgconn.finish()
            message = f"No response within {RESPONSE_TIMEOUT_SECONDS:g} seconds."
            raise psycopg.OperationalError(message) from None


def _connect(dialect: Any, record: Any, arguments: Any, keywords: Any) -> _TimedConnection:
    connection = _TimedConnection.connect(*arguments, **keywords, autocommit=True)
    # A pooler reports a process id of its own in the handshake.
    if connection.execute("SELECT pg_backend_pid()").fetchone() != (connection.info.backend_pid,):
        connection.prepare_threshold = None
    return connection


def _format_begin(isolation_level: str) -> str:
    return (
        f"BEGIN ISOLATION LEVEL {isolation_level}; "
        f"SET LOCAL lock_timeout = '{LOCK_TIMEOUT_SECONDS}s'; "
        f"SET LOCAL idle_in_transaction_session_timeout = '{IDLE_TIMEOUT_SECONDS}s'; "
        "SELECT set_config('synchronous_commit', 'on', true) "
        "WHERE current_setting('synchronous_commit') = 'off'"
    )
