"""Templates, their filters, and the responses of the console.

All URLs are relative, so the console also works below the path prefix of a proxy or a mount.
"""

from datetime import UTC, datetime
from urllib.parse import quote

import numpy as np
from fastapi import Request
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from steadyarm.core.text import make_printable

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; "
        "form-action 'self'; frame-ancestors 'none'"
    ),
    "X-Frame-Options": "DENY",
    "Cache-Control": "no-store",
    # With a proxy's default of "no-referrer", forms would be sent with "Origin: null".
    "Referrer-Policy": "same-origin",
}


def render_page(
    request: Request, template: str, status: int = 200, **values: object
) -> HTMLResponse:
    html = _templates.get_template(template).render(root=_get_root_url(request), **values)
    return HTMLResponse(html, status, _HEADERS)


def create_redirect(request: Request, path: str) -> RedirectResponse:
    """`path` is relative to the console's root."""
    return RedirectResponse(_get_root_url(request) + path, 303)


def format_page_path(name: str) -> str:
    return f"experiments/{quote(name, safe='')}/page"


def _get_root_url(request: Request) -> str:
    depth: int = request.scope["route"].path.count("/") - 1
    return "../" * depth or "./"


def _format_number(value: float) -> str:
    """Three significant digits, or whole units from 100 up. There is never an exponent."""
    if abs(value) >= 100:
        return f"{value:,.0f}"
    return np.format_float_positional(round(value, 9), 3, fractional=False, trim="-")


def _format_odds(probability: float) -> str:
    if probability < 1e-6:
        return "under 1 in a million"
    return f"1 in {float(f'{1 / probability:.2g}'):,.0f}"


def _format_time(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC"


def _format_quantity(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


_templates = Environment(
    loader=PackageLoader("steadyarm.service.console"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {
    "count": "{:,}".format,
    "number": _format_number,
    "odds": _format_odds,
    "page_path": format_page_path,
    "printable": make_printable,
    "quantity": _format_quantity,
    "share": "{:.1%}".format,
    "time": _format_time,
}
