"""The server process: its socket, start-up, signals and interpreter settings."""

import gc
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module

from steadyarm.core.checks import check_count
from steadyarm.core.errors import InputError
from steadyarm.service.auth import Tokens, is_loopback
lazy from steadyarm.live.stored import Store
lazy from steadyarm.service.http_server import HttpServer
lazy from steadyarm.service.maintenance import run_maintenance

# A decision releases the GIL for each statement, and then waits this long behind a busy thread,
# such as an export's.
_SWITCH_INTERVAL_SECONDS = 0.0005
_GC_FREEZE_THRESHOLD = 30_000
_GC_ALLOCATION_THRESHOLD = 5_000


def serve(url: str, host: str, port: int, tokens: Tokens) -> None:
    """Serve until SIGTERM or Ctrl-C. Port 0 selects a free port. The address goes to stderr."""
    if not (tokens.is_required or is_loopback(host)):
        raise InputError(
            f'Host "{host}" is not a loopback address, so it needs a token. Set STEADYARM_TOKEN '
            "and STEADYARM_ADMIN_TOKEN, or omit --host."
        )
    with _interrupt_on_sigterm(), _create_listener(host, port) as listener, ExitStack() as stack:
        with _suspend_gc():
            store = stack.enter_context(Store(url))
            wait_until_loaded = stack.enter_context(run_maintenance(store))
            # These imports overlap with reading and hashing the snapshots, which release the GIL.
            server = HttpServer(store, tokens)
            import_module("steadyarm.jit.compiled_object")
            wait_until_loaded()
            _configure_gc()
        sys.setswitchinterval(_SWITCH_INTERVAL_SECONDS)
        address = f"{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        print(f"Serving {store.database.name} at http://{address}", file=sys.stderr, flush=True)
        server.run([listener])


class _Terminated(SystemExit):
    """asyncio propagates `SystemExit` from its callbacks."""


@contextmanager
def _interrupt_on_sigterm() -> Iterator[None]:
    """Uvicorn re-raises SIGTERM after its shutdown, whose default action would skip all cleanup."""

    def raise_terminated(*_: object) -> None:
        raise _Terminated

    with ExitStack() as stack, suppress(_Terminated):
        if threading.current_thread() is threading.main_thread():
            previous = signal.signal(signal.SIGTERM, raise_terminated)
            stack.callback(signal.signal, signal.SIGTERM, previous)
        yield


@contextmanager
def _suspend_gc() -> Iterator[None]:
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def _configure_gc() -> None:
    """Libraries and compiled policies create many long-lived objects, and each full collection
    would block all requests while it scans them. So a large set of survivors is frozen."""

    def freeze_survivors(phase: str, details: dict[str, int]) -> None:
        if (
            phase == "stop"
            and details["generation"] == 2
            and len(gc.get_objects()) > _GC_FREEZE_THRESHOLD
        ):
            gc.freeze()

    gc.freeze()
    gc.callbacks.append(freeze_survivors)
    # Most of a request's objects are then freed before a collection scans them.
    gc.set_threshold(_GC_ALLOCATION_THRESHOLD)


def _create_listener(host: str, port: int) -> socket.socket:
    address = (host, check_count("port", port, at_most=65_535))
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server(address, family=family)
    except OSError as error:
        raise InputError(f"Port {port} of {host} cannot be used: {error.strerror}.") from None
    # Connections inherit this. Without it, Nagle's algorithm can delay a response body by 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
