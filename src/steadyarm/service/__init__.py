"""Stored experiments and auctions over HTTP.

`server` runs a `Dispatcher`, which answers the valid requests of `traffic`, `ofrep` and `health`
without importing FastAPI. It passes all other requests to the FastAPI application of `app`.
"""

from steadyarm.core.extras import require_extra
lazy from steadyarm.service.app import create_app
lazy from steadyarm.service.auth import Tokens
lazy from steadyarm.service.demo import serve_demo
lazy from steadyarm.service.server import serve

require_extra("serve", "The service", "fastapi", "prometheus_client", "uvicorn")

__all__ = ["Tokens", "create_app", "serve", "serve_demo"]
