"""The Grid of a simulation. It hands Flower's Messages to workers, with no SuperLink between."""

import time
import uuid
from collections.abc import Iterable
from typing import Protocol

from flwr.app import Message, RecordDict
from flwr.common.constant import SUPERLINK_NODE_ID
from flwr.serverapp import Grid
from flwr.supercore.run import Run

RUN_ID, SERVER_ID = 1, SUPERLINK_NODE_ID
POLL_SECONDS = 0.01


class Answerer(Protocol):
    def submit(self, messages: Iterable[Message]) -> None: ...

    def take_replies(self, message_ids: Iterable[str]) -> list[Message]: ...


class WorkerGrid(Grid):
    def __init__(self, nodes: int, workers: Answerer) -> None:
        self._nodes, self._workers, self._run = nodes, workers, Run.create_empty(RUN_ID)

    @property
    def run(self) -> Run:
        return self._run

    def set_run(self, run: Run) -> None:
        self._run = run

    def get_node_ids(self) -> Iterable[int]:
        return range(SERVER_ID + 1, SERVER_ID + 1 + self._nodes)

    def create_message(
        self,
        content: RecordDict,
        message_type: str,
        dst_node_id: int,
        group_id: str,
        ttl: float | None = None,
    ) -> Message:
        return Message(content, dst_node_id, message_type, ttl=ttl, group_id=group_id)

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        messages = list(messages)
        for message in messages:
            message.metadata.__dict__["_message_id"] = uuid.uuid4().hex
        self._workers.submit(messages)
        return [message.metadata.message_id for message in messages]

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        return self._workers.take_replies(message_ids)

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> list[Message]:
        sent, replies, started = self.push_messages(messages), list[Message](), time.monotonic()
        while len(replies) < len(sent) and (not timeout or time.monotonic() < started + timeout):
            time.sleep(POLL_SECONDS)
            replies += self.pull_messages(sent)
        return replies
