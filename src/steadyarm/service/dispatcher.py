"""The outermost ASGI layer. It limits and times every request, and answers valid traffic itself.

FastAPI's routing and dependency resolution cost more than the rest of a decision, and importing it
would delay the first one. Any other request goes to `fallback`, which also reports invalid bodies.
"""

import re
import time
from contextlib import suppress
from typing import Any, NamedTuple, get_args, get_type_hints

from prometheus_client import CollectorRegistry, Histogram
from pydantic import BaseModel, ValidationError
from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from steadyarm.live.stored import Experiment, Store
from steadyarm.service import health, ofrep, traffic
from steadyarm.service.auth import Tokens
from steadyarm.service.batching import BatchRunner
from steadyarm.service.endpoint import Endpoint
from steadyarm.service.errors import create_error_response

MAX_BODY_BYTES = 2**20
_JSON_MEDIA_TYPE = "application/json"
_LATENCY_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0)


class _Route(NamedTuple):
    pattern: re.Pattern[str]
    endpoint: Endpoint
    parameters: set[str]
    body_model: type[BaseModel] | None


class Dispatcher:
    fallback: ASGIApp

    def __init__(self, store: Store, tokens: Tokens) -> None:
        self.store, self.tokens, self.runner = store, tokens, BatchRunner(store, Experiment)
        self.registry = CollectorRegistry()
        self._latencies = Histogram(
            "steadyarm_request_seconds",
            "Request latency in seconds.",
            ["route", "status"],
            buckets=_LATENCY_BUCKETS,
            registry=self.registry,
        )
        self.endpoints = [
            *traffic.create_endpoints(self.runner),
            *ofrep.create_endpoints(store, self.runner),
            health.create_endpoint(store),
        ]
        self._routes: list[_Route] = []
        for endpoint in self.endpoints:
            self.add_endpoint(endpoint)

    def add_endpoint(self, endpoint: Endpoint) -> None:
        pattern = re.compile(re.sub(r"{(\w+)}", r"(?P<\1>[^/]+)", endpoint.path))
        hints = get_type_hints(endpoint.call)
        model = next(iter(get_args(hint)), hint) if (hint := hints.get("body")) else None
        self._routes.append(_Route(pattern, endpoint, set(hints), model))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.fallback(scope, receive, send)
            return
        start, status, body_size = time.perf_counter(), 500, 0

        async def receive_within_limit() -> Message:
            nonlocal body_size
            message = await receive()
            if (body_size := body_size + len(message.get("body", b""))) > MAX_BODY_BYTES:
                raise HTTPException(413, f"body: At most {MAX_BODY_BYTES:,} bytes are accepted.")
            return message

        async def send_and_record_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            app = await self._dispatch(Request(scope, receive_within_limit))
            await app(scope, receive_within_limit, send_and_record_status)
        finally:
            # The route's template, unlike the path, bounds the label cardinality.
            route = getattr(scope.get("route"), "path", "other")
            self._latencies.labels(route, status).observe(time.perf_counter() - start)

    async def _dispatch(self, request: Request) -> ASGIApp:
        """The response, or the application that gives it."""
        scope = request.scope
        path, method = scope["path"].removeprefix(scope.get("root_path", "")), scope["method"]
        for route in self._routes:
            if (match := route.pattern.fullmatch(path)) and method == route.endpoint.method:
                scope["route"] = route.endpoint
                try:
                    return await self._call_endpoint(route, request, match.groupdict())
                except ClientDisconnect:
                    return Response(status_code=400)
                except Exception as error:
                    return create_error_response(error)
        return self.fallback

    async def _call_endpoint(
        self, route: _Route, request: Request, arguments: dict[str, Any]
    ) -> ASGIApp:
        if not route.endpoint.is_public:
            self.tokens.authorize(request, "traffic")
        if route.body_model:
            content = await request.body()
            media_type = request.headers.get("content-type", "").partition(";")[0]
            with suppress(ValidationError):
                if media_type == _JSON_MEDIA_TYPE or not content:
                    arguments["body"] = route.body_model.model_validate_json(content or b"{}")
            if "body" not in arguments:
                return self._replay_body(content)
        if "idempotency_key" in route.parameters:
            arguments["idempotency_key"] = request.headers.get("idempotency-key")
        if "request" in route.parameters:
            arguments["request"] = request
        if isinstance(result := await route.endpoint.call(**arguments), Response):
            return result
        return Response(to_json(result), media_type=_JSON_MEDIA_TYPE)

    def _replay_body(self, content: bytes) -> ASGIApp:
        """`fallback`, for a request whose body has already been received."""
        messages = [{"type": "http.request", "body": content}]

        async def call_fallback(scope: Scope, receive: Receive, send: Send) -> None:
            async def receive_again() -> Message:
                return messages.pop() if messages else await receive()

            await self.fallback(scope, receive_again, send)

        return call_fallback
