from importlib import import_module
from types import SimpleNamespace

from flwr.app import ConfigRecord, Message, RecordDict
from flwr.app.message.message import remove_content_from_message
from flwr.common.constant import Status
from flwr.supercore.inflatable.inflatable_object import get_object_tree
from flwr.supercore.object_store import ObjectStoreFactory
from flwr.supercore.run import RunNotRunningException
from flwr.supercore.task_identity import TaskIdentity
from flwr.supernode import start_client_internal as supernode
from flwr.supernode.nodestate import NodeStateFactory

from fudws.runtime.flower import node_loop


def test_a_run_that_stops_while_its_message_arrives_leaves_no_task_behind(monkeypatch):
    def stopped(*_):
        raise RunNotRunningException

    def replace(owner, name, value):
        owner = import_module(owner) if isinstance(owner, str) else owner
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, value)
        return original

    monkeypatch.setattr(node_loop, "replace", replace)  # to have Flower's put back afterwards
    TaskIdentity.run_id = TaskIdentity.node_id = TaskIdentity.task_id = 1
    message = Message(RecordDict({"task": ConfigRecord({"json": "{}"})}), 10, "train")
    message.metadata.__dict__["_message_id"] = message.object_id
    state = NodeStateFactory(stores := ObjectStoreFactory()).state()
    state.store_run(SimpleNamespace(run_id=1, primary_task_type="", fab_hash="0"))
    node_loop.NodeLoop(executor=None, on_contact=lambda: None)
    unused = dict.fromkeys(("get_run", "get_fab", "confirm_message_received", "trusted_entities"))
    supernode._pull_and_store_message(
        state=state,
        object_store=stores.store(),
        node_config={},
        receive=lambda: (remove_content_from_message(message), get_object_tree(message)),
        pull_object=stopped,
        **unused,
    )
    assert [task.status.status for task in state.get_tasks()] == [Status.FINISHED]
    assert not state.get_messages() and not len(stores.store())
