"""Everything that we change inside Flower. It rests on the exact pin.

Stock Flower sleeps for fixed times that add up to several seconds a round, and finishes a round
that the coordinator has given up before it looks at the next.
"""

import time
from collections.abc import Callable
from importlib import import_module
from types import SimpleNamespace
from typing import Any

from flwr.supercore.inflatable import inflatable_utils

# The least that the SuperLink accepts. A silo counts as offline after two.
HEARTBEAT_SECONDS = 10
RECONNECT_SECONDS = 3
SHORTEST_PAUSE, LONGEST_PAUSE = 0.02, 1.0


def replace(module: str, name: str, value: object) -> Any:
    """Returns the original, and so fails if Flower has no such name."""
    original = getattr(import_module(module), name)
    setattr(import_module(module), name, value)
    return original


def shorten_pull_backoff() -> None:
    """A message is announced before its content has arrived, so the first pull often misses."""
    for pull in (inflatable_utils.pull_objects, inflatable_utils.pull_and_inflate_object_from_tree):
        pull.__kwdefaults__.update(  # type: ignore[union-attr]
            initial_backoff=SHORTEST_PAUSE, backoff_cap=LONGEST_PAUSE, max_tries_per_object=None
        )


class NodeLoop:
    """Hooks in the SuperNode's loop, which is: pull a message, wait for its reply, push that."""

    MODULE = "flwr.supernode.start_client_internal"

    def __init__(
        self,
        on_contact: Callable[[], object],
        on_task: Callable[[], object],
        on_newer_task: Callable[[], object],
    ) -> None:
        self.on_contact, self.on_task, self.on_newer_task = on_contact, on_task, on_newer_task
        self.working = False
        self.next_message: object = None
        self.last_busy = self.last_asked = time.monotonic()
        self.stock_pull = replace(self.MODULE, "_pull_and_store_message", self.pull)
        replace(self.MODULE, "time", SimpleNamespace(sleep=self.pause))

    def ask(self) -> object:
        message = self.stock_receive()
        self.last_asked = time.monotonic()
        self.on_contact()
        return message

    def receive(self) -> object:
        message, self.next_message = self.next_message or self.ask(), None
        return message

    def pull(self, receive: Callable[[], object], **arguments: Any) -> int | None:
        if self.working:
            self.last_busy = time.monotonic()
        self.stock_receive = receive
        run = self.stock_pull(receive=self.receive, **arguments)
        self.working = run is not None
        if self.working:
            self.on_task()
        return run

    def pause(self, _stock_seconds: float) -> None:
        now = time.monotonic()
        if not self.working:
            # Rounds follow each other closely, and operations do not.
            return time.sleep(min(SHORTEST_PAUSE + (now - self.last_busy) / 10, LONGEST_PAUSE))
        if not self.next_message and now - self.last_asked > LONGEST_PAUSE:
            self.next_message = self.ask()
            if self.next_message:
                self.on_newer_task()
        return time.sleep(SHORTEST_PAUSE)


def tune_connection(open_channel: Callable[[Any], Any]) -> None:
    """`open_channel` takes the interceptors that sign each call."""
    connection = "flwr.client.grpc_rere_client.connection"
    replace(connection, "create_channel", lambda interceptors, **_: open_channel(interceptors))
    for module in (connection, "flwr.supercore.heartbeat"):
        replace(module, "HEARTBEAT_DEFAULT_INTERVAL", HEARTBEAT_SECONDS)
    replace("flwr.supercore.retry.grpc_retry", "MAX_RETRY_DELAY", RECONNECT_SECONDS)
