"""How a silo dials the coordinator: TLS always, directly or through an HTTP proxy."""

import os
import ssl
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self
from urllib.request import getproxies_environment, proxy_bypass

import grpc

from fudws_core.addresses import Address, parse_address
from fudws_core.errors import FudwsError
from fudws_core.policy import SiloHome

CHANNEL_OPTIONS = {
    "grpc.max_send_message_length": -1,
    "grpc.max_receive_message_length": -1,
    # A connection that a firewall has dropped in silence would otherwise be waited on for ever.
    "grpc.keepalive_time_ms": 60_000,
    "grpc.max_reconnect_backoff_ms": 3_000,
}


@dataclass(frozen=True)
class Route:
    address: Address
    ca: str
    proxy: str

    @classmethod
    def of(cls, home: SiloHome) -> Self:
        policy = home.policy
        if not policy.address:
            raise FudwsError(
                f"{home.folder / 'silo.toml'} gives no address. Use the kit that the operator "
                "wrote with `fudws silo add`."
            )
        address = parse_address(policy.address)
        if not policy.proxy and not proxy_bypass(address.host):
            from_environment = getproxies_environment().get("https", "")
            policy = policy.changed({"proxy": from_environment}, "https_proxy")
        try:
            ssl.create_default_context(cafile=home.ca)
        except OSError:
            raise FudwsError(f"{home.ca} is missing or damaged. Copy it from the kit.") from None
        return cls(address, home.ca.read_text(), policy.proxy)

    def open_channel(self, signers: Sequence[grpc.UnaryUnaryClientInterceptor]) -> grpc.Channel:
        proxy = {"grpc.http_proxy": self.proxy} if self.proxy else {"grpc.enable_http_proxy": 0}
        credentials = grpc.ssl_channel_credentials(self.ca.encode())
        options = [*CHANNEL_OPTIONS.items(), *proxy.items()]
        channel = grpc.secure_channel(f"dns:///{self.address}", credentials, options)
        return grpc.intercept_channel(channel, *signers)


def ignore_proxy_variables() -> None:
    """Once the route is known they could only divert it, or the silo's own loopback traffic."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]
