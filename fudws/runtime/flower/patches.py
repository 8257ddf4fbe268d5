"""Everything that we change inside Flower. It rests on the exact pin.

Stock Flower sleeps for fixed times that add up to several seconds a round, and finishes a round
that the coordinator has given up before it looks at the next.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from types import SimpleNamespace
from typing import Any

from flwr.common.constant import Status, SubStatus
from flwr.supercore.inflatable import inflatable_utils
from flwr.supercore.run import RunNotRunningException

# The least that the SuperLink accepts. A silo counts as offline after two.
HEARTBEAT_SECONDS = 10
RECONNECT_SECONDS = 3
SHORTEST_PAUSE, LONGEST_PAUSE = 0.02, 1.0
# What the SuperNode's process and the executor tell each other.
TASK, NEWER_TASK, DONE = "task", "newer task", "done"


def replace(owner: object, name: str, value: object) -> Any:
    """In a class, or in the module of that name. Returns the original, and so fails without one."""
    owner = import_module(owner) if isinstance(owner, str) else owner
    original = getattr(owner, name)
    setattr(owner, name, value)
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

    def __init__(self, executor: Connection, on_contact: Callable[[], object]) -> None:
        self.executor, self.on_contact = executor, on_contact
        self.worked = False
        self.next_message: Any = None
        self.last_message: Any = None
        self.last_busy = time.monotonic()
        self.stock_pull = replace(self.MODULE, "_pull_and_store_message", self.pull)
        replace(self.MODULE, "time", SimpleNamespace(sleep=self.pause))

    def ask(self) -> object:
        message = self.stock_receive()
        self.on_contact()
        return message

    def receive(self) -> object:
        self.last_message, self.next_message = self.next_message or self.ask(), None
        return self.last_message

    def pull(self, receive: Callable[[], object], **arguments: Any) -> int | None:
        if self.worked:
            self.last_busy = time.monotonic()
        self.stock_receive = receive
        run = self.stock_pull(receive=self.receive, **arguments)
        self.worked = run is not None
        if self.worked:
            self.wait_for_executor()
        elif self.last_message:
            self.drop_half_received(arguments["state"], arguments["object_store"])
        return run

    def drop_half_received(self, state: Any, object_store: Any) -> None:
        """If a run stops while its message arrives, Flower leaves a task that can never be done.

        The executor would claim that in place of the next one, and wait until its token expired.
        """
        message_id = self.last_message[0].metadata.message_id
        state.delete_messages(message_ids=[message_id])
        object_store.delete(message_id)
        for task in state.get_tasks(statuses=[Status.PENDING]):
            state.finish_task(task.task_id, SubStatus.STOPPED, "Its run has stopped.")

    def wait_for_executor(self) -> None:
        """Flower would forward a reply, or drop it, while the executor is still handing it over."""
        self.executor.send(TASK)
        while not self.executor.poll(LONGEST_PAUSE):
            if not self.next_message:
                with suppress(RunNotRunningException):
                    self.next_message = self.ask()
                if self.next_message:
                    self.executor.send(NEWER_TASK)
        self.executor.recv()

    def pause(self, _stock_seconds: float) -> None:
        """Rounds follow each other closely, and operations do not."""
        idle = time.monotonic() - self.last_busy
        time.sleep(min(SHORTEST_PAUSE + idle / 10, LONGEST_PAUSE))


def tune_connection(open_channel: Callable[[Any], Any]) -> None:
    """`open_channel` takes the interceptors that sign each call."""
    connection = "flwr.client.grpc_rere_client.connection"
    replace(connection, "create_channel", lambda interceptors, **_: open_channel(interceptors))
    for module in (connection, "flwr.supercore.heartbeat"):
        replace(module, "HEARTBEAT_DEFAULT_INTERVAL", HEARTBEAT_SECONDS)
    replace("flwr.supercore.retry.grpc_retry", "MAX_RETRY_DELAY", RECONNECT_SECONDS)
