"""Serving a web application on a socket of our own, so that a taken port is a clear error."""

import socket

import uvicorn
from starlette.types import ASGIApp

from fudws_core.addresses import Address
from fudws_core.errors import FudwsError

LOOPBACK_NAMES = ("127.0.0.1", "localhost")


def listen_on(address: Address) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        listener = socket.create_server(address, family=family)
    except OSError as error:
        raise FudwsError(
            f"Cannot listen on {address}: {error.strerror}. Stop whatever uses that port, or "
            "choose another."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve_http(app: ASGIApp, listener: socket.socket) -> None:
    # An access log would hold the console's tokens.
    config = uvicorn.Config(
        app, log_config=None, log_level="warning", access_log=False, server_header=False, ws="none"
    )
    uvicorn.Server(config).run([listener])
