"""FastAPI's route classes, which authorize before they read the body, and convert errors."""

from collections.abc import Callable, Coroutine
from typing import Any, ClassVar

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException

from steadyarm.service.auth import Role
from steadyarm.service.errors import create_error_response, format_validation_errors


class AdminRoute(APIRoute):
    role: ClassVar[Role] = "admin"

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()

        async def authorize_and_handle(request: Request) -> Response:
            try:
                self._authorize(request)
                return await handler(request)
            except RequestValidationError as error:
                return self._respond_to_error(request, _convert_validation_error(error))
            except Exception as error:
                return self._respond_to_error(request, error)

        return authorize_and_handle

    def _authorize(self, request: Request) -> None:
        request.app.state.tokens.authorize(request, self.role)

    def _respond_to_error(self, request: Request, error: Exception) -> Response:
        return create_error_response(error)


class TrafficRoute(AdminRoute):
    role: ClassVar[Role] = "traffic"


def _convert_validation_error(error: RequestValidationError) -> HTTPException:
    if isinstance(error.body, bytes):
        return HTTPException(415, "body: Content-Type must be application/json.")
    first_error = error.errors()[0]
    if first_error["type"] == "json_invalid":
        position, reason = first_error["loc"][-1], first_error["ctx"]["error"]
        return HTTPException(400, f"body: Invalid JSON at character {position}: {reason}.")
    errors = [item | {"loc": item["loc"][1:]} for item in error.errors()]
    return HTTPException(422, format_validation_errors(errors, root_name="body"))
