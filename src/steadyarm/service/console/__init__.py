"""The console: server-rendered pages that have no script and load nothing else."""

from fastapi import APIRouter

from steadyarm.live.stored import Store
from steadyarm.service.console import actions, creation, views
from steadyarm.service.console.routing import ConsoleRoute


def create_console_router(store: Store) -> APIRouter:
    router = APIRouter(route_class=ConsoleRoute, tags=["console"])
    for module in (views, creation, actions):
        module.add_routes(router, store)
    return router
