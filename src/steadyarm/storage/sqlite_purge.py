"""Removes the remains of deleted values from an SQLite file, while other writers continue.

`secure_delete` zeroes a page when it is freed, but rebalancing a B-tree leaves copies of rows in
pages that stay in use. VACUUM would remove those, and block all writers until it ends. So each
table is copied in short transactions, while triggers mirror the concurrent changes. The copy then
takes the table's name, and every page of the original is freed.
"""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sql

from steadyarm.storage import schema
from steadyarm.storage.database import LOCK_TIMEOUT_SECONDS, Database, throttle_writes
from steadyarm.storage.errors import StorageError

EVENTS_PER_STEP = 10_000
_FREE_PAGES_PER_STEP = 500
# No log has this id, so its lock only excludes other purges.
_LOCK_ID = 0
_FILLER = "steadyarm_filler"
_CHECKPOINT_TIMEOUT_MILLISECONDS = 50


def purge_file(database: Database) -> None:
    with database.lock(_LOCK_ID) as connection:
        purge = _Purge(database, connection)
        purge.drop_spare_tables()  # An interrupted purge leaves them.
        for table in purge.step_sizes:
            purge.replace_table(table)
        purge.fill_free_pages()
        purge.drop_spare_tables()
        purge.truncate_write_ahead_log()


def drop_spare_objects(path: Path) -> None:
    """A backup from during a purge has its tables and triggers."""
    query = "SELECT type, name FROM sqlite_schema WHERE name GLOB 'steadyarm_*_spare*' OR name = ?"
    with closing(sqlite3.connect(path)) as connection:
        for kind, name in connection.execute(query, [_FILLER]).fetchall():
            connection.execute(f'DROP {kind} IF EXISTS "{name}"')


class _Purge:
    def __init__(self, database: Database, connection: sql.Connection) -> None:
        self._database, self._connection = database, connection
        self._execute = connection.exec_driver_sql
        #: The rows that a transaction copies or deletes.
        self.step_sizes = {schema.events: EVENTS_PER_STEP, schema.snapshots: 1}

    def replace_table(self, table: sql.Table) -> None:
        """Afterwards the spare table is the original."""
        name, spare, key = table.name, f"{table.name}_spare", table.primary_key.columns.keys()
        values = ", ".join(f"NEW.{column}" for column in table.c.keys())  # noqa: SIM118
        insert = f"INSERT INTO {spare} ({', '.join(table.c.keys())}) VALUES ({values});"
        delete = f"DELETE FROM {spare} WHERE {' AND '.join(f'{x} = OLD.{x}' for x in key)};"
        with self._begin_step():
            [(_, _, definition)] = self._list_schema("type = 'table' AND name = ?", name)
            self._execute(f"CREATE TABLE {spare} ({definition.partition('(')[2]}")
            for event, body in ("INSERT", insert), ("UPDATE", delete + insert), ("DELETE", delete):
                self._execute(
                    f"CREATE TRIGGER {spare}_{event} AFTER {event} ON {name} BEGIN {body} END"
                )
        copy = f"INSERT OR IGNORE INTO {spare} SELECT * FROM {name}"
        self._execute_by_range(copy, name, key, self.step_sizes[table])
        # With this setting, an application's views keep referring to the name.
        self._execute("PRAGMA legacy_alter_table = ON")
        with self._begin_step():
            self._drop_triggers(spare)
            dependents = self._list_schema("type != 'table' AND tbl_name = ?", name)
            for kind, dependent, _ in dependents:
                self._execute(f"DROP {kind} {self._quote(dependent)}")
            for old, new in (name, f"{name}_swap"), (spare, name), (f"{name}_swap", spare):
                self._execute(f"ALTER TABLE {old} RENAME TO {new}")
            for _, _, definition in dependents:
                self._execute(definition)

    def fill_free_pages(self) -> None:
        """Releases that did not set `secure_delete` left data in the pages that they freed."""
        page_size = self._execute("PRAGMA page_size").scalar_one()
        with self._begin_step():
            self._execute(f"CREATE TABLE {_FILLER} (content BLOB)")
        while page_count := self._execute("PRAGMA freelist_count").scalar_one():
            size = min(page_count, _FREE_PAGES_PER_STEP) * page_size
            with self._begin_step():
                self._execute(f"INSERT INTO {_FILLER} VALUES (zeroblob(?))", (size,))

    def drop_spare_tables(self) -> None:
        spares = [
            (f"{table.name}_spare", table.primary_key.columns.keys(), step_size)
            for table, step_size in self.step_sizes.items()
        ]
        for name, key, step_size in (*spares, (_FILLER, ["rowid"], 1)):
            if self._list_schema("type = 'table' AND name = ?", name):
                with self._begin_step():
                    self._drop_triggers(name)
                self._execute_by_range(f"DELETE FROM {name}", name, key, step_size)
                with self._begin_step():
                    self._execute(f"DROP TABLE {name}")

    def truncate_write_ahead_log(self) -> None:
        """A checkpoint blocks writers while it waits for readers, so each attempt is short."""
        deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
        self._execute(f"PRAGMA busy_timeout = {_CHECKPOINT_TIMEOUT_MILLISECONDS}")
        try:
            while time.monotonic() < deadline:
                with throttle_writes():
                    self._execute("PRAGMA wal_checkpoint(PASSIVE)").close()
                    if not self._execute("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                        return
        finally:
            self._execute(f"PRAGMA busy_timeout = {1000 * LOCK_TIMEOUT_SECONDS}").close()
        raise StorageError(
            f"{self._database.name} still holds deleted data, because a reader such as an export "
            "blocks the checkpoint. Repeat the call."
        )

    def _execute_by_range(self, statement: str, table: str, key: list[str], size: int) -> None:
        """Apply `statement` to `size` rows of `table` at a time."""
        columns, markers = ", ".join(key), ", ".join("?" * len(key))
        is_after = f"WHERE ({columns}) > ({markers})"
        find_end = f"SELECT {columns} FROM {table} {is_after} ORDER BY {columns} LIMIT 1 OFFSET ?"
        start: tuple[Any, ...] = (-1,) * len(key)
        while True:
            with self._begin_step():
                if (end := self._execute(find_end, (*start, size - 1)).first()) is None:
                    self._execute(f"{statement} {is_after}", start)
                    return
                is_in_range = f"{is_after} AND ({columns}) <= ({markers})"
                self._execute(f"{statement} {is_in_range}", (*start, *end))
            start = tuple(end)

    def _drop_triggers(self, spare: str) -> None:
        for event in ("INSERT", "UPDATE", "DELETE"):
            self._execute(f"DROP TRIGGER IF EXISTS {spare}_{event}")

    def _list_schema(self, condition: str, name: str) -> list[sql.Row[str, str, str]]:
        query = f"SELECT type, name, sql FROM sqlite_schema WHERE sql NOT NULL AND {condition}"
        return list(self._execute(query, (name,)))

    def _quote(self, name: str) -> str:
        return self._connection.dialect.identifier_preparer.quote_identifier(name)

    @contextmanager
    def _begin_step(self) -> Iterator[None]:
        with throttle_writes(), self._database.write(self._connection):
            yield
