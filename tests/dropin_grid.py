"""Any ClientApp on a few nodes in this process, with a list of all that they were sent."""

from copy import deepcopy
from types import SimpleNamespace

from flwr.app import Context, Error, Message, RecordDict
from flwr.supercore.task_identity import TaskIdentity


class AppGrid:
    """Node `first + n` has partition n. `apps` gives single nodes another app."""

    def __init__(self, app, nodes=4, first=10):
        TaskIdentity.run_id = TaskIdentity.node_id = TaskIdentity.task_id = 1
        self.first, self.sent, self.online = first, [], list(range(first, first + nodes))
        self.apps = dict.fromkeys(self.online, app)
        self.contexts = {
            node: Context(1, node, {"partition-id": n, "num-partitions": nodes}, RecordDict(), {})
            for n, node in enumerate(self.online)
        }

    def get_node_ids(self):
        return self.online

    def get_nodes(self):
        return [SimpleNamespace(node_id=n, name=f"site-{n - self.first}") for n in self.online]

    def send_and_receive(self, messages, timeout):
        return [reply for message in messages if (reply := self.answer(message))]

    def answer(self, message):
        node = message.metadata.dst_node_id
        self.sent.append(deepcopy(message))
        try:
            return self.apps[node](message, self.contexts[node])
        except Exception as error:
            return Message(Error(2, repr(error)), reply_to=message)

    def sent_to(self, node):
        return [message for message in self.sent if message.metadata.dst_node_id == node]
