"""Timeouts for stalled connections. Uvicorn has one only between requests."""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

#: A client has this long to start a request, and again to complete it.
REQUEST_TIMEOUT_SECONDS = 20.0
#: A client has this long to read from a full send buffer.
SEND_TIMEOUT_SECONDS = 60.0


class TimedProtocol(HttpToolsProtocol):
    """Aborts a connection that waits for its client beyond a deadline.

    Events only move the deadline, because a timer for each request would cost throughput.
    """

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._extend_deadline(REQUEST_TIMEOUT_SECONDS)
        self._timer = self.loop.call_later(REQUEST_TIMEOUT_SECONDS, self._check_deadline)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def on_message_begin(self) -> None:
        self._extend_deadline(REQUEST_TIMEOUT_SECONDS)
        super().on_message_begin()

    def on_response_complete(self) -> None:
        is_sending = self.transport.get_write_buffer_size() > 0
        self._extend_deadline(SEND_TIMEOUT_SECONDS if is_sending else REQUEST_TIMEOUT_SECONDS)
        super().on_response_complete()

    def pause_writing(self) -> None:
        self._extend_deadline(SEND_TIMEOUT_SECONDS)
        super().pause_writing()

    def _extend_deadline(self, seconds: float) -> None:
        self._client_deadline = self.loop.time() + seconds

    def _check_deadline(self) -> None:
        cycle = self.cycle
        has_request = cycle and not (cycle.more_body or cycle.response_complete)
        if (has_request or self.pipeline) and not self.flow.write_paused:
            self._extend_deadline(REQUEST_TIMEOUT_SECONDS)  # The client waits for the server.
        if (remaining := self._client_deadline - self.loop.time()) > 0:
            delay = min(remaining, REQUEST_TIMEOUT_SECONDS)
            self._timer = self.loop.call_later(delay, self._check_deadline)
        else:
            self.transport.abort()
