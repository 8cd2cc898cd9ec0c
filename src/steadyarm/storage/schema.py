"""The current tables. `events` is the source of truth, except where a snapshot has replaced them.

A change needs a revision in `revisions/versions`, whose id is the new `VERSION`.
"""

from sqlalchemy import (
    BigInteger,
    Column,
    Double,
    ForeignKey,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
)

VERSION = 4

metadata = MetaData()

#: Every release reads this, so that it can reject a newer schema.
version = Table("steadyarm_version", metadata, Column("version", Integer, nullable=False))

#: A row for each experiment or auction. `config` is the JSON that defines its initial state.
logs = Table(
    "steadyarm_logs",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("config", Text, nullable=False),
    Column("secret", LargeBinary, nullable=False),
    # The age in seconds beyond which events are deleted, or null.
    Column("retention", Double),
    # How often past events have been rewritten. A replica of another generation must reload.
    Column("generation", BigInteger, nullable=False, server_default="0"),
    # The events up to this position have been deleted, except for those of permanent kinds.
    Column("compacted_position", BigInteger, nullable=False, server_default="0"),
    # The position of the snapshot that replaces them, or 0. It is never below the previous column.
    Column("base_position", BigInteger, nullable=False, server_default="0"),
    UniqueConstraint("kind", "name"),
    # Otherwise SQLite would give a new log the id of a deleted one.
    sqlite_autoincrement=True,
)

#: See `Event`.
events = Table(
    "steadyarm_events",
    metadata,
    Column("log", Integer, primary_key=True),
    Column("position", BigInteger, primary_key=True),
    Column("time", Double, nullable=False),
    Column("kind", Text, nullable=False),
    Column("decision", BigInteger),
    Column("arm", Integer),
    Column("source", BigInteger),
    Column("probability", Double),
    Column("reward", Double),
    Column("outcome", Text),
    Column("propensity", Double),
    Column("note", BigInteger),
    Column("detail", Text),
    sqlite_with_rowid=False,
)

#: The chunks of a state that includes the events up to and including `position`.
snapshots = Table(
    "steadyarm_snapshots",
    metadata,
    Column("log", ForeignKey(logs.c.id), primary_key=True),
    Column("position", BigInteger, primary_key=True),
    Column("chunk", Integer, primary_key=True),
    Column("content", LargeBinary, nullable=False),
)
