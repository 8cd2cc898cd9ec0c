"""Detects threads that wait for each other's locks, as batches nested in opposite orders do."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from steadyarm.storage.errors import StorageError

_owners: dict[threading.RLock | None, int] = {}
_awaited_locks: dict[int | None, threading.RLock] = {}


@contextmanager
def hold_lock(lock: threading.RLock) -> Iterator[None]:
    """Like `with lock`, but raise `StorageError` instead of completing a cycle of waits."""
    thread = threading.get_ident()
    try:
        _awaited_locks[thread], owner = lock, _owners.get(lock)
        if owner == thread:
            del _awaited_locks[thread]
            yield
            return
        for _ in range(len(_awaited_locks)):
            if (owner := _owners.get(_awaited_locks.get(owner))) == thread:
                raise StorageError(
                    "Two threads have nested batches in opposite orders, which would deadlock. "
                    "Nest them in the same order everywhere."
                )
        with lock:
            try:
                del _awaited_locks[thread]
                _owners[lock] = thread
                yield
            finally:
                _owners.pop(lock, None)
    finally:
        _awaited_locks.pop(thread, None)
