"""Carrying out one task: only with an approved bundle, in a child that can be killed.

The child is forked from a process that has imported torch, which saves seconds on every message.
That process must never compute with torch, as its threads and CUDA do not survive a fork.
"""

import hashlib
import os
import time
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path

import numpy as np
import torch
from flwr.app import Context, Error, Message
from flwr.clientapp import ClientApp
from flwr.common.constant import ErrorCode, SubStatus
from flwr.proto.runtime_pb2 import SendTaskHeartbeatRequest
from flwr.supercore.constant import TaskType
from flwr.supercore.interceptors import RuntimeTokenHttpInterceptor
from flwr.supercore.runtime import RuntimeHttpClient
from flwr.supernode.runtime.run_clientapp import pull_task_input, push_message, push_task_output

from client_app.app import app as installed_app
from client_app.state import SiloState
from fudws_cli.runtime import claim_task
from fudws_cli.silo.bundles import load_bundle
from fudws_cli.silo.health import remember_bundle
from fudws_cli.silo.node import Node, fork
from fudws_cli.terminal import say
from fudws_core.policy import SiloHome

WATCH_SECONDS = 1


class NoReply(Exception):
    """Only the code reaches the coordinator. The reason stays in the silo's log."""

    def __init__(self, reason: str, code: int = ErrorCode.CLIENT_APP_CRASHED) -> None:
        super().__init__(reason)
        self.code = code


def carry_out_task(node: Node, scratch: Path) -> None:
    # An agent's task is claimed too, as one that nobody answers blocks the SuperNode.
    claim = claim_task(node.port, node.secret, None, TaskType.CLIENT_APP, TaskType.AGENT_APP)
    token = [RuntimeTokenHttpInterceptor(claim.token)]
    with RuntimeHttpClient.from_server_address(f"127.0.0.1:{node.port}", True, None, token) as api:
        message, context, _, bundle = pull_task_input(api)
        context.node_config["home"] = str(node.home.folder)
        try:
            app = choose_app(node.home, bundle.content, scratch)
            reply = run_watched(app, message, context, node, api)
        except NoReply as refusal:
            say(f"No answer was given: {refusal}", "yellow")
            with suppress(OSError):
                kind = message.metadata.message_type
                SiloState(node.home).log("no-reply", kind=kind, cause=str(refusal))
            reply = Message(Error(refusal.code), reply_to=message)
        push_message(api, reply, context)
        push_task_output(api, None, SubStatus.COMPLETED, "")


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
        raise NoReply(traceback.format_exc(), ErrorCode.LOAD_CLIENT_APP_EXCEPTION) from None
    raise NoReply(
        f"App bundle {digest} is not approved. `fudws silo approve` can approve it.",
        ErrorCode.INVALID_FAB,
    )


def run_watched(
    app: ClientApp, message: Message, context: Context, node: Node, api: RuntimeHttpClient
) -> Message:
    def work(replies: Connection) -> None:
        # That check finds a GPU even when its driver is too old to use.
        os.environ.pop("PYTORCH_NVML_BASED_CUDA_CHECK", None)
        # Every fork would otherwise draw the same random numbers.
        torch.seed()
        np.random.seed()
        replies.send(app(message, context))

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
                return run_watched(installed_app, message, context, node, api)
            api.SendTaskHeartbeat(SendTaskHeartbeatRequest())
        with suppress(EOFError, OSError):
            return replies.recv()
        child.join()
        raise NoReply(f"The task's process died with code {child.exitcode}. -9 may be low memory.")
    finally:
        child.kill()
        replies.close()
