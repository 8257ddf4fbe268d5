"""Read a silo's reply, trusting nothing in it."""

import json
import os
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from flwr.app import Message
from safetensors import SafetensorError

from fudws_core.protocol import Instruction, Refusal, Reply
from fudws_core.sums.messages import Mask
from fudws_core.weights import Weights, fault_in, unpack
from server_app.workspace.contacts import NOT_APPROVED

# Flower's error code for a bundle that a node would not run.
BUNDLE_REFUSED = 7
REFUSALS: dict[Refusal, str] = {
    "withdrawn": "has withdrawn",
    "stale-ledger": "remembers an erasure that this workspace did not issue",
    "images": "has problems with its images; `fudws check` on its folder lists them",
    "leavers-images": (
        "holds images that a leaver had, so they cannot be forgotten. Take them out of this silo; "
        "the last line of its state/log.jsonl names them"
    ),
    "not-allowed": "refused under its policy; its log says why",
    "secure-sum": "takes no part",
    "bad-task": "could not read the task; it may need the same version of fudws",
    "failed": "failed; its log says why",
}
MALFORMED = "sent a malformed reply"


class Spool:
    """Updates wait on disk for their turn in the average, in a nameless file that ends with us."""

    def __init__(self, folder: Path) -> None:
        self.file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 - closed by `close`
        self.places: dict[tuple[str, str], tuple[int, int]] = {}

    def put(self, model: str, silo: str, blob: bytes) -> None:
        """`model` is the key of the array that the silo started from."""
        self.places[model, silo] = (self.file.seek(0, os.SEEK_END), len(blob))
        self.file.write(blob)

    def get(self, model: str, silo: str) -> Weights:
        start, length = self.places[model, silo]
        self.file.seek(start)
        return unpack(self.file.read(length))

    def size(self, model: str, silo: str) -> int:
        return self.places.get((model, silo), (0, 0))[1]

    def close(self) -> None:
        self.file.close()


@dataclass(frozen=True)
class Answer:
    reply: Reply | None
    # Finishes the sentence "Silo 'x' ...". None if the answer can be used.
    problem: str | None = None
    # Its masked change, in that step of a secure sum.
    masked: bytes = b""


def read_answer(
    message: Message, task: Instruction, sent: Mapping[str, Weights], spool: Spool
) -> Answer:
    """`sent` has the layout of each update, by array name. Sound updates go to `spool`."""
    if message.has_error():
        code = message.error.code
        lost = f"was lost or crashed (Flower error {code})"
        return Answer(None, NOT_APPROVED if code == BUNDLE_REFUSED else lost)
    try:
        fields = json.loads(str(message.content["reply"]["json"]))
        # A withdrawn silo runs no bundle, so it answers in the words of whichever release it has.
        withdrawn = fields["refusal"] == "withdrawn" if "refusal" in fields else False
        reply = Reply(refusal="withdrawn") if withdrawn else Reply.model_validate(fields)
        if reply.refusal:
            detail = f": {reply.detail}" if reply.detail else ""
            return Answer(reply, REFUSALS[reply.refusal] + detail)
        if isinstance(task.sum_step, Mask):
            return Answer(reply, masked=message.content.array_records["models"]["0"].data)
        for index, (job, result) in enumerate(zip(task.jobs, reply.results, strict=True)):
            if job.action != "train":
                continue
            if result.images <= 0 or result.weight <= 0:
                return Answer(reply, "sent a sample count that is not positive")
            if task.sum_step:
                continue
            blob = message.content.array_records["models"][str(index)].data
            if fault := fault_in(unpack(blob), like=sent[job.models["model"]]):
                return Answer(reply, f"sent {fault}")
            spool.put(job.models["model"], task.silo, blob)
    except (ValueError, KeyError, TypeError, SafetensorError):
        return Answer(None, MALFORMED)
    return Answer(reply)
