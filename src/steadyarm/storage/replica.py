"""One process's copy of a state that a shared event log defines.

A call locks the log, applies the events of other processes, runs on the copy, appends its own
events and commits before it returns. After a failure, the copy is rebuilt from the database.
Snapshots and compaction follow the commit; see `maintenance`.
"""

import logging
import math
import threading
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager, suppress
from functools import wraps
from operator import attrgetter
from typing import Any, ClassVar, cast

import sqlalchemy as sql

from steadyarm.core.errors import InputError, SteadyarmError
from steadyarm.storage import history
from steadyarm.storage.database import Database
from steadyarm.storage.deadlocks import hold_lock
from steadyarm.storage.errors import StorageError, UnknownNameError, UnreadableLogError
from steadyarm.storage.event import Event
from steadyarm.storage.logs import (
    Log,
    LogLock,
    check_retention,
    lock_log,
    read_last_position,
    read_status,
)
from steadyarm.storage.maintenance import EVENTS_PER_COMPACTION, MaintainedState
from steadyarm.storage.schema import events
from steadyarm.storage.snapshots import (
    delete_obsolete_snapshots,
    list_snapshots,
    read_snapshot,
    replace_snapshots,
)

# The latest, the base, and one that is about to be deleted.
_MAX_SNAPSHOT_COUNT = 3

_logger = logging.getLogger(__name__)
_get_count_key = attrgetter("kind", "arm", "outcome")


