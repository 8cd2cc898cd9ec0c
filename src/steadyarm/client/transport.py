"""JSON requests to the service, with a deadline for the whole exchange."""

import json
import os
import string
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from decimal import Decimal
from enum import Enum
from functools import cache, partial
from typing import Any
from urllib.parse import quote

import urllib3

from steadyarm.core.errors import InputError, SteadyarmError
from steadyarm.live.sources import TEXT_TYPES

DEFAULT_TIMEOUT = 0.5

_MAX_CONCURRENT_REQUESTS = 64
_MAX_QUOTED_LENGTH = 500
# An executor raises RuntimeError during shutdown, and JSON errors are a TypeError or a ValueError.
_REQUEST_ERRORS = OSError, RuntimeError, TypeError, ValueError, urllib3.exceptions.HTTPError


class ServiceError(SteadyarmError):
    """The service did not answer in time, or answered with an error.

    Attributes:
        status: the HTTP status code, or None without a response.
    """

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Transport:
    def __init__(self, url: str, token: str | None, timeout: float) -> None:
        if not (isinstance(url, str) and url.startswith(("http://", "https://"))):
            raise InputError(f"url must start with http:// or https://, not {url!r}.")
        if not (isinstance(timeout, int | float) and 0 < timeout <= 3600):
            raise InputError(f"timeout must be above 0 and at most 3600 seconds, not {timeout!r}.")
        if token is not None and not (token.isascii() and token.isprintable()):
            raise InputError("token must be printable ASCII. Remove any line break from its end.")
        self._url, self._timeout = url.rstrip("/"), timeout
        self._headers = {"Content-Type": "application/json"}
        if token:
            self._headers["Authorization"] = f"Bearer {token}"

    def post(self, *segments: str, body: dict[str, Any], key: str | None = None) -> dict[str, Any]:
        """Send `body` to the path with these segments. `key` is the idempotency key."""
        url = "/".join([self._url, *(quote(segment, safe="") for segment in segments)])
        headers = (
            self._headers
            if key is None
            else self._headers | {"Idempotency-Key": quote(str(key), string.punctuation)}
        )
        pool, executor = _get_resources(os.getpid())
        send = partial(self._send, pool, url, headers)
        try:
            # Socket timeouts cover neither name resolution nor a response in slow pieces.
            # On a timeout, `map` cancels a request that has not started.
            (response,) = executor.map(send, [body], timeout=self._timeout)
            if response.status == 200:
                return dict(response.json())
        except _REQUEST_ERRORS as error:
            cause = str(error) or f"no response within timeout={self._timeout:g} s"
            raise ServiceError(f"The request failed: {cause}.") from error
        text = response.data[:_MAX_QUOTED_LENGTH].decode(errors="replace")
        raise ServiceError(f"The service answered {response.status}: {text}", response.status)

    def _send(
        self, pool: urllib3.PoolManager, url: str, headers: dict[str, str], body: dict[str, Any]
    ) -> urllib3.BaseHTTPResponse:
        fields = {name: value for name, value in body.items() if value is not None}
        content = json.dumps(fields, default=_convert_value).encode()
        return pool.request(
            "POST", url, content, headers=headers, timeout=self._timeout, retries=False
        )


@cache
def _get_resources(process_id: int) -> tuple[urllib3.PoolManager, ThreadPoolExecutor]:
    """A forked process has none of its parent's threads, and must not share its connections."""
    executor = ThreadPoolExecutor(_MAX_CONCURRENT_REQUESTS, thread_name_prefix="steadyarm-client")
    return urllib3.PoolManager(maxsize=_MAX_CONCURRENT_REQUESTS), executor


def _convert_value(value: Any) -> object:
    """The JSON value that the service hashes as the library hashes `value`."""
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, bytes | bytearray):
        # JSON cannot hold other bytes than UTF-8, such as those of a digest.
        return value.decode(errors="backslashreplace")
    if isinstance(value, (*TEXT_TYPES, Decimal, date)):
        return str(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"a value of type {type(value).__name__} cannot be sent")
