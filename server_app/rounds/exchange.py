"""One round trip to deployed silos, any of which may be slow, die, or come straight back."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue

from flwr.app import Error, Message
from flwr.serverapp import Grid

# Flower's error code for a node that has gone offline.
NODE_LOST = 5
PULL_AT_ONCE = 4
SHORTEST_POLL_SECONDS, POLL_SECONDS = 0.002, 0.05
ROLL_CALL_SECONDS = 1.0


def poll_pause(started: float, longest: float) -> float:
    """A quick exchange is watched closely, and a long one cheaply."""
    return min(SHORTEST_POLL_SECONDS + (time.monotonic() - started) / 20, longest)


@dataclass
class Delivery:
    message: Message
    # When its node last connected. A node that connects again has lost its work.
    connection: str | None
    lost_at: float | None = None
    sent_again: bool = False
    # The id of the latest copy that was sent.
    copy: str = ""
    waiting: bool = True


class Exchange:
    def __init__(self, grid: Grid, watch: Callable[[], None], return_wait: float) -> None:
        """A lost silo that is back within `return_wait` seconds is sent its message once more."""
        self.grid, self.watch, self.return_wait = grid, watch, return_wait
        self.arrivals: SimpleQueue[tuple[Delivery, Message | Exception]] = SimpleQueue()

    def run(self, messages: list[Message], seconds: float) -> Iterator[Message]:
        """Yields replies until all are in or the time is up."""
        online = self._connections()
        deliveries = [Delivery(m, online.get(m.metadata.dst_node_id)) for m in messages]
        self.poll_seconds = POLL_SECONDS * max(1, len(messages) / PULL_AT_ONCE)
        self.grid.push_messages(messages)
        for delivery in deliveries:
            self._listen(delivery, delivery.message)
        deadline, roll_call = time.monotonic() + seconds, time.monotonic() + ROLL_CALL_SECONDS
        try:
            while waiting := [delivery for delivery in deliveries if delivery.waiting]:
                self.watch()
                if not self.arrivals.empty() or time.monotonic() < min(deadline, roll_call):
                    with suppress(Empty):
                        yield from self._take(*self.arrivals.get(timeout=POLL_SECONDS))
                elif time.monotonic() < deadline:
                    yield from self._call_the_roll(waiting)
                    roll_call = time.monotonic() + ROLL_CALL_SECONDS
                else:
                    return
        finally:
            for delivery in deliveries:
                delivery.waiting = False

    def _connections(self) -> dict[int, str]:
        return {node.node_id: node.last_activated_at for node in self.grid.get_nodes()}

    def _listen(self, delivery: Delivery, sent: Message) -> None:
        """In a thread of its own, as Flower's pull blocks until the reply's upload has ended."""
        delivery.copy = copy = sent.metadata.message_id

        def pull() -> None:
            try:
                # A late reply is pulled too, or its weights would stay in the SuperLink.
                while not (replies := list(self.grid.pull_messages([copy]))):
                    time.sleep(self.poll_seconds if delivery.waiting else ROLL_CALL_SECONDS)
                self.arrivals.put((delivery, replies[0]))
            except Exception as error:
                if delivery.copy == copy:
                    self.arrivals.put((delivery, error))

        threading.Thread(target=pull, daemon=True).start()

    def _take(self, delivery: Delivery, reply: Message | Exception) -> Iterator[Message]:
        if not delivery.waiting:
            return
        if isinstance(reply, Exception):
            raise reply
        if reply.has_error() and reply.metadata.reply_to_message_id != delivery.copy:
            return
        if reply.has_error() and reply.error.code == NODE_LOST:
            delivery.lost_at = delivery.lost_at or time.monotonic()
            return
        delivery.waiting = False
        outcome = reply.error if reply.has_error() else reply.content
        yield Message(outcome, reply_to=delivery.message)

    def _call_the_roll(self, waiting: list[Delivery]) -> Iterator[Message]:
        """Flower says nothing of a silo that dies while it uploads, or that restarts quickly."""
        online, now = self._connections(), time.monotonic()
        for delivery in waiting:
            about = delivery.message.metadata
            connection = online.get(about.dst_node_id)
            if delivery.lost_at is None:
                # Its reply may be complete all the same, so it has until the next roll call.
                if connection is None or connection != delivery.connection:
                    delivery.lost_at = now
            elif connection is not None and not delivery.sent_again:
                content, node = delivery.message.content, about.dst_node_id
                again = Message(content, node, about.message_type, ttl=about.ttl)
                self.grid.push_messages([again])
                delivery.connection, delivery.lost_at, delivery.sent_again = connection, None, True
                self._listen(delivery, again)
            elif delivery.sent_again or now - delivery.lost_at > self.return_wait:
                delivery.waiting = False
                yield Message(Error(NODE_LOST), reply_to=delivery.message)
