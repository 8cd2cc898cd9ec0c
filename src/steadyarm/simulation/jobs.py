"""Execution of independent jobs: on threads, in processes or on a Dask cluster."""

from collections.abc import Callable, Collection, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from functools import partial
from queue import Empty, SimpleQueue

lazy from distributed import Client

from steadyarm.core.compiled import Ints
from steadyarm.core.interrupts import ROUNDS_DONE, STOP, create_control_block, run_cancellable
from steadyarm.core.progress import show_progress
lazy from steadyarm.simulation.cluster import run_on_cluster
lazy from steadyarm.simulation.processes import ProcessPool

_PROGRESS_INTERVAL_SECONDS = 0.1
_STOP_TIMEOUT_SECONDS = 0.5


def run_jobs[Outcome](
    jobs: Sequence[Callable[[Ints], Outcome]],
    *,
    workers: int,
    title: str,
    progress: bool | None,
    client: Client | None = None,
    on_outcome: Callable[[int, Outcome], None] = lambda index, outcome: None,
    round_count: int | None = None,
    python_jobs: Collection[int] = (),
) -> list[Outcome]:
    """Each job's outcome, in order. A job receives its control block.

    Args:
        client: run on its cluster, ignoring `workers`. A job is then copied and may run twice, so
            it must return its results instead of writing them anywhere.
        on_outcome: called on this thread as each job ends.
        round_count: if given, progress is measured in simulated rounds instead of jobs.
        python_jobs: the indices of jobs that hold the GIL. With several workers, each is copied to
            a process.
    """
    controls = [create_control_block() for _ in jobs]
    if client is None:
        arrivals = _run_locally(jobs, controls, workers, python_jobs)
    else:
        arrivals = run_on_cluster(jobs, client)
    outcomes: dict[int, Outcome] = {}
    with closing(arrivals), show_progress(title, round_count or len(jobs), progress) as report:
        for arrival in arrivals:
            if arrival is not None:
                index, outcomes[index] = arrival
                on_outcome(*arrival)
            if len(outcomes) < len(jobs):
                rounds = (int(control[ROUNDS_DONE]) for control in controls)
                report(sum(rounds) if round_count else len(outcomes))
    return [outcomes[index] for index in range(len(jobs))]


def _run_locally[Outcome](
    jobs: Sequence[Callable[[Ints], Outcome]],
    controls: list[Ints],
    workers: int,
    python_jobs: Collection[int],
) -> Generator[tuple[int, Outcome] | None]:
    """A thread waits for each job in a process, so `workers` limits both kinds together."""
    with ExitStack() as stack:
        if python_jobs and workers > 1:
            pool = stack.enter_context(closing(ProcessPool(min(workers, len(python_jobs)))))
            jobs = list(jobs)
            for index in python_jobs:
                jobs[index] = partial(pool.run_job, jobs[index])
        yield from _run_on_threads(jobs, controls, workers)


def _run_on_threads[Outcome](
    jobs: Sequence[Callable[[Ints], Outcome]], controls: list[Ints], workers: int
) -> Generator[tuple[int, Outcome] | None]:
    """Yield each job's index and outcome as it ends, and None periodically while none does."""
    finished: SimpleQueue[Future[Outcome]] = SimpleQueue()
    pool, indices = ThreadPoolExecutor(workers), {}
    try:
        for index, job in enumerate(jobs):
            indices[future := pool.submit(run_cancellable, job, controls[index])] = index
            future.add_done_callback(finished.put)
        while indices:
            try:
                future = finished.get(timeout=_PROGRESS_INTERVAL_SECONDS)
            except Empty:
                yield None
            else:
                yield indices.pop(future), future.result()
    finally:
        for control in controls:
            control[STOP] = 1
        pool.shutdown(wait=False, cancel_futures=True)
        # A thread that is compiling cannot be interrupted, and stops by itself afterwards.
        wait([future for future in indices if future.running()], _STOP_TIMEOUT_SECONDS)
