"""Authorization by role. Without tokens, only loopback requests are accepted."""

import base64
import hmac
import ipaddress
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal

from starlette.exceptions import HTTPException
from starlette.requests import Request

from steadyarm.core.errors import InputError

Role = Literal["traffic", "admin"]

_MIN_TOKEN_LENGTH = 16
_BASIC_CHALLENGE = 'Basic realm="steadyarm"'


@dataclass(frozen=True)
class Tokens:
    """`traffic` authorizes the traffic endpoints, and `admin` authorizes all endpoints."""

    traffic: str | None = field(default=None, repr=False)
    admin: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        for token in (self.traffic, self.admin):
            if token is None:
                continue
            if len(token) < _MIN_TOKEN_LENGTH or not all("!" <= char <= "~" for char in token):
                raise InputError(
                    f"A token must be at least {_MIN_TOKEN_LENGTH} ASCII characters without "
                    "spaces. Generate one with: openssl rand -hex 24"
                )
        if self.traffic and self.traffic == self.admin:
            raise InputError("The traffic token must differ from the admin token.")

    @property
    def is_required(self) -> bool:
        return bool(self.traffic or self.admin)

    def authorize(self, request: Request, role: Role) -> None:
        """Browsers resend Basic credentials automatically, so only GET accepts them (CSRF)."""
        if not self.is_required:
            return _check_host_and_origin(request)
        is_get = request.method == "GET"
        granted_role = self._find_role(_parse_token(request, accepts_basic=is_get))
        if granted_role is None:
            challenge = _BASIC_CHALLENGE if is_get else "Bearer"
            message = "Send a valid token in the header Authorization: Bearer TOKEN."
            raise HTTPException(401, message, {"WWW-Authenticate": challenge})
        if granted_role not in (role, "admin"):
            raise HTTPException(403, "This endpoint needs the admin token, not the traffic token.")
        return None

    def authorize_console(self, request: Request) -> None:
        """Require the admin role. A same-origin POST may use Basic credentials too."""
        if request.method != "GET" and not _is_same_origin(request):
            raise HTTPException(403, "The console accepts forms from its own origin only.")
        if self.is_required and not _parse_token(request, accepts_basic=False):
            # A browser prompts again only after a 401, so the traffic token must not get a 403.
            if self._find_role(_parse_token(request, accepts_basic=True)) != "admin":
                message = (
                    "The console needs the admin token (STEADYARM_ADMIN_TOKEN) as the password, "
                    "with any user name."
                )
                raise HTTPException(401, message, {"WWW-Authenticate": _BASIC_CHALLENGE})
        else:
            self.authorize(request, "admin")

    def _find_role(self, token: bytes) -> Role | None:
        if self.admin and hmac.compare_digest(token, self.admin.encode()):
            return "admin"
        if self.traffic and hmac.compare_digest(token, self.traffic.encode()):
            return "traffic"
        return None


@lru_cache(maxsize=16)
def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.lower() == "localhost"


def _parse_token(request: Request, accepts_basic: bool) -> bytes:
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic" and accepts_basic:
        with suppress(ValueError):
            return base64.b64decode(credentials).partition(b":")[2]
    return credentials.strip().encode() if scheme.lower() == "bearer" else b""


def _is_same_origin(request: Request) -> bool:
    """Sec-Fetch-Site is unaffected by a proxy that rewrites Host.

    Browsers send it to HTTPS and loopback addresses only. Elsewhere, Origin must match Host.
    """
    if (site := request.headers.get("sec-fetch-site")) is not None:
        return site == "same-origin"
    return _does_origin_match_host(request)


def _does_origin_match_host(request: Request) -> bool:
    return request.headers.get("origin", "").partition("://")[2] == request.headers.get("host")


def _check_host_and_origin(request: Request) -> None:
    """Reject cross-origin requests and DNS rebinding."""
    host, has_origin = request.headers.get("host", ""), "origin" in request.headers
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    if not is_loopback(name) or (has_origin and not _does_origin_match_host(request)):
        raise HTTPException(403, "Without a token, Host must be loopback and Origin must match it.")
