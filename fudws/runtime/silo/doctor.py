"""What stands between a silo and its coordinator, checked one step at a time."""

import base64
import http.client
import os
import socket
import ssl
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import UTC, datetime
from urllib.parse import unquote, urlsplit

from fudws.runtime.flower.supernode import TIMEOUT, ask_about_key
from fudws.runtime.silo.health import check_approval
from fudws.runtime.silo.route import Route, ignore_proxy_variables
from fudws_core.addresses import Address
from fudws_core.errors import FudwsError, explain
from fudws_core.keys import fingerprint, read_public_key, read_silo_key
from fudws_core.policy import SiloHome
from fudws_core.records import Record

# OpenSSL's verification codes.
NOT_YET_VALID, EXPIRED, WRONG_NAME, WRONG_IP = 9, 10, 62, 64


class Finding(Record):
    check: str
    passed: bool
    detail: str


def examine(home: SiloHome) -> Iterator[Finding]:
    for name, check in LOCAL_CHECKS.items():
        yield attempt(name, lambda check=check: check(home))  # type: ignore[misc]
    line = ConnectionCheck(home)
    for name, step in line.steps().items():
        yield (finding := attempt(name, step))
        if not finding.passed:
            return


def attempt(name: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(check=name, passed=True, detail=check())
    except (FudwsError, OSError) as error:
        return Finding(check=name, passed=False, detail=explain(error))


def check_images(home: SiloHome) -> str:
    if not home.images.exists():
        raise FudwsError(f"{home.images} does not exist. Set `images` in silo.toml.")
    if home.images.is_dir() and not any(home.images.iterdir()):
        raise FudwsError(f"{home.images} is empty. Set `images` in silo.toml.")
    for path in (home.images, *home.images.rglob("*")):
        if not os.access(path, os.R_OK | os.X_OK if path.is_dir() else os.R_OK):
            raise FudwsError(f"User {os.getuid()} may not read {path}. Change its permissions.")
    return f"{home.images} is readable. `fudws check` looks inside."


def check_state(home: SiloHome) -> str:
    try:
        home.state.mkdir(parents=True, exist_ok=True, mode=0o700)
        tempfile.TemporaryFile(dir=home.state).close()
    except OSError as error:
        raise FudwsError(
            f"User {os.getuid()} cannot write to {home.state}: {error.strerror}. Change its "
            "permissions, or set `state` in silo.toml."
        ) from None
    return f"{home.state} is writable." + " This silo has withdrawn." * home.withdrawn.exists()


def check_key(home: SiloHome) -> str:
    read_silo_key(home)
    if home.key.stat().st_mode & 0o077:
        raise FudwsError(f"Other users may read {home.key}. Give it permissions 600.")
    return f"{home.key} is private."


def check_device(_: SiloHome) -> str:
    from fudws_core.training.recipe import cuda_problem

    problem = cuda_problem()
    return f"Training uses the CPU: {problem}" if problem else "Training uses a CUDA GPU."


LOCAL_CHECKS = {
    "images": check_images,
    "state": check_state,
    "key": check_key,
    "approval": check_approval,
    "device": check_device,
}


def time_here() -> str:
    return f"This machine's clock says {datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC."


class ConnectionCheck:
    """The way to the coordinator. Each step needs the one before it."""

    def __init__(self, home: SiloHome) -> None:
        self.home = home

    def steps(self) -> dict[str, Callable[[], str]]:
        return {
            "route": self.read_route,
            "name look-up": self.look_up,
            "connection": self.connect,
            "certificate": self.shake_hands,
            "clock": self.call,
            "enrolment": self.check_enrolment,
        }

    def read_route(self) -> str:
        self.route = Route.of(self.home)
        ignore_proxy_variables()
        self.proxy = urlsplit(self.route.proxy)
        if not self.route.proxy:
            self.first_hop, self.hop_name = self.route.address, "coordinator"
            return f"{self.route.address}, with no proxy."
        self.first_hop = Address(str(self.proxy.hostname), self.proxy.port or 0)
        self.hop_name = "proxy"
        return f"{self.route.address}, through the proxy {self.first_hop}."

    def look_up(self) -> str:
        try:
            found = socket.getaddrinfo(*self.first_hop)
        except (socket.gaierror, UnicodeError):
            raise FudwsError(
                f"The name of the {self.hop_name}, {self.first_hop.host}, is unknown here. Check "
                "`address` and `proxy` in silo.toml, and this machine's DNS."
            ) from None
        return f"{self.first_hop.host} is {found[0][4][0]}."

    def dial(self) -> socket.socket:
        try:
            line = socket.create_connection(self.first_hop, TIMEOUT)
        except OSError as error:
            raise FudwsError(
                f"Cannot reach the {self.hop_name} at {self.first_hop}: {explain(error)} It may be "
                "down, a firewall may block the port, or `proxy` in silo.toml may need setting."
            ) from None
        if self.route.proxy:
            self.tunnel(line)
        return line

    def tunnel(self, line: socket.socket) -> None:
        target = self.route.address
        request = f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n"
        if self.proxy.username:
            login = unquote(f"{self.proxy.username}:{self.proxy.password or ''}")
            request += f"Proxy-Authorization: Basic {base64.b64encode(login.encode()).decode()}\r\n"
        with closing(http.client.HTTPResponse(line, method="CONNECT")) as response:
            try:
                line.sendall(f"{request}\r\n".encode())
                response.begin()
                answer = f"{response.status} {response.reason}"
            except (OSError, http.client.HTTPException):
                answer = "nothing that an HTTP proxy would"
        if not answer.startswith("200"):
            line.close()
            raise FudwsError(
                f"The proxy answered {answer}. It must allow CONNECT to {target}, which must be "
                "up. 407 means that `proxy` in silo.toml needs a user and a password."
            )

    def connect(self) -> str:
        self.dial().close()
        return f"{self.route.address} accepts connections."

    def shake_hands(self) -> str:
        context = ssl.create_default_context(cadata=self.route.ca)
        context.set_alpn_protocols(["h2"])
        try:
            with context.wrap_socket(self.dial(), server_hostname=self.route.address.host) as line:
                return f"Valid until {(line.getpeercert() or {})['notAfter']}."
        except ssl.SSLCertVerificationError as error:
            if error.verify_code in (NOT_YET_VALID, EXPIRED):
                remedy = f"{time_here()} If that is right, the operator must run `fudws renew`."
            elif error.verify_code in (WRONG_NAME, WRONG_IP):
                remedy = "Use the kit's address, or have this one added: `fudws renew --address`."
            else:
                remedy = (
                    f"{self.home.ca} is another federation's, or a proxy inspects TLS and must "
                    "make an exception for this address."
                )
            raise FudwsError(f"Refused: {error.verify_message.rstrip('.')}. {remedy}") from None
        except OSError:
            raise FudwsError(f"{self.route.address} does not speak TLS. Check the port.") from None

    def call(self) -> str:
        self.key_status = ask_about_key(read_silo_key(self.home), self.route.open_channel)
        if self.key_status == "wrong clock":
            raise FudwsError(
                f"{time_here()} That is over 5 seconds ahead of the coordinator's, or over "
                "5 minutes behind it. Synchronise both with NTP."
            )
        if self.key_status == "no answer":
            raise FudwsError(
                f"{self.route.address} does not answer as a coordinator does. Check `address` in "
                "silo.toml with the operator."
            )
        return "Close enough to the coordinator's."

    def check_enrolment(self) -> str:
        key = fingerprint(read_public_key(self.home.public_key))
        if self.key_status == "enrolled":
            return f"Key {key} is enrolled."
        raise FudwsError(
            f"Key {key} is not enrolled, or has been revoked. To join, send "
            f"{self.home.public_key} to the operator."
        )
