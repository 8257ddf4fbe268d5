"""Carrying out one task: only with an approved bundle, in a child that can be killed.

The child is forked from a process that has imported torch, which saves seconds on every message.
That process must never compute with torch, as its threads and CUDA do not survive a fork.
"""

import hashlib
import logging
import time
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path

import numpy as np
import torch
from flwr.app import Error, Message
from flwr.clientapp import ClientApp

from client_app.app import app as installed_app
from client_app.state import SiloState
from fudws.runtime.flower.installing import load_bundle
from fudws.runtime.flower.tasks import CANNOT_LOAD, CRASHED, NOT_APPROVED, NodeTask, node_task
from fudws.runtime.forking import fork
from fudws.runtime.silo.health import remember_bundle
from fudws.runtime.silo.node import Node
from fudws_core.policy import SiloHome

log = logging.getLogger(__name__)
WATCH_SECONDS = 1


class NoReply(Exception):
    """Only the code reaches the coordinator. The reason stays in the silo's log."""

    def __init__(self, reason: str, code: int = CRASHED) -> None:
        super().__init__(reason)
        self.code = code


def carry_out_task(node: Node, scratch: Path) -> None:
    with node_task(node.port, node.secret) as task:
        task.context.node_config["home"] = str(node.home.folder)
        try:
            reply = run_watched(choose_app(node.home, task.bundle, scratch), task, node)
        except NoReply as refusal:
            log.warning("No answer was given: %s", refusal)
            with suppress(OSError):
                kind = task.message.metadata.message_type
                SiloState(node.home).log("no-reply", kind=kind, cause=str(refusal))
            reply = Message(Error(refusal.code), reply_to=task.message)
        task.finish(reply)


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


def run_watched(app: ClientApp, task: NodeTask, node: Node) -> Message:
    message = task.message

    def work(replies: Connection) -> None:
        # Every fork would otherwise draw the same random numbers.
        torch.seed()
        np.random.seed()
        replies.send(app(message, task.context))

    deadline = time.monotonic() + message.metadata.ttl
    child, replies = fork(work)
    try:
        while replies not in (ready := wait([replies, node.news], WATCH_SECONDS)):
            # A query may be filling the image cache, which the newer task needs too.
            if ready and node.news.recv() and message.metadata.message_type != "query":
                raise NoReply("The coordinator gave this round up and sent a newer task.")
            if time.monotonic() > deadline:
                raise NoReply("The task was still running at the round's deadline.")
            if node.home.withdrawn.exists() and app is not installed_app:
                child.kill()
                return run_watched(installed_app, task, node)
            task.keep_alive()
        with suppress(EOFError, OSError):
            return replies.recv()
        child.join()
        raise NoReply(f"The task's process died with code {child.exitcode}. -9 may be low memory.")
    finally:
        child.kill()
        replies.close()
