"""The FastAPI application: every route, with its validation errors and its OpenAPI schema."""

from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.routing import APIRoute
from prometheus_client.exposition import choose_encoder
from starlette.types import ASGIApp

import steadyarm
from steadyarm.live.stored import Store
from steadyarm.service import auctions, experiments, metrics
from steadyarm.service.auth import Tokens
from steadyarm.service.batching import BatchRunner
from steadyarm.service.console import create_console_router
from steadyarm.service.dispatcher import Dispatcher
from steadyarm.service.endpoint import Endpoint
from steadyarm.service.routes import AdminRoute, TrafficRoute
from steadyarm.service.schemas import ERROR_RESPONSES


def create_app(store: Store, tokens: Tokens | None = None) -> FastAPI:
    """The ASGI application. Without tokens it must be reachable from this machine only."""
    dispatcher = Dispatcher(store, tokens or Tokens())

    def create_middleware(app: ASGIApp) -> ASGIApp:
        dispatcher.fallback = app
        return dispatcher

    app = create_fallback_app(dispatcher)
    app.add_middleware(create_middleware)
    return app


def create_fallback_app(dispatcher: Dispatcher) -> FastAPI:
    """The application behind `dispatcher`, to which this adds the auctions' traffic."""
    store = dispatcher.store
    app = _Application(
        title="steadyarm", version=steadyarm.__version__, docs_url=None, redoc_url=None
    )
    app.state.tokens = dispatcher.tokens
    traffic, admin = (
        APIRouter(route_class=route, tags=[route.role], responses=ERROR_RESPONSES)
        for route in (TrafficRoute, AdminRoute)
    )
    for path, call, response_model, method, is_public in dispatcher.endpoints:
        router = app.router if is_public else traffic
        router.add_api_route(path, call, response_model=response_model, methods=[method])
    experiments.add_admin_routes(admin, store, dispatcher.runner)

    start, auction_runner = len(traffic.routes), BatchRunner(store, auctions.StoredAuction)
    auctions.add_traffic_routes(traffic, auction_runner)
    auctions.add_admin_routes(admin, store, auction_runner)
    for route in traffic.routes[start:]:
        if isinstance(route, APIRoute):
            dispatcher.add_endpoint(Endpoint(route.path, route.endpoint, route.response_model))

    @admin.delete("/auctions/{name}", status_code=204)
    def delete_auction(name: str) -> None:
        """Delete an auction with all of its events, which are its billing records."""
        store.delete(name, auctions.StoredAuction.kind)

    dispatcher.registry.register(metrics.ExperimentCollector(store))

    @traffic.get("/metrics", response_class=Response)
    def get_metrics(request: Request) -> Response:
        encode, media_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(dispatcher.registry), media_type=media_type)

    for router in (traffic, admin, create_console_router(store)):
        app.include_router(router)
    return app


class _Application(FastAPI):
    def openapi(self) -> dict[str, Any]:
        schema = super().openapi()
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        schema["security"] = [{"token": []}, {}]
        return schema
