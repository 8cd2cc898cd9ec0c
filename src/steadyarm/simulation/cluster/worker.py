"""The worker's side of a cluster."""

import hashlib
import threading
from functools import cache
from pathlib import Path
from typing import Any

from distributed import get_worker

from steadyarm.core.errors import SteadyarmError
from steadyarm.core.interrupts import STOP, create_control_block, run_cancellable
from steadyarm.simulation import payload

#: The jobs that this process has sent out, by task. A worker in the same process uses these, as
#: unpacking would replace the methods of the user's classes with copies.
local_jobs: dict[object, tuple[Any, list[type]]] = {}

_POLL_INTERVAL_SECONDS = 0.1
_DIGESTED_PACKAGES = "arms attacks auditing core features jit policies simulation studies"


@cache
def compute_source_digest() -> str:
    """Distinguishes two installations that have the same version number."""
    root = Path(__file__).parents[2]
    files = [
        file for package in _DIGESTED_PACKAGES.split() for file in (root / package).rglob("*.py")
    ]
    sources = sorted(file.read_text(encoding="utf-8") for file in files)
    return hashlib.sha256("".join(sources).encode()).hexdigest()


def run(packed: bytes, client_digest: str) -> bytes:
    worker = get_worker()
    if client_digest != compute_source_digest():
        raise SteadyarmError(
            f"The worker at {worker.address} has another version of steadyarm, so its numbers "
            "could differ. Install the same one everywhere, and restart the workers."
        )
    key = worker.get_current_task()
    job, classes = local_jobs.get(key) or payload.unpack(packed)
    task, control, finished = worker.state.tasks[key], create_control_block(), threading.Event()

    def stop_if_cancelled() -> None:
        # Dask cannot interrupt a task. It only marks it, and waits.
        while not finished.wait(_POLL_INTERVAL_SECONDS):
            if task.state == "cancelled":
                control[STOP] = 1

    threading.Thread(target=stop_if_cancelled, daemon=True).start()
    try:
        return payload.pack_outcome(run_cancellable(job, control), classes)
    finally:
        finished.set()
