"""What the Strategy and the mod add to Flower's train messages."""

from collections.abc import Iterable

from flwr.app import Message, RecordDict

from fudws_core.errors import FudwsError

# A ConfigRecord. In a request it names the step, and in a reply it shows that the mod has run.
NOTE = "fudws"
IDENTIFY, KEEP_LOCAL, CUT = "identify", "keep-local", "cut"
# ArrayRecords that may come with the cut.
PREVIOUS, ORIGIN = "fudws-previous", "fudws-origin"


def answers_of_mods(
    nodes: Iterable[int], replies: Iterable[Message], task: str
) -> dict[int, RecordDict]:
    """Every node must have answered through its mod. FedAvg would go on without those that fail."""
    by_node = {reply.metadata.src_node_id: reply for reply in replies}
    for node in nodes:
        if (reply := by_node.get(node)) is None:
            cause = "It gave no answer. Check that it is running"
        elif reply.has_error():
            cause = f"It failed with: {reply.error.reason}\nPut that right"
        elif NOTE not in reply.content:
            cause = "It answered without the mod. Check its ClientApp"
        else:
            continue
        raise FudwsError(
            f"Nothing was forgotten, as node {node} did not {task}. {cause}, and run again. "
            "Every ClientApp needs `surgery_mod(...)` first in its `mods`."
        )
    return {node: reply.content for node, reply in by_node.items()}
