"""A replica's snapshots and compaction. They lock the replica for one short step at a time."""

import logging
import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import ClassVar

from steadyarm.core.errors import SteadyarmError
from steadyarm.storage import history, snapshots
from steadyarm.storage.database import LOCK_TIMEOUT_SECONDS, Database, throttle_writes
from steadyarm.storage.deadlocks import hold_lock
from steadyarm.storage.errors import UnknownNameError
from steadyarm.storage.logs import Log, LogLock, LogStatus, lock_log

# The snapshot interval is this many events, or the snapshot's size divided by `_BYTES_PER_EVENT` if
# that is more. This keeps the amortized cost per event constant as the state grows.
EVENTS_PER_SNAPSHOT = 20_000
_BYTES_PER_EVENT = 500
# Closing writes a snapshot after this share of the interval. Fewer events are quicker to replay.
_CLOSING_SHARE = 0.05
_HUNG_CALL_SECONDS = 2.0
# A step deletes at most this many expired events, plus twice as many as its batch has added.
EVENTS_PER_COMPACTION = 5000
_MAX_COMPACTION_INTERVAL_SECONDS = 60

_logger = logging.getLogger(__name__)


class MaintainedState[State](ABC):
    """The part of `Replica` that writes snapshots of `_state`, and deletes expired events."""

    #: Compaction keeps the events of these kinds.
    permanent_kinds: ClassVar[tuple[str, ...]] = ()
    _state: State

    def __init__(self, database: Database, log: Log, clock: Callable[[], float]) -> None:
        self._database, self._log, self._clock = database, log, clock
        self._lock, self._maintenance_lock = threading.RLock(), threading.Lock()
        self._status, self._is_loaded = LogStatus(), False
        # The position of the last applied event.
        self._position = 0
        # The thread that is inside a batch, or 0.
        self._batch_thread = 0
        # Of the latest snapshot that this process knows of or has attempted.
        self._snapshot_position = self._snapshot_size = 0
        # When compaction last found no more expired events.
        self._compaction_time = -math.inf

    @abstractmethod
    def _to_bytes(self, state: State) -> bytes: ...

    @abstractmethod
    def _from_bytes(self, content: bytes) -> State: ...

    def _capture_state(self, state: State) -> Callable[[], bytes]:
        """The function that this returns runs without the lock, while `state` changes."""
        content = self._to_bytes(state)
        return lambda: content

    def _is_maintenance_due(self) -> bool:
        is_due = self._is_snapshot_due(1.0) or self._is_compaction_due()
        return is_due and not self._maintenance_lock.locked()

    def _maintain_log(self, added_count: int) -> None:
        """This follows a commit of `added_count` events, which an error here must not fail."""
        if not self._maintenance_lock.acquire(blocking=False):
            return
        try:
            with self._log_errors():
                self._write_due_snapshot(1.0)
                if self._is_compaction_due():
                    self._delete_expired_events(EVENTS_PER_COMPACTION + 2 * added_count)
        finally:
            self._maintenance_lock.release()

    def _write_closing_snapshot(self) -> None:
        """Shorten the replay of the next start. A call that hangs must not block this."""
        if not (self._is_snapshot_due(_CLOSING_SHARE) or self._maintenance_lock.locked()):
            return
        if not self._lock.acquire(timeout=_HUNG_CALL_SECONDS):
            return
        self._lock.release()
        # A snapshot that another thread is writing would be lost if the process exited now.
        if self._maintenance_lock.acquire(timeout=LOCK_TIMEOUT_SECONDS):
            try:
                with self._log_errors():
                    self._write_due_snapshot(_CLOSING_SHARE)
            finally:
                self._maintenance_lock.release()

    def _is_snapshot_due(self, share: float) -> bool:
        interval = max(EVENTS_PER_SNAPSHOT, self._snapshot_size // _BYTES_PER_EVENT)
        return self._position - self._snapshot_position >= share * interval

    def _is_compaction_due(self) -> bool:
        if (retention := self._status.retention) is None:
            return False
        interval = min(retention / 10, _MAX_COMPACTION_INTERVAL_SECONDS)
        return abs(self._clock() - self._compaction_time) >= interval

    def _write_due_snapshot(self, share: float) -> None:
        if not self._is_snapshot_due(share):
            return
        # After a failure, the next attempt is a whole interval later.
        self._snapshot_position = self._position
        with self._database.read() as connection:
            position = max(snapshots.list_snapshots(connection, self._log.id), default=0)
            size = snapshots.read_snapshot_size(connection, self._log.id, position)
        self._snapshot_position, self._snapshot_size = position, size
        if self._is_snapshot_due(share):  # Another process may have written one.
            self._write_snapshot()

    def _write_snapshot(self) -> None:
        with hold_lock(self._lock):
            if not self._is_loaded or self._batch_thread:
                return
            position = self._snapshot_position = self._position
            generation = self._status.generation
            serialize = self._capture_state(self._state)
        self._snapshot_size = len(content := serialize())
        snapshots.write_snapshot(self._begin_step, self._log.id, generation, position, content)

    def _delete_expired_events(self, max_count: int) -> int:
        """Return by how many positions the compaction has advanced."""
        log = self._log
        with hold_lock(self._lock):
            status, position = self._status, self._position
        if status.retention is None:
            return 0
        start, base = status.compacted_position, status.base_position
        now = self._compaction_time = self._clock()
        with self._database.connect() as connection:
            limit = min(start + max_count, position)
            end = history.find_expired_position(
                connection, log, start, limit, status.retention, now
            )
        if end == start or (end > base and end > (base := self._write_base())):
            return 0
        with self._begin_step() as lock:
            has_base = base in snapshots.list_snapshots(lock.connection, log.id)
            if lock.status != status or not has_base:
                return 0  # Another process is compacting, or has changed the log.
            history.delete_events(lock.connection, log, start, end, self.permanent_kinds)
            lock.update_status(compacted_position=end, base_position=base)
        with hold_lock(self._lock):
            if self._status == status:
                self._status = lock.status
        if base != status.base_position:
            snapshots.delete_obsolete_snapshots(self._begin_step, log.id)
        if end - start == max_count:
            self._compaction_time = -math.inf
        return end - start

    def _write_base(self) -> int:
        """It becomes the only record of the compacted events, so prove that it loads."""
        self._write_snapshot()
        with self._database.read() as connection:
            position = max(snapshots.list_snapshots(connection, self._log.id), default=0)
            content = snapshots.read_snapshot(connection, self._log.id, position)
        if position:
            self._from_bytes(content)
        return position

    @contextmanager
    def _begin_step(self) -> Iterator[LogLock]:
        # Without the replica's lock, this would poll for the log's, which a busy replica holds.
        with (
            throttle_writes(),
            hold_lock(self._lock),
            lock_log(self._database, self._log) as lock,
            self._database.write(lock.connection),
        ):
            yield lock

    @contextmanager
    def _log_errors(self) -> Iterator[None]:
        try:
            yield
        except UnknownNameError:
            pass
        except SteadyarmError as error:
            _logger.warning("A snapshot or compaction of %s failed. %s", self._log.name, error)
