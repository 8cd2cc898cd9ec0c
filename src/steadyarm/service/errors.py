"""Error responses, as a status code and `{"detail": message}`."""

import json
import logging
from collections.abc import Mapping, Sequence
from typing import Any

from starlette.exceptions import HTTPException
from starlette.responses import Response

from steadyarm.core.errors import InputError, UnknownDecisionError
from steadyarm.core.text import shorten_name
from steadyarm.storage.errors import (
    NameTakenError,
    StorageError,
    UnknownNameError,
    UnreadableLogError,
)

_MAX_LISTED_ERRORS = 5

_STATUS_CODES = {
    UnknownNameError: 404,
    UnknownDecisionError: 404,
    NameTakenError: 409,
}

_logger = logging.getLogger(__name__)


def create_error_response(error: Exception) -> Response:
    status, message, headers = describe_error(error)
    # json.dumps escapes to ASCII, since a message may quote text that is not valid Unicode.
    return Response(json.dumps({"detail": message}), status, headers, "application/json")


def describe_error(error: Exception) -> tuple[int, str, Mapping[str, str]]:
    """The status, message and headers. A server error may name files, so it is only logged."""
    if isinstance(error, HTTPException):
        return error.status_code, error.detail, error.headers or {}
    if isinstance(error, InputError):
        return _STATUS_CODES.get(type(error), 422), str(error), {}
    if not isinstance(error, StorageError):
        _logger.error("A request failed.", exc_info=error)
        return 500, f"Internal {type(error).__name__}. See the server log.", {}
    _logger.error("%s", error)
    if isinstance(error, UnreadableLogError):
        return 500, "Its stored data cannot be loaded. See the server log.", {}
    return 503, "The database failed, so nothing is acknowledged. Try again.", {}


def format_validation_errors(errors: Sequence[Mapping[str, Any]], root_name: str) -> str:
    """Prefix each Pydantic error with its field path, such as "arms.3", or with `root_name`."""
    messages = []
    for error in errors[:_MAX_LISTED_ERRORS]:
        path = ".".join(shorten_name(str(part)) for part in error["loc"])
        messages.append(f"{path or root_name}: {error['msg']}.")
    return " ".join(messages)
