"""SQLite in write-ahead log mode.

SQLite has one write lock for the whole file, so it is held only while rows are written. Each log
has a lock file of its own, which takes the role of PostgreSQL's row lock.
"""

import os
import shutil
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sql

from steadyarm.storage.database import LOCK_TIMEOUT_SECONDS, Database
from steadyarm.storage.errors import StorageError
lazy from steadyarm.storage.sqlite_purge import purge_file

# Opening a lock takes as long as the rest of a small commit, but each open one is a descriptor.
_MAX_IDLE_LOCKS = 100


class SQLite(Database):
    def __init__(self, path: Path) -> None:
        url = sql.URL.create("sqlite", database=str(path))
        # Without an isolation level the driver starts no transactions of its own.
        arguments = {"timeout": LOCK_TIMEOUT_SECONDS, "isolation_level": None}
        # A pool size of 0 keeps every connection. Opening one takes longer than a commit.
        engine = sql.create_engine(url, connect_args=arguments, hide_parameters=True, pool_size=0)
        sql.event.listen(engine, "connect", _configure_connection)
        super().__init__(url, engine)
        self.path, self._lock_prefix = path, f"{path.resolve()}-lock-"
        self._identity: os.stat_result | None = None
        self._idle_locks: dict[int, sqlite3.Connection] = {}
        # SQLite polls for its write lock at up to 100 ms, so this process's threads queue here.
        self._write_lock = threading.Lock()

    @contextmanager
    def connect(self) -> Iterator[sql.Connection]:
        with super().connect() as connection:
            self._check_file()
            yield connection

    @contextmanager
    def read(self) -> Iterator[sql.Connection]:
        with self.connect() as connection:
            connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def lock(self, log_id: int | None) -> Iterator[sql.Connection]:
        with self.connect() as connection:
            if log_id is None:
                yield connection
                return
            lock = self._idle_locks.pop(log_id, None) or self._open_lock(log_id)
            try:
                lock.execute("BEGIN IMMEDIATE")
                yield connection
            finally:
                lock.rollback()
                is_full = len(self._idle_locks) >= _MAX_IDLE_LOCKS
                if is_full or self._idle_locks.setdefault(log_id, lock) is not lock:
                    lock.close()

    @contextmanager
    def write(self, connection: sql.Connection) -> Iterator[None]:
        if not self._write_lock.acquire(timeout=LOCK_TIMEOUT_SECONDS):
            raise StorageError(f"The database {self.name} failed: database is locked")
        try:
            connection.connection.cursor().execute("BEGIN IMMEDIATE")
            yield
            connection.connection.commit()
        finally:
            self._write_lock.release()
        self._check_file()

    def insert_rows(
        self, connection: sql.Connection, table: sql.Table, rows: Sequence[Sequence[Any]]
    ) -> None:
        insert = f"INSERT INTO {table.name} ({', '.join(table.c.keys())})"
        markers = ", ".join("?" * len(table.c))
        connection.connection.cursor().executemany(f"{insert} VALUES ({markers})", rows)

    def upgrade(self) -> None:
        # The file holds the signing keys. If it cannot be created, connecting names the cause.
        with suppress(OSError):
            self.path.touch(0o600, exist_ok=False)
        super().upgrade()

    def purge_free_space(self) -> None:
        purge_file(self)

    def remove_lock(self, log_id: int) -> None:
        self._close_lock(log_id)
        with suppress(OSError):
            Path(f"{self._lock_prefix}{log_id}").unlink()

    def close(self) -> None:
        # Closing checkpoints only if no connection remains, and a hung thread may hold one.
        if self._engine.pool.checkedout():  # type: ignore[attr-defined]
            with suppress(StorageError), self.connect() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)")
        for log_id in list(self._idle_locks):
            self._close_lock(log_id)
        super().close()

    def _lock_schema(self, connection: sql.Connection) -> None:
        """A write transaction already excludes all others."""

    def _open_lock(self, log_id: int) -> sqlite3.Connection:
        """A lock is an empty database: that is portable, times out and ends with the process."""
        is_new = not os.access(name := f"{self._lock_prefix}{log_id}", os.F_OK)
        lock = sqlite3.connect(name, timeout=LOCK_TIMEOUT_SECONDS, check_same_thread=False)
        lock.execute("PRAGMA journal_mode = MEMORY")
        if is_new:
            # As SQLite does for its own files, so that root does not lock out the owner.
            with suppress(OSError, AttributeError):
                shutil.copymode(self.path, name)
                os.chown(name, self.path.stat().st_uid, self.path.stat().st_gid)
        return lock

    def _close_lock(self, log_id: int) -> None:
        if lock := self._idle_locks.pop(log_id, None):
            lock.close()

    def _check_file(self) -> None:
        """SQLite keeps writing to a file that has been deleted, and reports success."""
        with suppress(OSError):
            status = self.path.stat()
            self._identity = self._identity or status
            if os.path.samestat(status, self._identity):
                return
        raise StorageError(f"{self.path} has been deleted or replaced. Open it again.")


def _configure_connection(connection: sqlite3.Connection, _: Any) -> None:
    _use_write_ahead_log(connection)
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("PRAGMA fullfsync = ON")
    connection.execute("PRAGMA secure_delete = ON")


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    """Retry, because SQLite's busy timeout does not apply to a change of the journal mode."""
    deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
