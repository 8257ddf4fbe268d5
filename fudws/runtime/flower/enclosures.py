"""A small message carries its content along, and so takes one call in place of eight.

Flower announces a message, and then moves each of its parts in a call of its own. Parts are named
by their hashes, so the receiver checks enclosed ones, and fetches any others as usual. A stock
SuperLink or SuperNode ignores what is enclosed.
"""

import threading
from collections.abc import Callable, Iterable

from flwr.app import Message
from flwr.app.message.message import remove_content_from_message
from flwr.supercore.inflatable import inflatable_utils
from flwr.supercore.inflatable.inflatable_object import (
    get_all_nested_objects,
    no_object_id_recompute,
)

SMALL_BYTES = 2**20


def announcement(message: Message) -> Message:
    records = message.content.values() if message.has_content() else ()
    small = sum(record.count_bytes() for record in records) <= SMALL_BYTES
    return message if small else remove_content_from_message(message)


def enclosed_parts(messages: Iterable[Message]) -> dict[str, bytes]:
    with no_object_id_recompute():
        return {
            name: part.deflate()
            for message in messages
            for name, part in get_all_nested_objects(message).items()
        }


class Receiver(threading.local):
    """Stands in for Flower's `pull_objects`, which follows each announcement in its thread."""

    def __init__(self) -> None:
        self.announced: list[Message] = []

    def pull_objects(
        self, object_ids: list[str], pull_object_fn: Callable[[str], bytes]
    ) -> dict[str, bytes]:
        enclosed, self.announced = enclosed_parts(self.announced), []
        parts = {name: enclosed[name] for name in object_ids if name in enclosed}
        others = [name for name in object_ids if name not in parts]
        return parts | inflatable_utils.pull_objects(others, pull_object_fn)
