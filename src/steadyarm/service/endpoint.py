from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple


class Endpoint(NamedTuple):
    """A route that the dispatcher and FastAPI share. Unless it is public, it is for traffic.

    `call` takes the path's parameters, and any of `body`, `idempotency_key` and `request`. It
    returns a `Response`, or a JSON value that `response_model` describes.
    """

    path: str
    call: Callable[..., Awaitable[Any]]
    response_model: Any = None
    method: str = "POST"
    is_public: bool = False
