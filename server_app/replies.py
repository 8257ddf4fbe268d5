"""Read a silo's reply, trusting nothing in it."""

import os
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from flwr.app import Message
from flwr.common.constant import ErrorCode
from safetensors import SafetensorError

from fudws_core.protocol import Refusal, Reply, Task
from fudws_core.weights import Weights, fault_in, unpack
from server_app.contacts import NOT_APPROVED

REFUSALS: dict[Refusal, str] = {
    "withdrawn": "has withdrawn",
    "stale-ledger": "remembers an erasure that this workspace did not issue",
    "images": "has problems with its images; `fudws check` on its folder lists them",
    "leavers-images": (
        "holds images that a leaver had, so they cannot be forgotten. Take them out of this silo; "
        "the last line of its state/log.jsonl names them"
    ),
    "not-allowed": "refused under its policy; its log says why",
    "bad-task": "could not read the task; it may need the same version of fudws",
    "failed": "failed; its log says why",
}


class Spool:
    """Updates wait on disk for their turn in the average, in a nameless file that ends with us."""

    def __init__(self, folder: Path) -> None:
        self.file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 - closed by `close`
        self.places: dict[tuple[str, int], tuple[int, int]] = {}

    def put(self, silo: str, job: int, blob: bytes) -> None:
        self.places[silo, job] = (self.file.seek(0, os.SEEK_END), len(blob))
        self.file.write(blob)

    def get(self, silo: str, job: int) -> Weights:
        start, length = self.places[silo, job]
        self.file.seek(start)
        return unpack(self.file.read(length))

    def size(self, silo: str, job: int) -> int:
        return self.places.get((silo, job), (0, 0))[1]

    def close(self) -> None:
        self.file.close()


@dataclass(frozen=True)
class Answer:
    reply: Reply | None
    # Finishes the sentence "Silo 'x' ...". None if the answer can be used.
    problem: str | None = None


def read_answer(message: Message, task: Task, sent: Mapping[str, Weights], spool: Spool) -> Answer:
    """`sent` holds the models of the task by array name. Sound updates go to `spool`."""
    if message.has_error():
        code = message.error.code
        lost = f"was lost or crashed (Flower error {code})"
        return Answer(None, NOT_APPROVED if code == ErrorCode.INVALID_FAB else lost)
    try:
        reply = Reply.model_validate_json(str(message.content["reply"]["json"]))
        if reply.refusal:
            detail = f": {reply.detail}" if reply.detail else ""
            return Answer(reply, REFUSALS[reply.refusal] + detail)
        for index, (job, result) in enumerate(zip(task.jobs, reply.results, strict=True)):
            if job.action != "train":
                continue
            if result.images <= 0:
                return Answer(reply, "sent a sample count that is not positive")
            blob = message.content.array_records["models"][str(index)].data
            if fault := fault_in(unpack(blob), like=sent[job.models["model"]]):
                return Answer(reply, f"sent {fault}")
            spool.put(task.silo, index, blob)
    except (ValueError, KeyError, SafetensorError):
        return Answer(None, "sent a malformed reply")
    return Answer(reply)
