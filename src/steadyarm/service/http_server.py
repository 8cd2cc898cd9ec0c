"""Uvicorn's server for the dispatcher, which builds the fallback application in the background."""

import asyncio
import signal
import socket
from types import FrameType

import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send

from steadyarm.live.stored import Store
from steadyarm.service.auth import Tokens
from steadyarm.service.batching import run_in_thread
from steadyarm.service.connections import TimedProtocol
from steadyarm.service.dispatcher import Dispatcher
lazy from steadyarm.service.app import create_fallback_app

# How long running requests may take after a signal. Kubernetes kills a process after 30 seconds.
_SIGTERM_TIMEOUT_SECONDS, _SIGINT_TIMEOUT_SECONDS = 25, 3
# Building the application competes for the GIL, so the requests that waited for the start go first.
_FALLBACK_DELAY_SECONDS = 0.5


class HttpServer(uvicorn.Server):
    def __init__(self, store: Store, tokens: Tokens) -> None:
        self._dispatcher = Dispatcher(store, tokens)
        self._dispatcher.fallback = self._call_fallback
        self._fallback: asyncio.Future[ASGIApp] | None = None
        config = uvicorn.Config(
            self._dispatcher,
            http=TimedProtocol,
            ws="none",
            lifespan="off",
            log_level="warning",
            access_log=False,
            proxy_headers=False,
        )
        config.load()
        super().__init__(config)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        asyncio.get_running_loop().call_later(_FALLBACK_DELAY_SECONDS, self._build_fallback)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        is_interactive = sig == signal.SIGINT
        timeout = _SIGINT_TIMEOUT_SECONDS if is_interactive else _SIGTERM_TIMEOUT_SECONDS
        self.config.timeout_graceful_shutdown = timeout
        super().handle_exit(sig, frame)

    def _build_fallback(self) -> asyncio.Future[ASGIApp]:
        if self._fallback is None:
            self._fallback = run_in_thread(lambda: create_fallback_app(self._dispatcher))
        return self._fallback

    async def _call_fallback(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = await asyncio.shield(self._build_fallback())
        await app(scope, receive, send)
