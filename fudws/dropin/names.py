"""Which nodes a name such as "partition-id=3" stands for."""

import time

from flwr.app import ConfigRecord, Message, MessageType, RecordDict
from flwr.serverapp import Grid

from fudws.dropin.messages import IDENTIFY, NOTE, answers_of_mods
from fudws_core.errors import FudwsError

# The SuperLink knows these two. Any other key is looked up in each node's own config.
NODE_ID, NODE_NAME = "node-id", "node-name"
POLL_SECONDS = 0.5


def parse_names(text: str) -> set[str]:
    names = set()
    for name in filter(str.strip, text.split(",")):
        key, _, value = (part.strip() for part in name.partition("="))
        if not (key and value):
            raise FudwsError(
                f"'{name.strip()}' does not name a node. Write KEY=VALUE, where KEY is {NODE_ID}, "
                f"{NODE_NAME} or a key of the node's config, as in 'partition-id=3'."
            )
        names.add(f"{key}={value}")
    return names


def listed(names: set[str]) -> str:
    return ", ".join(sorted(names))


class NodeNames:
    """Asks each node once for the keys that `wanted` uses, with a message that holds no model.

    Each set in `earlier` holds names that an earlier run found to be the same node's.
    """

    def __init__(
        self, grid: Grid, wanted: set[str], earlier: list[set[str]], timeout: float
    ) -> None:
        self.grid, self.wanted, self.earlier, self.timeout = grid, wanted, earlier, timeout
        self.keys = sorted({name.partition("=")[0] for name in wanted} - {NODE_ID, NODE_NAME})
        self.known: dict[int, set[str]] = {}

    def online(self) -> dict[int, set[str]]:
        """The names of each node that is connected now."""
        nodes = list(self.grid.get_nodes())
        new = {node.node_id: node.name for node in nodes if node.node_id not in self.known}
        for node, name in new.items():
            own_id = f"{NODE_ID}={node}"
            self.known[node] = {own_id}.union(*(same for same in self.earlier if own_id in same))
            if name:
                self.known[node].add(f"{NODE_NAME}={name}")
        # A leaver that the SuperLink can point out is not even asked.
        if self.wanted and (others := [node for node in new if not self.known[node] & self.wanted]):
            self.ask(others)
        return {node.node_id: self.known[node.node_id] for node in nodes}

    def ask(self, nodes: list[int]) -> None:
        # As a train message, since a mod only sees the kinds of message that its app handles.
        question = RecordDict({NOTE: ConfigRecord({"step": IDENTIFY, "keys": self.keys})})
        messages = [Message(question, node, MessageType.TRAIN) for node in nodes]
        replies = self.grid.send_and_receive(messages, timeout=self.timeout)
        for node, answer in answers_of_mods(nodes, replies, "say who it is").items():
            self.known[node] |= {f"{key}={value!s}" for key, value in answer[NOTE].items()}

    def matching(self, names: set[str]) -> set[int]:
        """Among all the nodes that were ever seen."""
        return {node for node, own in self.known.items() if own & names}

    def wait_for(self, names: set[str], seconds: float) -> None:
        """Nodes may still be connecting, in a simulation too."""
        self.online()
        deadline = time.monotonic() + seconds
        while missing := sorted(name for name in names if not self.matching({name})):
            if time.monotonic() >= deadline:
                seen = "; ".join(sorted(map(listed, self.known.values())))
                raise FudwsError(
                    f"Nothing was forgotten, as no connected node is {' or '.join(missing)}. The "
                    f"nodes are: {seen or 'none'}. Correct the name, or give allow_offline=True "
                    "if the leaver has disconnected."
                )
            time.sleep(POLL_SECONDS)
            self.online()
