"""A consistent copy of a database that is in use."""

import os
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import sqlalchemy as sql

from steadyarm.core.errors import InputError
from steadyarm.storage import schema
from steadyarm.storage.atomic import write_atomically
from steadyarm.storage.backends import create_database
from steadyarm.storage.database import Database
from steadyarm.storage.sqlite import SQLite
from steadyarm.storage.sqlite_purge import drop_spare_objects
lazy from steadyarm.storage.upgrade import upgrade_schema

_EVENTS_PER_QUERY = 20_000


def copy_database(
    source_url: str | os.PathLike[str], target_url: str | os.PathLike[str], overwrite: bool = False
) -> None:
    """Copy a database to an SQLite file or to an empty PostgreSQL database.

    The source is not upgraded, so an older release can keep using it. `overwrite` replaces a file.
    """
    with (
        closing(create_database(source_url)) as source,
        closing(create_database(target_url)) as target,
    ):
        if isinstance(source, SQLite) and not source.path.exists():
            raise InputError(f"There is no database {source.path}.")
        with source.connect() as connection:
            if not source.read_version(connection):
                raise InputError(f"{source.name} has no steadyarm tables.")
        if isinstance(target, SQLite):
            _write_file(source, target.path, overwrite)
        else:
            _copy_tables(source, target)


def _write_file(source: Database, path: Path, overwrite: bool) -> None:
    _check_target(path, overwrite)
    with write_atomically(path) as temporary:
        # The copy holds the keys that sign ids.
        temporary.touch(0o600)
        if isinstance(source, SQLite):
            with source.connect() as connection:
                connection.exec_driver_sql("VACUUM INTO ?", (str(temporary),))
            drop_spare_objects(temporary)
        else:
            with closing(SQLite(temporary)) as target:
                _copy_tables(source, target)
        _check_target(path, overwrite)


def _check_target(path: Path, overwrite: bool) -> None:
    # SQLite would apply that write-ahead log to the copy. This also protects the source itself.
    if Path(f"{path.resolve()}-wal").exists():
        raise InputError(f"{path} is in use or was not closed, since it has a -wal file.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists already. Give another name, or add --overwrite.")


def _copy_tables(source: Database, target: Database) -> None:
    with target.begin() as writer, source.read() as reader:
        if target.read_version(writer):
            raise InputError(f"{target.name} already has steadyarm tables. Give an empty database.")
        upgrade_schema(writer, 0, source.read_version(reader))
        metadata = sql.MetaData()
        logs, events, snapshots = (
            sql.Table(table.name, metadata, autoload_with=writer)
            for table in (schema.logs, schema.events, schema.snapshots)
        )
        for log in reader.execute(sql.select(logs)).all():
            writer.execute(logs.insert(), log._asdict())
            for rows in _read_pages(reader, events, log.id, _EVENTS_PER_QUERY):
                target.insert_rows(writer, events, list(map(tuple, rows)))
            for [row] in _read_pages(reader, snapshots, log.id, 1):
                writer.execute(snapshots.insert(), row._asdict())
        if not isinstance(target, SQLite):
            sequence = sql.func.pg_get_serial_sequence(logs.name, "id")
            writer.execute(sql.select(sql.func.setval(sequence, sql.func.max(logs.c.id))))


def _read_pages(
    connection: sql.Connection, table: sql.Table, log_id: int, size: int
) -> Iterator[list[sql.Row[Any]]]:
    key = list(table.primary_key)
    query = page = sql.select(table).filter_by(log=log_id).order_by(*key).limit(size)
    while rows := list(connection.execute(page)):
        yield rows
        page = query.where(sql.tuple_(*key) > tuple(rows[-1]._mapping[each] for each in key))
