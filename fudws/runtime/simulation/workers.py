"""The processes that play the silos. Whichever is free answers the oldest message."""

import threading
from collections.abc import Iterable
from functools import partial
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp

from fudws.runtime.flower.local_grid import RUN_ID
from fudws.runtime.flower.tasks import answer_messages
from fudws.runtime.forking import fork
from fudws.runtime.outcome import CARRY_ON


class Workers:
    def __init__(self, app: ClientApp, count: int) -> None:
        self._changed = threading.Condition()
        self._queue: list[Message] = []
        self._busy_nodes: set[int] = set()
        self._replies: dict[str, Message] = {}
        self._failure: Exception | None = None
        # All are forked before the first thread starts.
        self._forks = [fork(partial(answer_messages, app)) for _ in range(count)]
        for worker in self._forks:
            threading.Thread(target=self._feed, args=worker, daemon=True).start()

    def submit(self, messages: Iterable[Message]) -> None:
        with self._changed:
            self._queue += messages
            self._changed.notify_all()

    def take_replies(self, message_ids: Iterable[str]) -> list[Message]:
        with self._changed:
            if self._failure:
                raise self._failure
            return [self._replies.pop(asked) for asked in message_ids if asked in self._replies]

    def close(self) -> None:
        for process, _ in self._forks:
            process.kill()
        for process, _ in self._forks:
            process.join()

    def _feed(self, process: BaseProcess, pipe: Connection) -> None:
        try:
            while True:
                self._have_one_answered(pipe)
        except (EOFError, OSError):
            process.join()
            self._failure = ChildProcessError(
                f"A process that plays the silos died with code {process.exitcode}. -9 may be low "
                f"memory. {CARRY_ON}"
            )
        except Exception as error:  # such as MemoryError: the ServerApp must not wait for ever
            self._failure = error

    def _have_one_answered(self, pipe: Connection) -> None:
        with self._changed:
            while (place := self._next_place()) is None:
                self._changed.wait()
            message = self._queue.pop(place)
            self._busy_nodes.add(node := message.metadata.dst_node_id)
        # A silo keeps its state on disk, so the context's need not be carried along.
        pipe.send((message, Context(RUN_ID, node, {"partition-id": node}, RecordDict(), {})))
        reply = pipe.recv()
        with self._changed:
            self._replies[message.metadata.message_id] = reply
            self._busy_nodes.remove(node)
            self._changed.notify_all()

    def _next_place(self) -> int | None:
        """A node answers its messages in order, as a deployed one does."""
        nodes = (message.metadata.dst_node_id for message in self._queue)
        return next((at for at, node in enumerate(nodes) if node not in self._busy_nodes), None)
