"""Transactions and locks on SQLite or PostgreSQL. A commit means that the data is on disk."""

import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache
from typing import Any

import sqlalchemy as sql
from sqlalchemy.exc import SQLAlchemyError

from steadyarm.core.errors import InputError
from steadyarm.storage import schema
from steadyarm.storage.errors import StorageError
lazy from steadyarm.storage.upgrade import upgrade_schema

LOCK_TIMEOUT_SECONDS = 30
# Larger than a typical commit, so that the probe fails on a full disk no later than traffic does.
_PROBE_BYTES = 2**16


class Database(ABC):
    """The driver runs in autocommit mode, and each backend starts transactions explicitly."""

    def __init__(self, url: sql.URL, engine: sql.Engine) -> None:
        self.name = url.set(query={}).render_as_string(hide_password=True)
        self._engine = engine

    @contextmanager
    def connect(self) -> Iterator[sql.Connection]:
        """A connection on which each statement is its own transaction."""
        driver = self._engine.dialect.loaded_dbapi
        try:
            with self._engine.connect() as connection:
                try:
                    yield connection
                except driver.Error as error:  # From a statement that has bypassed SQLAlchemy.
                    if connection.dialect.is_disconnect(error, connection.connection, None):
                        connection.invalidate()
                    raise
        except (SQLAlchemyError, driver.Error) as error:
            cause = str(getattr(error, "orig", None) or error).strip().partition("\n")[0]
            raise StorageError(f"The database {self.name} failed: {cause}") from error

    @abstractmethod
    def read(self) -> AbstractContextManager[sql.Connection]:
        """A transaction that sees one consistent state, and blocks no writer."""

    @abstractmethod
    def lock(self, log_id: int | None) -> AbstractContextManager[sql.Connection]:
        """A connection for exclusive use of one log, once it selects the log's row FOR UPDATE.

        Other logs stay writable. The last use of the connection may be one `write`.
        """

    @abstractmethod
    def write(self, connection: sql.Connection) -> AbstractContextManager[None]:
        """Commit the block's statements on a connection from `lock`. Keep the block short."""

    @contextmanager
    def begin(self) -> Iterator[sql.Connection]:
        """A write transaction that locks no log."""
        with self.lock(None) as connection, self.write(connection):
            yield connection

    @abstractmethod
    def insert_rows(
        self, connection: sql.Connection, table: sql.Table, rows: Sequence[Sequence[Any]]
    ) -> None:
        """Insert rows of numbers and text, in the order of the table's columns.

        SQLAlchemy's handling of each row's parameters would take longer than the insertion.
        """

    @abstractmethod
    def purge_free_space(self) -> None:
        """Remove the remains of deleted and replaced values, if a client is able to."""

    @abstractmethod
    def remove_lock(self, log_id: int) -> None:
        """Free what `lock` created for a log that has been deleted."""

    @abstractmethod
    def _lock_schema(self, connection: sql.Connection) -> None: ...

    def check(self) -> None:
        """Raise `StorageError` unless a write can be committed."""
        # No log has the id 0, and a random position keeps concurrent probes from conflicting.
        key = {"log": 0, "position": secrets.randbits(62)}
        probe = key | {"time": 0.0, "kind": "probe", "detail": " " * _PROBE_BYTES}
        with self.begin() as connection:
            connection.execute(schema.events.insert(), probe)
            connection.execute(schema.events.delete().filter_by(**key))

    def close(self) -> None:
        self._engine.dispose()

    def read_version(self, connection: sql.Connection) -> int:
        """The version of the schema, or 0 for an empty database."""
        if not sql.inspect(connection).has_table(schema.version.name):
            return 0
        version: int = connection.execute(sql.select(schema.version)).scalar_one()
        if version not in range(schema.VERSION + 1):
            raise InputError(
                f"{self.name} has schema {version}, and this steadyarm reads up to schema "
                f"{schema.VERSION}. Upgrade steadyarm."
            )
        return version

    def upgrade(self) -> None:
        """Create or upgrade the tables if necessary."""
        with self.connect() as connection:
            if self.read_version(connection) == schema.VERSION:
                return
        with self.begin() as connection:
            self._lock_schema(connection)
            if (version := self.read_version(connection)) < schema.VERSION:
                upgrade_schema(connection, version, schema.VERSION)


def fetch_rows(connection: sql.Connection, query: sql.Select[*Any], **values: Any) -> list[Any]:
    """The driver's tuples for a constant query, in a tenth of the time of `connection.execute`."""
    text, names, constants = _compile_query(query, connection.dialect)
    values = constants | values
    parameters = values if names is None else tuple(map(values.__getitem__, names))
    (cursor := connection.connection.cursor()).execute(text, parameters)
    return list(cursor.fetchall())


@lru_cache
def _compile_query(
    query: sql.Select[*Any], dialect: sql.Dialect
) -> tuple[str, Sequence[str] | None, dict[str, Any]]:
    compiled = query.compile(dialect=dialect)
    return compiled.string, compiled.positiontup, dict(compiled.params)


@contextmanager
def throttle_writes() -> Iterator[None]:
    """Sleep for as long as the block took. SQLite's waiting writers poll, and would starve."""
    start = time.monotonic()
    yield
    time.sleep(min(time.monotonic() - start, 0.2))
