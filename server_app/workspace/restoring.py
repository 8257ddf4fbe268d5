"""Erasures that the silos remember, and that a workspace restored from a backup has lost."""

import hmac
import json

from fudws_core.protocol import Notice
from server_app.workspace import Workspace
from server_app.workspace.requests import deposit, inbox_lock, new_request, unfinished


def seal(workspace: Workspace, request: str, names: list[str], silos: list[str]) -> str:
    content = json.dumps(["notice", request, names, silos]).encode()
    return hmac.new(workspace.secret, content, "sha256").hexdigest()


def take_up_lost_erasure(workspace: Workspace, notice: Notice) -> None:
    """One request stands for all that are about the same silos, so that none is listed twice."""
    if notice.seal != seal(workspace, notice.request, notice.names, notice.silos):
        return
    with inbox_lock(workspace):
        waiting, history = unfinished(workspace), workspace.history
        requests = history.requests | {request.id: request for request in waiting}
        if any(notice.request in request.repeats for request in requests.values()):
            return
        silos = [silo for silo in notice.silos if silo in (*history.silos, *history.trainers)]
        # As when a standby took over before any silo was asked.
        gone = silos and history.current.silos.isdisjoint(silos)
        candidates = requests.values() if gone else waiting
        same = next((r for r in candidates if r.id == notice.request or r.silos == silos), None)
        if same is None:
            names = notice.names if silos == notice.silos else silos
            same = new_request(names, silos, id=notice.request, source="restored")
        deposit(workspace, same.model_copy(update={"repeats": [*same.repeats, notice.request]}))
