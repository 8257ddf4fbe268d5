"""A deployment on loopback in which each silo has a slow link of its own.

    with deployed_behind_links(root, images_by_silo, classes, settings) as (federation, links):
        fudws("train", federation.folder)  # the links start without limits
        with limited(links) as traffic:  # 100 Mbit/s each way, and a round trip of 30 ms
            fudws("forget", federation.folder, "north", "--yes")
        print(sum(traffic.values()))

`benchmarks/` and `tests/` must be on `sys.path`.
"""

import socket
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from queue import Queue

from deployments import Deployment

from fudws_core.addresses import parse_address

PIECE_BYTES = 64 * 1024
# How far a sender may run ahead of the line, as it would into a router's buffer.
BUFFER_SECONDS = 0.02


def sleep_until(moment: float) -> None:
    time.sleep(max(0, moment - time.monotonic()))


class Line:
    """One direction of a link. Every connection over the link shares it."""

    def __init__(self) -> None:
        self.bytes = 0
        self.seconds_per_byte = self.delay = self._free_at = 0.0
        self._lock = threading.Lock()

    def carry(self, source: socket.socket, target: socket.socket) -> None:
        """Until `source` ends."""
        under_way: Queue[tuple[float, bytes]] = Queue(maxsize=256)
        arrivals = threading.Thread(target=self._deliver, args=(under_way, target), daemon=True)
        arrivals.start()
        with suppress(OSError):
            while piece := source.recv(PIECE_BYTES):
                with self._lock:
                    self.bytes += len(piece)
                    start = max(self._free_at, time.monotonic())
                    self._free_at = sent = start + len(piece) * self.seconds_per_byte
                under_way.put((sent + self.delay, piece))
                sleep_until(sent - BUFFER_SECONDS)
        under_way.put((0, b""))
        arrivals.join()

    def _deliver(self, under_way: Queue[tuple[float, bytes]], target: socket.socket) -> None:
        for arrival, piece in iter(under_way.get, (0, b"")):
            sleep_until(arrival)
            with suppress(OSError):
                target.sendall(piece)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)


class Link:
    """Relays `address` to a port on loopback. It has no losses, and no TCP slow start."""

    def __init__(self, port: int) -> None:
        self.up, self.down, self._port = Line(), Line(), port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"localhost:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    @property
    def bytes(self) -> int:
        """In both directions, with those of TLS and gRPC."""
        return self.up.bytes + self.down.bytes

    def limit(self, megabits: float, round_trip: float) -> None:
        for line in (self.up, self.down):
            line.seconds_per_byte, line.delay = 8 / (megabits * 1e6), round_trip / 2

    def unlimit(self) -> None:
        self.limit(float("inf"), 0)

    def close(self) -> None:
        with self._listener, suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                silo, _ = self._listener.accept()
                threading.Thread(target=self._relay, args=(silo,), daemon=True).start()

    def _relay(self, silo: socket.socket) -> None:
        with silo, suppress(OSError), socket.create_connection(("127.0.0.1", self._port)) as far:
            for end in (silo, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            down = threading.Thread(target=self.down.carry, args=(far, silo), daemon=True)
            down.start()
            self.up.carry(silo, far)
            down.join()


@contextmanager
def limited(
    links: Mapping[str, Link], megabits: float = 100, round_trip: float = 0.03
) -> Iterator[dict[str, int]]:
    """Once the block has ended, what it yields holds the bytes that crossed each silo's link."""
    before, traffic = {silo: link.bytes for silo, link in links.items()}, {}
    for link in links.values():
        link.limit(megabits, round_trip)
    try:
        yield traffic
    finally:
        for silo, link in links.items():
            link.unlimit()
            traffic[silo] = link.bytes - before[silo]


@contextmanager
def deployed_behind_links(
    root: Path, images_by_silo: Mapping[str, Path], classes: list[str], settings: dict[str, object]
) -> Iterator[tuple[Deployment, dict[str, Link]]]:
    """Yields once `fudws serve` has heard from every silo."""
    with ExitStack() as stack:
        federation, links = Deployment(root, classes, settings), {}
        port = parse_address(federation.address).port
        for silo, images in images_by_silo.items():
            links[silo] = stack.enter_context(closing(Link(port)))
            federation.enrol(silo, images)
            federation.set_policy(silo, address=links[silo].address)
        stack.enter_context(closing(federation)).start_everything()
        yield federation, links
