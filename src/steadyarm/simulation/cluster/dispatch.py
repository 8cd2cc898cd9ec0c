"""The client's side of a cluster."""

import logging
import sysconfig
import uuid
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError
from itertools import islice
from typing import Any

from distributed import Client, Future, KilledWorker, Security, as_completed
from distributed.comm.addressing import get_address_host_port

from steadyarm.core.compiled import Ints
from steadyarm.core.errors import InputError, SteadyarmError
from steadyarm.core.text import shorten_name
from steadyarm.simulation import payload
from steadyarm.simulation.cluster import worker

_CONNECT_TIMEOUT_SECONDS = 10
# Enough to keep any cluster busy, while the scheduler holds a bounded number of payloads.
_MAX_JOBS_IN_FLIGHT = 2_000

_PYTHON_VERSION = sysconfig.get_python_version()
# On another Python, a pickled function of this package kills the worker as it is loaded, and so
# does a payload's bytecode. A task is therefore source text that checks the version first.
_TASK_SOURCE = f"""(
    __import__("{worker.__name__}", fromlist=["run"]).run(packed, digest)
    if (actual := __import__("sysconfig").get_python_version()) == version
    else actual
)"""


def connect(address: str) -> Client:
    """The command line's client of the scheduler at `address`, to be closed after use."""
    shown = shorten_name(address)
    advice = "Give the address that `dask scheduler` prints, such as tcp://127.0.0.1:8786."
    # A client that fails on the form of its address hangs as it closes.
    try:
        host, port = get_address_host_port(address)
    except ValueError:
        host, port = "", 0
    if not (host and 0 < port < 2**16):
        raise InputError(f'"{shown}" is not the address of a scheduler. {advice}')
    if (
        address.startswith(("tls:", "wss:"))
        and not Security().get_tls_config_for_role("client")["cert"]
    ):
        raise InputError(
            f'"{shown}" needs a certificate. Set distributed.comm.tls in Dask\'s configuration.'
        )
    # A lost scheduler gets one message from us, not a traceback per connection attempt.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    try:
        return Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except OSError as error:
        raise InputError(f'No Dask scheduler answers at "{shown}". {advice}') from error


def run_on_cluster[Outcome](
    jobs: Sequence[Callable[[Ints], Outcome]], client: Client
) -> Generator[tuple[int, Outcome] | None]:
    """None, then each job's index and outcome as it ends. Closing this cancels the others."""
    if not isinstance(client, Client) or client.asynchronous or client.status != "running":
        raise InputError(
            f"client must be an open, synchronous distributed.Client, not {client!r}. "
            "Make one with Client(address)."
        )
    waiting = enumerate(jobs)
    in_flight: dict[Future[bytes], tuple[int, list[type]]] = {}
    completed = as_completed(loop=client.loop)
    digest = worker.compute_source_digest()

    def submit(count: int) -> None:
        for index, job in islice(waiting, count):
            packed, classes = payload.pack(job)
            key = f"steadyarm-{uuid.uuid4().hex}"
            worker.local_jobs[key] = (job, classes)
            arguments = {"version": _PYTHON_VERSION, "packed": packed, "digest": digest}
            future = client.submit(eval, _TASK_SOURCE, arguments, key=key)
            in_flight[future] = (index, classes)
            completed.add(future)

    try:
        yield None
        submit(_MAX_JOBS_IN_FLIGHT)
        for future in completed:
            packed = _get_result(future)
            index, classes = in_flight.pop(future)
            _release(future)
            submit(1)
            yield index, payload.unpack_outcome(packed, classes)
    finally:
        for future in in_flight:
            _release(future)


def _get_result(future: Future[bytes]) -> bytes:
    try:
        result: bytes | str = future.result()
    except KilledWorker as error:
        raise SteadyarmError(
            "One job was running on several workers as they died, so Dask abandoned it. Their logs "
            "say why; they may have run out of memory."
        ) from error
    except (CancelledError, OSError) as error:
        raise SteadyarmError(
            "The cluster was lost, or it cancelled the work. Start it, and run this again."
        ) from error
    if isinstance(result, str):
        raise SteadyarmError(
            f"A worker runs Python {result}, but the client runs Python {_PYTHON_VERSION}. Use the "
            "same minor version on every worker."
        )
    return result


def _release(future: Future[Any]) -> None:
    """The scheduler drops a task that no client holds, and tells the worker that runs it."""
    del worker.local_jobs[future.key]
    future.release()
