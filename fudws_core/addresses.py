"""HOST[:PORT], as people type it."""

import ipaddress
import re
from contextlib import suppress
from typing import NamedTuple

FLEET_PORT = 9092
HOST_NAME = re.compile(r"(?=.{1,253}$)([a-z0-9_][a-z0-9_-]{0,62}\.)*[a-z][a-z0-9_-]{0,62}")
HOST_AND_PORT = re.compile(r"(?:\[(?P<v6>[0-9a-f:.]+)\]|(?P<host>[^:]+))(?::(?P<port>\d{1,5}))?")


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def ip(self) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
        with suppress(ValueError):
            return ipaddress.ip_address(self.host)
        return None

    @property
    def is_loopback(self) -> bool:
        return self.ip.is_loopback if self.ip else self.host == "localhost"


def parse_address(text: str) -> Address:
    if match := HOST_AND_PORT.fullmatch(text.lower()):
        address = Address(match["v6"] or match["host"], int(match["port"] or FLEET_PORT))
        if (address.ip or HOST_NAME.fullmatch(address.host)) and 0 < address.port < 65536:
            return address
    raise ValueError("write HOST or HOST:PORT, with no scheme, and an IPv6 address in brackets")
