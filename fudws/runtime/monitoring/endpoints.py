"""/metrics and /health, which `fudws serve` answers if `monitoring.toml` gives an address."""

from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from fudws.runtime.monitoring.health import health_problems
from fudws.runtime.monitoring.metrics import read_metrics
from fudws.runtime.web import LOOPBACK_NAMES
from fudws_core.addresses import Address
from fudws_core.errors import FudwsError
from server_app.workspace.following import Follower


def monitoring_app(follower: Follower, address: Address) -> Starlette:
    def metrics(request: Request) -> Response:
        with follower.reading() as workspace:
            return Response(read_metrics(workspace), media_type=CONTENT_TYPE_LATEST)

    def health(request: Request) -> Response:
        with follower.reading() as workspace:
            if problems := health_problems(workspace):
                raise FudwsError(problems)
        return PlainTextResponse("healthy\n")

    def unhealthy(request: Request, error: Exception) -> Response:
        """Whoever reaches this port is not told the reasons, which hold paths."""
        return PlainTextResponse("unhealthy: `fudws health WORKSPACE` says why\n", 503)

    # A web page could otherwise read a loopback port, under a name of its own.
    hosts = [*LOOPBACK_NAMES, address.host] if address.is_loopback else ["*"]
    return Starlette(
        routes=[Route("/metrics", metrics), Route("/health", health)],
        middleware=[Middleware(TrustedHostMiddleware, allowed_hosts=hosts)],
        exception_handlers={FudwsError: unhealthy, OSError: unhealthy},
    )
