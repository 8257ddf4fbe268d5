"""Deployed silos that are slow, die while they upload, or come straight back."""

import threading
from types import SimpleNamespace

import pytest
from flwr.app import Error, Message, RecordDict
from flwr.common.constant import ErrorCode
from flwr.supercore.task_identity import TaskIdentity

from server_app.rounds import exchange
from server_app.rounds.exchange import Exchange

NEVER = 600


class ScriptedGrid:
    """Nodes 10, 11 and 12. As Flower's, a pull blocks while any reply in it is being uploaded."""

    def __init__(self, behaviour_of_10):
        TaskIdentity.run_id = TaskIdentity.node_id = TaskIdentity.task_id = 1
        self.connections = dict.fromkeys((10, 11, 12), "first")
        self.sent, self.behave, self.over = {}, behaviour_of_10, threading.Event()

    def get_nodes(self):
        return [
            SimpleNamespace(node_id=node, last_activated_at=since)
            for node, since in self.connections.copy().items()
        ]

    def push_messages(self, messages):
        for message in messages:
            message.metadata.__dict__["_message_id"] = str(len(self.sent))
            self.sent[message.metadata.message_id] = message

    def pull_messages(self, ids):
        return [
            Message(self.behave(self) if m.metadata.dst_node_id == 10 else RecordDict(), reply_to=m)
            for m in map(self.sent.get, ids)
        ]

    def upload_for_ever(self):
        self.over.wait()
        return Error(ErrorCode.MESSAGE_UNAVAILABLE)


@pytest.fixture(autouse=True)
def quick_roll_calls(monkeypatch):
    monkeypatch.setattr(exchange, "ROLL_CALL_SECONDS", 0.05)


def outcomes(behaviour, deadline=NEVER, return_wait=0):
    """Node -> the code of its error, or None for an answer."""
    grid = ScriptedGrid(behaviour)
    messages = [Message(RecordDict(), node, "train") for node in grid.connections]
    replies = list(Exchange(grid, lambda: None, return_wait).run(messages, deadline))
    grid.over.set()
    nodes = {message.metadata.message_id: message.metadata.dst_node_id for message in messages}
    return {
        nodes[reply.metadata.reply_to_message_id]: reply.error.code if reply.has_error() else None
        for reply in replies
    }


def test_a_slow_upload_costs_no_other_silo_its_reply():
    assert outcomes(ScriptedGrid.upload_for_ever, deadline=2) == {11: None, 12: None}


def test_a_silo_that_dies_while_it_uploads_is_missed_at_once():
    def die(grid):
        del grid.connections[10]
        return grid.upload_for_ever()

    assert outcomes(die) == {10: ErrorCode.NODE_UNAVAILABLE, 11: None, 12: None}


@pytest.mark.parametrize("flower_notices", [False, True])
@pytest.mark.parametrize(("restarts", "outcome"), [(1, None), (2, ErrorCode.NODE_UNAVAILABLE)])
def test_a_silo_that_comes_straight_back_is_asked_once_more(restarts, outcome, flower_notices):
    def restart(grid):
        if (copies := len(grid.sent) - 2) > restarts:
            return RecordDict()
        grid.connections[10] = f"after restart {copies}"
        return Error(ErrorCode.NODE_UNAVAILABLE) if flower_notices else grid.upload_for_ever()

    assert outcomes(restart, return_wait=NEVER) == {10: outcome, 11: None, 12: None}
