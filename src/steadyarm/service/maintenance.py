"""A server's background work: loading its logs, and compacting those that get no calls."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from steadyarm.live.stored import Experiment, Store, UnknownNameError
from steadyarm.storage.logs import delete_orphaned_events
from steadyarm.storage.replica import Replica
lazy from steadyarm.service.auctions import StoredAuction

INTERVAL_SECONDS = 60.0
_LOAD_TIMEOUT_SECONDS = 10.0

_logger = logging.getLogger(__name__)


@contextmanager
def run_maintenance(store: Store) -> Iterator[Callable[[], object]]:
    """Yield a function that waits until every log is loaded, or for at most a timeout."""
    loaded, stopped = threading.Event(), threading.Event()

    def visit_logs(kind: str, call: Callable[[Replica[Any]], None]) -> None:
        with _log_errors("the database", stopped):
            for name in store.names(kind):
                if not stopped.is_set():
                    with _log_errors(name, stopped), suppress(UnknownNameError):
                        is_experiment = kind == Experiment.kind
                        call(store.open(name) if is_experiment else store.find(StoredAuction, name))

    def run() -> None:
        visit_logs(Experiment.kind, Replica.load)
        visit_logs("auction", Replica.load)
        loaded.set()
        while not stopped.wait(INTERVAL_SECONDS):
            visit_logs(Experiment.kind, Replica.compact)
            with _log_errors("the database", stopped):
                delete_orphaned_events(store.database)

    threading.Thread(target=run, name="steadyarm-maintenance", daemon=True).start()
    try:
        yield lambda: loaded.wait(_LOAD_TIMEOUT_SECONDS)
    finally:
        stopped.set()


@contextmanager
def _log_errors(subject: str, stopped: threading.Event) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # A user's policy can raise anything.
        if not stopped.is_set():
            _logger.error("Maintenance of %s failed. %s", subject, error)