class Replica[State](MaintainedState[State]):
    """A subclass's `transactional` methods use `_state`, and append to `_uncommitted`."""

    kind: ClassVar[str]

    def __init__(self, database: Database, log: Log, clock: Callable[[], float]) -> None:
        super().__init__(database, log, clock)
        self.name = log.name
        #: The events that this replica has committed, by kind, arm and outcome.
        self.commit_counts: Counter[tuple[str, int | None, str | None]] = Counter()
        self._log_lock: LogLock
        # The time of the last applied event, if known.
        self._time: float | None = None
        # The changes of the current batch.
        self._uncommitted: list[Event] = []
        self._rewrites: list[history.Rewrite] = []
        self._status_changes: dict[str, Any] = {}
        self._is_inconsistent = False

    @abstractmethod
    def _create_state(self) -> State:
        """The state before the first event."""

    @abstractmethod
    def _apply_event(self, state: State, event: Event) -> None:
        """An invalid event raises `ValueError`, `TypeError` or `KeyError`."""

    @contextmanager
    def batch(self, executor: Executor | None = None) -> Iterator[None]:
        """Store all calls in the block with one commit at its end, or none if it raises.

        Act on their results only after the block. Other threads and processes wait for it.

        Args:
            executor: runs any snapshot or compaction that is due, instead of this thread.
        """
        if self._batch_thread == threading.get_ident():
            yield
            return
        with hold_lock(self._lock):
            self._is_inconsistent = True
            for changes in (self._uncommitted, self._rewrites, self._status_changes):
                changes.clear()
            try:
                with self._synchronize() as lock:
                    self._log_lock, self._is_inconsistent = lock, False
                    self._batch_thread = threading.get_ident()
                    yield
                    if self._is_inconsistent:
                        raise StorageError("A call in this batch failed, so none was stored.")
                    if is_held := lock.renew():
                        self._commit(lock)
                if not is_held:
                    self._commit_after_expiry()
            except BaseException:
                if self._is_inconsistent or self._uncommitted or self._rewrites:
                    self._is_loaded = False
                raise
            finally:
                self._batch_thread = 0
            is_rewritten, added_count = bool(self._rewrites), len(self._uncommitted)
        if is_rewritten:
            delete_obsolete_snapshots(self._begin_step, self._log.id)
            self._database.purge_free_space()
        if self._is_maintenance_due():
            if executor:
                executor.submit(self._maintain_log, added_count)
            else:
                self._maintain_log(added_count)

    def load(self) -> None:
        """Read the state now, so that the first call does not have to."""
        with hold_lock(self._lock):
            if not self._is_loaded:
                self._load()

    @property
    def retention(self) -> float | None:
        """The age in seconds beyond which events are deleted, or None if all are kept."""
        with self.batch():
            return self._status._replace(**self._status_changes).retention

    def set_retention(self, seconds: float | None) -> None:
        """Delete the events that are older than this from now on. The state does not change."""
        retention = check_retention(seconds)
        with self.batch():
            self._status_changes["retention"] = retention
            self._compaction_time = -math.inf

    def compact(self) -> None:
        """Delete all expired events now. Otherwise later calls delete them in small steps."""
        if self._batch_thread == threading.get_ident():
            raise InputError("compact() cannot be called inside batch().")
        with self.batch():
            # This keeps the batch from compacting, which would only log an error.
            self._compaction_time = self._clock()
        with self._maintenance_lock:
            while self._delete_expired_events(2 * EVENTS_PER_COMPACTION):
                pass

    def _rewrite_events(self, rewrite: history.Rewrite) -> None:
        """Change all events so far. The commit replaces the snapshots, and other replicas reload.

        The state must already equal a replay of the changed events.
        """
        self._uncommitted[:] = map(rewrite.convert, self._uncommitted)
        self._rewrites.append(rewrite)

    @contextmanager
    def _synchronize(self) -> Iterator[LogLock]:
        """Lock the log, and bring the state up to its last event."""
        while True:
            if not self._is_loaded:
                self._load()
            with lock_log(self._database, self._log) as lock:
                is_rewritten = lock.status.generation != self._status.generation
                if not is_rewritten and lock.status.compacted_position <= self._position:
                    self._status = lock.status
                    self._catch_up(lock.connection)
                    # Compiling for another process's event can outlast the lock.
                    if lock.renew():
                        yield lock
                        return
                else:
                    self._is_loaded = False

    def _load(self) -> None:
        """Replay most of the log here, without the lock, so that other processes do not wait."""
        self._state, self._position = self._read_initial_state()
        self._time, self._snapshot_position = None, self._position
        # A concurrent compaction can cause a gap. If it is real, `_synchronize` meets it again.
        with self._database.connect() as connection, suppress(history.MissingEventError):
            self._catch_up(connection)
        self._is_loaded = True

    def _read_initial_state(self) -> tuple[State, int]:
        """The newest state that can be read, and its position."""
        cause: SteadyarmError | None = None
        for rank in range(_MAX_SNAPSHOT_COUNT):
            try:
                with self._database.read() as connection:
                    self._status = read_status(connection, self._log)
                    positions = list_snapshots(connection, self._log.id)
                    if len(positions) <= rank or positions[rank] < self._status.compacted_position:
                        break
                    content = read_snapshot(connection, self._log.id, positions[rank])
                return self._from_bytes(content), positions[rank]
            except UnknownNameError:
                raise
            except (InputError, StorageError) as error:
                _logger.warning("Skipping a snapshot of %s. %s", self.name, cause := error)
        with self._database.connect() as connection:
            self._status = read_status(connection, self._log)
        if self._status.compacted_position:
            if isinstance(cause, StorageError):
                raise cause
            raise UnreadableLogError(
                f"No snapshot of {self.name} can be read, and its events up to position "
                f"{self._status.compacted_position} are compacted. Restore a backup."
            )
        try:
            return self._create_state(), 0
        except (TypeError, ValueError) as error:
            raise UnreadableLogError(str(error)) from error

    def _catch_up(self, connection: sql.Connection) -> None:
        is_compacted = 0 < self._position == self._status.compacted_position
        for event in history.read_events_after(
            connection, self._log, self._position, self._time, is_compacted
        ):
            try:
                if not math.isfinite(event.time):
                    raise ValueError("time must be finite.")
                self._apply_event(self._state, event)
            except (KeyError, TypeError, ValueError) as error:
                raise UnreadableLogError(
                    f"The log of {self.name} is corrupt at position {self._position + 1}: "
                    f"{event}. {error}"
                ) from error
            self._position, self._time = self._position + 1, event.time

    def _commit(self, lock: LogLock) -> None:
        if not (self._uncommitted or self._rewrites or self._status_changes):
            return
        connection, log, changes = lock.connection, self._log, self._status_changes
        numbered = enumerate(self._uncommitted, self._position + 1)
        rows = [(log.id, position, *event) for position, event in numbered]
        end = self._position + len(rows)
        if self._rewrites:
            base = end if lock.status.compacted_position else 0
            content = self._to_bytes(self._state)
            if base:  # It becomes the only record of the compacted events, so prove that it loads.
                self._from_bytes(content)
            changes = changes | {"generation": lock.status.generation + 1, "base_position": base}
            changed = history.find_rewritten_events(connection, log, self._rewrites)
        with self._database.write(connection):
            if rows:
                self._database.insert_rows(connection, events, rows)
            if self._rewrites:
                history.replace_events(connection, log, changed)
                replace_snapshots(connection, log.id, end, content)
            if changes:
                lock.update_status(**changes)
        self._position, self._status = end, lock.status
        self._time = self._uncommitted[-1].time if rows else self._time
        self.commit_counts.update(map(_get_count_key, self._uncommitted))

    def _commit_after_expiry(self) -> None:
        """A long call has lost its lock. Its result is still valid if the log has not changed."""
        if not (self._uncommitted or self._rewrites or self._status_changes):
            return
        with lock_log(self._database, self._log) as lock:
            end = read_last_position(lock.connection, self._log.id)
            is_extended = max(end, lock.status.compacted_position) != self._position
            if is_extended or lock.status.generation != self._status.generation:
                raise StorageError(
                    f"The lock on {self.name} expired and another process has written since, so "
                    "nothing of this batch was stored."
                )
            self._commit(lock)


def transactional[Method: Callable[..., Any]](method: Method) -> Method:
    """Run a replica's method in a batch. If it raises `InputError`, it must log what it changed."""

    @wraps(method)
    def call(self: Replica[Any], *arguments: Any, **keywords: Any) -> Any:
        if self._batch_thread != threading.get_ident():
            with self.batch():
                try:
                    return call(self, *arguments, **keywords)
                except InputError as error:
                    rejection = error
            raise rejection
        self._log_lock.renew()
        try:
            return method(self, *arguments, **keywords)
        except BaseException as error:
            self._is_inconsistent |= not isinstance(error, InputError)
            raise

    return cast(Method, call)
