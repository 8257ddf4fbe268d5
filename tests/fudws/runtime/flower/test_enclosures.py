import pytest
from flwr.app import Array, ArrayRecord, ConfigRecord, Context, Message, RecordDict
from flwr.common.serde import message_from_proto, message_to_proto

from fudws.runtime.flower.enclosures import SMALL_BYTES, Receiver, announcement, enclosed_parts
from fudws.runtime.flower.tasks import act_as


def message_of(data):
    act_as(Context(1, 1, {}, RecordDict(), {}))
    array = Array(dtype="uint8", shape=(len(data),), stype="safetensors", data=data)
    content = {"task": ConfigRecord({"json": "{}"}), "models": ArrayRecord({"0": array})}
    return Message(RecordDict(content), 10, "train")


def parts_fetched(message, announced):
    """How many parts took a call of their own, once all have arrived intact."""
    parts, fetched, receiver = enclosed_parts([message]), [], Receiver()

    def fetch(name):
        fetched.append(name)
        return parts[name]

    receiver.announced = [message_from_proto(message_to_proto(announced))]
    assert receiver.pull_objects(list(parts), fetch) == parts
    return len(fetched)


@pytest.mark.parametrize(("size", "calls"), [(4000, 0), (SMALL_BYTES + 1, 6)])
def test_only_a_small_message_comes_with_its_announcement(size, calls):
    message = message_of(b"x" * size)
    assert parts_fetched(message, announcement(message)) == calls


def test_enclosed_content_of_another_hash_is_not_taken():
    assert parts_fetched(message_of(b"real"), message_of(b"fake")) == 5
