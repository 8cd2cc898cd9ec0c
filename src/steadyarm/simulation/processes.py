"""Worker processes, for jobs that hold the GIL.

loky starts them without importing `__main__`, so a script needs no guard.
"""

import signal
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, CancelledError, wait

from loky import ProcessPoolExecutor

from steadyarm.core.compiled import Ints
from steadyarm.core.errors import SteadyarmError
from steadyarm.core.interrupts import STOP, create_control_block
from steadyarm.simulation import payload

_POLL_INTERVAL_SECONDS = 0.1
# There is a process per core already.
_SINGLE_THREADED = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


class ProcessPool:
    def __init__(self, size: int) -> None:
        # Ctrl-C reaches the whole process group, and the parent handles it.
        self.executor = ProcessPoolExecutor(
            size,
            initializer=signal.signal,
            initargs=(signal.SIGINT, signal.SIG_IGN),
            env=_SINGLE_THREADED,
        )

    def run_job[Outcome](self, job: Callable[[Ints], Outcome], control: Ints) -> Outcome:
        """Block until a process has run a copy of `job`, or `control` is stopped."""
        packed, classes = payload.pack(job)
        future = self.executor.submit(_run_packed, packed)
        while wait([future], _POLL_INTERVAL_SECONDS).not_done:
            if control[STOP]:
                raise CancelledError
        try:
            outcome: Outcome
            outcome, control[1:] = payload.unpack_outcome(future.result(), classes)
        except BrokenExecutor as error:
            raise SteadyarmError(
                "A worker process died. It may have run out of memory, or the policy may have "
                "crashed it. With workers=1 the policy runs in this process."
            ) from error
        return outcome

    def close(self) -> None:
        self.executor.shutdown(kill_workers=True)


def _run_packed(packed: bytes) -> bytes:
    (job, classes), control = payload.unpack(packed), create_control_block()
    return payload.pack_outcome((job(control), control[1:]), classes)
