"""The backend for a database URL."""

import os
from pathlib import Path

import sqlalchemy as sql
from sqlalchemy.exc import ArgumentError

from steadyarm.core.errors import InputError
from steadyarm.storage.database import Database
from steadyarm.storage.sqlite import SQLite
lazy from steadyarm.storage.postgresql import PostgreSQL


def create_database(location: str | os.PathLike[str]) -> Database:
    """This does not connect yet."""
    url = os.fspath(location)
    try:
        parsed = sql.make_url(url) if "://" in url else sql.URL.create("sqlite", database=url)
    except ArgumentError, ValueError:
        raise InputError("The database URL cannot be parsed. Check its scheme and port.") from None
    if parsed.drivername in ("postgres", "postgresql", "postgresql+psycopg"):
        return PostgreSQL(parsed.set(drivername="postgresql+psycopg"))
    if parsed.drivername not in ("sqlite", "sqlite+pysqlite"):
        raise InputError(
            f'"{parsed.drivername}" is not a supported database. Give a file\'s path, '
            "sqlite:///PATH or postgresql://USER@HOST/NAME."
        )
    if parsed.database in (None, "", ":memory:") or parsed.query or parsed.host:
        raise InputError("SQLite needs a file and no options, as in sqlite:///experiments.db.")
    return SQLite(Path(str(parsed.database)).absolute())
