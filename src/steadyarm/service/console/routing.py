"""The route class of the console, which renders errors as pages."""

from http import HTTPStatus

from fastapi import Request, Response

from steadyarm.service.console.rendering import render_page
from steadyarm.service.errors import describe_error
from steadyarm.service.routes import AdminRoute


class ConsoleRoute(AdminRoute):
    def _authorize(self, request: Request) -> None:
        request.app.state.tokens.authorize_console(request)

    def _respond_to_error(self, request: Request, error: Exception) -> Response:
        if "text/html" not in request.headers.get("accept", ""):
            return super()._respond_to_error(request, error)
        status, message, headers = describe_error(error)
        title = HTTPStatus(status).phrase
        page = render_page(request, "error.html", status, title=title, message=message)
        page.headers.update(headers)
        return page
