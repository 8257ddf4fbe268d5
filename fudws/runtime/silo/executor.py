"""Carrying out one task: only with an approved bundle, in a child that can be killed."""

import hashlib
import logging
import time
import traceback
from contextlib import suppress
from multiprocessing.connection import wait
from pathlib import Path

from flwr.app import Error, Message
from flwr.clientapp import ClientApp

from client_app.app import app as installed_app
from client_app.state import SiloState
from fudws.runtime.flower.installing import load_bundle
from fudws.runtime.flower.tasks import CANNOT_LOAD, CRASHED, NOT_APPROVED, NodeTask, act_as
from fudws.runtime.silo.health import remember_bundle
from fudws.runtime.silo.node import Node
from fudws.runtime.silo.worker import Worker
from fudws_core.policy import SiloHome

log = logging.getLogger(__name__)
WATCH_SECONDS = 1


class NoReply(Exception):
    """Only the code reaches the coordinator. The reason stays in the silo's log."""

    def __init__(self, reason: str, code: int = CRASHED) -> None:
        super().__init__(reason)
        self.code = code


def carry_out_task(task: NodeTask, node: Node, worker: Worker, scratch: Path) -> Message:
    act_as(task.context)
    task.context.node_config["home"] = str(node.home.folder)
    try:
        return run_watched(choose_app(node.home, task.bundle, scratch), task, node, worker)
    except NoReply as refusal:
        worker.close()
        log.warning("No answer was given: %s", refusal)
        with suppress(OSError):
            kind = task.message.metadata.message_type
            SiloState(node.home).log("no-reply", kind=kind, cause=str(refusal))
        return Message(Error(refusal.code), reply_to=task.message)


def choose_app(home: SiloHome, bundle: bytes, scratch: Path) -> ClientApp:
    if home.withdrawn.exists():
        # The coordinator must hear of it whichever bundle asks, and that bundle must not run.
        return installed_app
    remember_bundle(home, digest := hashlib.sha256(bundle).hexdigest())
    try:
        # Read afresh, so that an approval, or its removal, needs no restart.
        if digest in SiloHome(home.folder).policy.approved_bundles:
            return load_bundle(bundle, scratch)
    except Exception:
        raise NoReply(traceback.format_exc(), CANNOT_LOAD) from None
    raise NoReply(
        f"App bundle {digest} is not approved. `fudws silo approve` can approve it.", NOT_APPROVED
    )


def run_watched(app: ClientApp, task: NodeTask, node: Node, worker: Worker) -> Message:
    about = task.message.metadata
    deadline = time.monotonic() + about.ttl
    child, replies = worker.start_on(app, task)
    while replies not in (ready := wait([replies, node.news], WATCH_SECONDS)):
        # A query may be filling the image cache, which the newer task needs too.
        if ready and node.news.recv() and about.message_type != "query":
            raise NoReply("The coordinator gave this round up and sent a newer task.")
        if time.monotonic() > deadline:
            raise NoReply("The task was still running at the round's deadline.")
        if node.home.withdrawn.exists() and app is not installed_app:
            return run_watched(installed_app, task, node, worker)
    with suppress(EOFError, OSError):
        return replies.recv()
    child.join()
    raise NoReply(f"The task's process died with code {child.exitcode}. -9 may be low memory.")
