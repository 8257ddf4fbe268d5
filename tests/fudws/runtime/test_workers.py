import os
import time
from contextlib import closing

from deployments import eventually
from flwr.app import ConfigRecord, Context, Message, RecordDict

from fudws.runtime.flower.tasks import NodeTask, act_as
from fudws.runtime.silo.worker import Worker
from fudws.runtime.simulation.workers import Workers


def context_of(run):
    return Context(run, 10, {}, RecordDict(), {})


def message_to(node, name=""):
    act_as(context_of(1))
    message = Message(RecordDict(), node, "train")
    message.metadata.__dict__["_message_id"] = name
    return message


def when_and_where(message, context):
    started = time.monotonic()
    time.sleep(0.05)
    record = ConfigRecord({"process": os.getpid(), "from": started, "to": time.monotonic()})
    return Message(RecordDict({"work": record}), reply_to=message)


def test_a_silo_s_worker_serves_one_run_of_one_app():
    def other_app(message, context):
        return when_and_where(message, context)

    def process_of(app, run):
        _, replies = worker.start_on(app, NodeTask(message_to(10), context_of(run), b""))
        return replies.recv().content["work"]["process"]

    with closing(Worker()) as worker:
        first = process_of(when_and_where, 1)
        assert process_of(when_and_where, 1) == first
        assert len({first, process_of(when_and_where, 2), process_of(other_app, 2)}) == 3


def test_a_simulated_node_answers_its_messages_in_order_though_workers_are_free():
    with closing(Workers(when_and_where, 2)) as workers:
        workers.submit([message_to(10, "first"), message_to(10, "second")])
        first, second = (
            eventually(lambda name=name: workers.take_replies([name]))[0].content["work"]
            for name in ("first", "second")
        )
    assert first["to"] <= second["from"]
