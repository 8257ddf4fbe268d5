"""Who may see and do what.

The token begins every path. A cookie would not do: a browser sends that to every port of a host,
and with the requests that other sites make.
"""

import hmac
import secrets
from dataclasses import dataclass, field

from starlette.middleware.base import RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from fudws.runtime.web import LOOPBACK_NAMES

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}
READ_ONLY = "This address is read-only. Ask the operator to do that."


@dataclass(frozen=True)
class Tokens:
    operator: str = field(default_factory=lambda: secrets.token_hex(16), repr=False)
    officer: str = field(default_factory=lambda: secrets.token_hex(16), repr=False)


def is_from_another_site(request: Request) -> bool:
    """Another port of this machine is another site too. A script sends neither header."""
    own = f"http://{request.headers['host']}"
    site = request.headers.get("sec-fetch-site", "same-origin")
    return site != "same-origin" or request.headers.get("origin", own) != own


def refusal(request: Request, tokens: Tokens) -> str | None:
    """It also notes in `request.state` who is asking."""
    # A site can make its own name lead to this machine, but the browser still sends that name.
    if request.headers.get("host", "").split(":")[0] not in LOOPBACK_NAMES:
        return "The console answers only as 127.0.0.1 or localhost."
    given = request.scope["path"].removeprefix("/").split("/")[0]
    is_operator, is_officer = (
        hmac.compare_digest(given.encode(errors="replace"), token.encode())
        for token in (tokens.operator, tokens.officer)
    )
    if not (is_operator or is_officer):
        return "Open the whole address that `fudws console` printed when it last started."
    request.state.base, request.state.can_act = f"/{given}", is_operator
    if request.method in ("GET", "HEAD"):
        return None
    if is_from_another_site(request):
        return "Another site tried to act through the console. Nothing was changed."
    return None if is_operator else READ_ONLY


async def guard(tokens: Tokens, request: Request, call_next: RequestResponseEndpoint) -> Response:
    reason = refusal(request, tokens)
    response = PlainTextResponse(reason, 403) if reason else await call_next(request)
    response.headers.update(HEADERS)
    return response
