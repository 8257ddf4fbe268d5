"""Which Flower node is which silo, and the wait for their replies."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle

from flwr.app import Message
from flwr.serverapp import Grid

from fudws_core.errors import FudwsError
from server_app.rounds.exchange import PULL_AT_ONCE, Exchange, poll_pause
from server_app.workspace import Workspace

SIMULATION_START = 120
POLL_SECONDS = 0.03
# A killed silo is let in again within seconds of being missed.
RETURN_SECONDS = 10


class Roster:
    def __init__(
        self, grid: Grid, workspace: Workspace, connect_wait: float, watch: Callable[[], None]
    ) -> None:
        """`watch` is called while waiting, and raises to end the wait."""
        self.grid, self.workspace, self.watch = grid, workspace, watch
        self.return_wait = min(connect_wait, RETURN_SECONDS)
        self._abandoned: set[str] = set()

    def online(self) -> dict[str, int]:
        """Silo -> node. A deployed silo is known by its enrolled key alone."""
        history, nodes = self.workspace.history, list(self.grid.get_nodes())
        if self.workspace.deployed:
            by_key = {node.public_key.decode(): node.node_id for node in nodes}
            return {
                name: by_key[silo.public_key]
                for name, silo in history.silos.items()
                if silo.public_key in by_key
            }
        # A round ends soonest if the largest silos start it. Flower serves its oldest node first.
        nodes.sort(key=lambda node: node.registered_at)
        silos = sorted(history.silos, key=lambda silo: -history.images.get(silo, 0))
        return {silo: node.node_id for silo, node in zip(silos, cycle(nodes))}

    def wait_for(self, silos: Sequence[str], seconds: float) -> None:
        deadline = time.monotonic() + (seconds if self.workspace.deployed else SIMULATION_START)
        while not self.online().keys() >= set(silos) and time.monotonic() < deadline:
            self.watch()
            time.sleep(5 * POLL_SECONDS)

    def exchange(self, messages: list[Message], seconds: float) -> Iterator[Message]:
        """Send, then yield replies as they come. Only a deployment stops after `seconds`."""
        self.watch()
        if self.workspace.deployed:
            return Exchange(self.grid, self.watch, self.return_wait).run(messages, seconds)
        return self._simulated_exchange(messages)

    def _simulated_exchange(self, messages: list[Message]) -> Iterator[Message]:
        self.grid.push_messages(messages)
        waiting = [message.metadata.message_id for message in messages]
        started = time.monotonic()
        try:
            while waiting:
                time.sleep(poll_pause(started, POLL_SECONDS))
                self.watch()
                self._discard_late_replies()
                asked = list(waiting)
                # A few at a time, so that memory does not grow with the number of silos.
                for start in range(0, len(asked), PULL_AT_ONCE):
                    for reply in self.grid.pull_messages(asked[start : start + PULL_AT_ONCE]):
                        waiting.remove(reply.metadata.reply_to_message_id)
                        yield reply
                if not threading.main_thread().is_alive():
                    raise FudwsError("The simulation has stopped. Run the command again.")
        finally:
            self._abandoned.update(waiting)

    def _discard_late_replies(self) -> None:
        """Unpulled, their weights would stay in memory."""
        if self._abandoned:
            for reply in self.grid.pull_messages(list(self._abandoned)):
                self._abandoned.discard(reply.metadata.reply_to_message_id)
