"""Hooks in the SuperNode's loop, which is: pull a message, wait for its reply, push that.

Stock Flower sleeps for several seconds a round, hands each task over in twenty HTTP calls, and
finishes a round that the coordinator has given up before it looks at the next.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from types import SimpleNamespace
from typing import Any, cast

import grpc
from flwr.app import Message
from flwr.common.constant import Status, SubStatus
from flwr.proto.fleet_pb2 import PullMessagesRequest
from flwr.supercore.inflatable.inflatable_object import iterate_object_tree
from flwr.supercore.inflatable.inflatable_utils import inflate_object_from_contents
from flwr.supercore.run import RunNotRunningException
from flwr.supernode import start_client_internal as supernode

from fudws.runtime.flower.enclosures import Receiver, announcement
from fudws.runtime.flower.patches import (
    CONNECTION,
    LONGEST_PAUSE,
    SHORTEST_PAUSE,
    WILL_WAIT,
    replace,
)
from fudws.runtime.flower.tasks import NEWER_TASK, NodeTask

# Each part of a large message costs a round trip, and Flower moves two at a time.
PARTS_AT_ONCE = 8


class NodeLoop:
    """`executor` is sent each NodeTask, and answers with the reply."""

    def __init__(self, executor: Connection, on_contact: Callable[[], object]) -> None:
        self.executor, self.on_contact = executor, on_contact
        self.working = False
        self.next_message: Any = None
        self.last_message: Any = None
        self.last_busy = self.last_asked = time.monotonic()
        self.receiver = Receiver()
        self.stock_pull = replace(supernode, "_pull_and_store_message", self.pull)
        replace(supernode, "time", SimpleNamespace(sleep=self.pause))
        replace(supernode, "pull_objects", self.receiver.pull_objects)
        replace(CONNECTION, "PullMessagesRequest", self.request)
        replace(CONNECTION, "remove_content_from_message", announcement)
        parts = "flwr.supercore.inflatable.inflatable_utils"
        replace(parts, "get_num_workers", lambda _: PARTS_AT_ONCE)

    def request(self, node: Any) -> PullMessagesRequest:
        """To wait while a task is running would hold up its reply."""
        return PullMessagesRequest(node=node, message_ids=[] if self.working else [WILL_WAIT])

    def ask(self) -> object:
        self.last_asked = time.monotonic()
        message = self.stock_receive()
        self.on_contact()
        return message

    def receive(self) -> object:
        self.last_message, self.next_message = self.next_message or self.ask(), None
        self.receiver.announced = [self.last_message[0]] if self.last_message else []
        return self.last_message

    def pull(
        self,
        state: Any,
        receive: Callable[[], object],
        get_fab: Callable[[str, int], object],
        confirm_message_received: Callable[[int, str], None],
        **arguments: Any,
    ) -> int | None:
        self.stock_receive = receive
        run = self.stock_pull(
            state=state,
            receive=self.receive,
            get_fab=lambda digest, run: state.get_fab(digest) or get_fab(digest, run),
            # That round trip can wait until the executor has its work.
            confirm_message_received=lambda *_: None,
            **arguments,
        )
        if not self.last_message:
            return None
        message_id = self.last_message[0].metadata.message_id
        if run is None:
            # Its run stopped while it arrived.
            state.delete_messages(message_ids=[message_id])
            state.object_store.delete(message_id)
        else:
            self.executor.send(self.task(state, run))
            with suppress(RunNotRunningException, grpc.RpcError):
                confirm_message_received(run, message_id)
            state.record_message_processing_start(message_id)
            supernode._insert_message(self.wait_for_reply(), state, state.object_store)
            state.record_message_processing_end(message_id)
        # Flower's record of the task, which nobody claims.
        for task in state.get_tasks(statuses=[Status.PENDING]):
            state.finish_task(task.task_id, SubStatus.STOPPED, "")
        self.last_message, self.last_busy = None, time.monotonic()
        return run

    def task(self, state: Any, run_id: int) -> NodeTask:
        tree, run = self.last_message[1], state.get_run(run_id)
        names = [part.object_id for part in iterate_object_tree(tree)]
        parts = {name: state.object_store.get(name) for name in names}
        state.object_store.delete(tree.object_id)
        message = cast(Message, inflate_object_from_contents(tree.object_id, parts))
        message.metadata.__dict__["_message_id"] = tree.object_id
        context = state.get_run_series_context(run.series_id)
        return NodeTask(message, context, state.get_fab(run.fab_hash).content)

    def wait_for_reply(self) -> Message:
        self.working = True
        while not self.executor.poll(LONGEST_PAUSE):
            if not self.next_message:
                with suppress(RunNotRunningException):
                    self.next_message = self.ask()
                if self.next_message:
                    self.executor.send(NEWER_TASK)
        self.working = False
        return self.executor.recv()

    def pause(self, _stock_seconds: float) -> None:
        """Only a SuperLink that answers at once leaves anything to wait for."""
        now = time.monotonic()
        interval = min(SHORTEST_PAUSE + (self.last_asked - self.last_busy) / 10, LONGEST_PAUSE)
        time.sleep(max(0, self.last_asked + interval - now))
