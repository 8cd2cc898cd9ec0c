"""Snapshots in chunks, because a PostgreSQL field above 512 MiB cannot be read back.

A log keeps two: the latest, and the base that replaces its compacted events. Each chunk is written
or deleted in its own transaction, so that calls continue meanwhile. Chunk 0 is written last and
deleted first, so a snapshot is complete if it has that chunk.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager

import sqlalchemy as sql

from steadyarm.storage.logs import LogLock
from steadyarm.storage.schema import snapshots

CHUNK_BYTES = 2**21

#: Locks the log, and starts a write transaction.
type BeginStep = Callable[[], AbstractContextManager[LogLock]]


def list_snapshots(connection: sql.Connection, log_id: int) -> list[int]:
    """The positions of the complete snapshots, newest first."""
    query = sql.select(snapshots.c.position).filter_by(log=log_id, chunk=0)
    return sorted(connection.scalars(query), reverse=True)


def read_snapshot_size(connection: sql.Connection, log_id: int, position: int) -> int:
    size = sql.func.sum(sql.func.length(snapshots.c.content))
    query = sql.select(size).where(snapshots.c.log == log_id, snapshots.c.position == position)
    return connection.scalar(query) or 0


def read_snapshot(connection: sql.Connection, log_id: int, position: int) -> bytes:
    """Use a connection from `Database.read`. The content's own checksum detects a missing chunk."""
    query = sql.select(snapshots.c.content).filter_by(log=log_id, position=position)
    chunks: list[bytes] = []
    while isinstance(chunk := connection.scalar(query.filter_by(chunk=len(chunks))), bytes):
        chunks.append(chunk)
    return b"".join(chunks)


def replace_snapshots(
    connection: sql.Connection, log_id: int, position: int, content: bytes
) -> None:
    """Add a snapshot in the caller's transaction, and make the others incomplete and obsolete."""
    is_replaced = (snapshots.c.chunk == 0) | (snapshots.c.position == position)
    connection.execute(snapshots.delete().filter_by(log=log_id).where(is_replaced))
    for chunk in range(_count_chunks(content)):
        _insert_chunk(connection, log_id, position, content, chunk)


def write_snapshot(
    begin_step: BeginStep, log_id: int, generation: int, position: int, content: bytes
) -> None:
    """Add a snapshot, unless another process erases a source or writes one meanwhile."""
    delete_obsolete_snapshots(begin_step, log_id)
    count_query = sql.select(sql.func.count(snapshots.c.chunk))
    count_query = count_query.filter_by(log=log_id, position=position)
    for written_count, chunk in enumerate(reversed(range(_count_chunks(content)))):
        with begin_step() as lock:
            if (
                lock.status.generation != generation
                or lock.connection.scalar(count_query) != written_count
                or max(list_snapshots(lock.connection, log_id), default=-1) >= position
            ):
                return
            _insert_chunk(lock.connection, log_id, position, content, chunk)
    delete_obsolete_snapshots(begin_step, log_id)


def delete_obsolete_snapshots(begin_step: BeginStep, log_id: int) -> None:
    """Delete all but the latest and the base, including any that is incomplete."""
    query = sql.select(*snapshots.primary_key).filter_by(log=log_id)
    query = query.order_by(*snapshots.primary_key).limit(1)
    while True:
        with begin_step() as lock:
            kept = [lock.status.base_position, *list_snapshots(lock.connection, log_id)[:1]]
            key = lock.connection.execute(query.where(snapshots.c.position.not_in(kept))).first()
            if key is None:
                return
            lock.connection.execute(snapshots.delete().filter_by(**key._asdict()))


def _count_chunks(content: bytes) -> int:
    return -(-len(content) // CHUNK_BYTES)


def _insert_chunk(
    connection: sql.Connection, log_id: int, position: int, content: bytes, chunk: int
) -> None:
    part = content[chunk * CHUNK_BYTES : (chunk + 1) * CHUNK_BYTES]
    row = {"log": log_id, "position": position, "chunk": chunk, "content": part}
    connection.execute(snapshots.insert(), row)
