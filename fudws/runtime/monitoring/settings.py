"""`monitoring.toml`, which is optional. Unlike `fudws.toml`, it is never sent to a silo."""

from typing import Self
from urllib.parse import urlsplit

from pydantic import field_validator

from fudws_core.addresses import Address, parse_address
from fudws_core.errors import FudwsError
from fudws_core.settings import Options, setting
from server_app.workspace import Workspace

FILE = "monitoring.toml"


class Monitoring(Options):
    webhook: str = setting("", "The URL that is told of requests, erasures and trouble.")
    away_hours: float = setting(24.0, "How long a silo may be silent before that is told.", gt=0)
    listen: str = setting("", "HOST:PORT at which `fudws serve` answers /metrics and /health.")

    @field_validator("listen")
    @classmethod
    def must_name_a_port(cls, text: str) -> str:
        if text and not text.endswith(f":{parse_address(text).port}"):
            raise ValueError("write HOST:PORT, such as 127.0.0.1:9464")
        return text

    @classmethod
    def of(cls, workspace: Workspace) -> Self:
        path = workspace.folder / FILE
        monitoring = cls.read(path) if path.exists() else cls()
        # Not a validator, whose message would repeat the URL. That is often a secret.
        if monitoring.webhook and not is_private_url(monitoring.webhook):
            raise FudwsError(
                f"The webhook in {path} must be an https:// URL, as it is told silos' names. "
                "http:// will do only for this machine's loopback."
            )
        return monitoring


def is_private_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        host = Address(parts.hostname or "", parts.port or 0)
    except ValueError:
        return False
    is_local = parts.scheme == "http" and host.is_loopback
    return bool(host.host) and (parts.scheme == "https" or is_local)
