"""A SuperLink that keeps a question open until it has the answer, so that nobody need poll."""

import threading
from collections.abc import Callable
from typing import Any

from flwr.common.serde import message_from_proto
from flwr.proto.fleet_pb2 import PullMessagesResponse
from flwr.server.superlink.fleet.grpc_rere.fleet_servicer import FleetServicer
from flwr.server.superlink.linkstate.in_memory_linkstate import InMemoryLinkState

from fudws.runtime.flower.enclosures import enclosed_parts
from fudws.runtime.flower.patches import LONGEST_PAUSE, WILL_WAIT, wrap

FLEET = "flwr.server.superlink.fleet.message_handler.message_handler"
RUNTIME = "flwr.superlink.servicer.runtime.runtime_handlers"
Stock = Callable[..., Any]

arrivals = threading.Condition()


def wait_until(arrived: Callable[[], bool]) -> None:
    with arrivals:
        arrivals.wait_for(arrived, LONGEST_PAUSE)


def announce_arrival() -> None:
    with arrivals:
        arrivals.notify_all()


def push_messages(stock: Stock, request: Any, state: Any, *task: Any) -> Any:
    response = stock(request, state, *task)
    parts = enclosed_parts(map(message_from_proto, request.messages_list))
    run = request.messages_list[0].metadata.run_id
    for name in parts.keys() & set(response.objects_to_push):
        if state.store_object(run, response.session_id, name, parts[name]):
            response.objects_to_push.remove(name)
    announce_arrival()
    return response


def pull_for_node(stock: Stock, fleet: Any, request: Any, context: Any) -> Any:
    def has_message() -> bool:
        held = list(fleet.state_factory.state().message_ins_store.values())
        nodes = (message.metadata.dst_node_id for message in held if undelivered(message))
        return request.node.node_id in nodes

    if WILL_WAIT in request.message_ids:
        wait_until(has_message)
    # A message that is handed to a caller who has hung up is lost.
    return stock(fleet, request, context) if context.is_active() else PullMessagesResponse()


def undelivered(message: Any) -> bool:
    return not message.metadata.delivered_at


def pull_replies(stock: Stock, request: Any, state: Any, task: Any) -> Any:
    answered = state.message_ins_id_to_message_res_id
    wait_until(lambda: any(asked in answered for asked in request.message_ids))
    return stock(request, state, task)


def store_part(stock: Stock, *arguments: Any) -> bool:
    stored = stock(*arguments)
    announce_arrival()
    return stored


def get_part(stock: Stock, state: Any, run: int, name: str) -> bytes | None:
    # Flower holds an empty part until the real one has been uploaded.
    wait_until(lambda: state.object_store.get(name) != b"")
    return stock(state, run, name)


def answer_on_arrival() -> None:
    wrap(FLEET, "push_messages", push_messages)
    wrap(RUNTIME, "push_messages", push_messages)
    wrap(FleetServicer, "PullMessages", pull_for_node)
    wrap(RUNTIME, "pull_messages", pull_replies)
    wrap(InMemoryLinkState, "store_object", store_part)
    wrap(InMemoryLinkState, "get_object", get_part)
