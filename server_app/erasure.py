"""Choosing how to carry out the pending requests, and committing the result. No torch here."""

import hashlib
import hmac
import json
from collections.abc import Sequence
from dataclasses import dataclass

from fudws_core.audit.verdict import Verdict
from fudws_core.methods.base import Model, Outcome
from fudws_core.protocol import Notice
from fudws_core.settings import Settings
from server_app import events
from server_app.history import History
from server_app.requests import inbox_lock, take_in
from server_app.workspace import Workspace

# The model never learned from the leavers, so it stays.
UNTOUCHED = "none"
# These change no weights, so an attempt resumes when they do.
PATIENCE_SETTINGS = {"round_deadline", "connect_wait", "quorum", "keep_standbys"}


@dataclass(frozen=True)
class Erasure:
    """All pending requests, carried out together."""

    history: History
    requests: Sequence[events.Request]

    @property
    def leavers(self) -> set[str]:
        return {silo for request in self.requests for silo in request.silos}

    @property
    def accept_unverified(self) -> bool:
        return all(request.accept_unverified for request in self.requests)

    @property
    def standby(self) -> Model | None:
        return self.history.standby_without(self.leavers)

    @property
    def method(self) -> str:
        asked = {request.method for request in self.requests}
        if not self.history.current.silos:
            return UNTOUCHED
        # Retraining is the one method that satisfies every request.
        if len(asked) > 1 or self.leavers.issuperset(self.history.remaining):
            return "retrain"
        if (method := asked.pop()) and (method != "standby" or self.standby):
            return method
        if self.history.current.silos.isdisjoint(self.leavers):
            return UNTOUCHED
        return "standby" if self.standby else "retrain" if method else "fudws"

    @property
    def ready_model(self) -> Model | None:
        """The result, if it takes no round."""
        history = self.history
        if self.leavers.issuperset(history.remaining):
            return history.origin
        if self.method == UNTOUCHED:
            return history.current
        if self.method == "standby" and self.standby:
            return self.standby if self.standby.rounds == history.current.rounds else None
        return None


def seal(workspace: Workspace, request: str, names: list[str], silos: list[str]) -> str:
    content = json.dumps(["notice", request, names, silos]).encode()
    return hmac.new(workspace.secret, content, "sha256").hexdigest()


def begin(workspace: Workspace, erasure: Erasure, settings: Settings) -> int:
    """The number of the attempt to work in: the last one, if nothing that it rests on changed."""
    history = workspace.history
    requests = [request.id for request in erasure.requests]
    grounds: list[object] = [requests, erasure.method, erasure.accept_unverified, history.remaining]
    if not all(request.names for request in erasure.requests):
        # Its finished rounds may have learned from images that have vanished since.
        grounds.append(sorted(history.vanished.items()))
    text = json.dumps(grounds) + settings.model_dump_json(exclude=PATIENCE_SETTINGS)
    fingerprint = hashlib.sha256(text.encode()).hexdigest()
    attempt = events.Attempt(requests=requests, method=erasure.method, fingerprint=fingerprint)
    if history.attempt and history.attempt[1] == attempt:
        return history.attempt[0]
    return workspace.record(attempt)


def commit(workspace: Workspace, erasure: Erasure, attempt: int, outcome: Outcome) -> None:
    """The verdict follows from the model's lineage and its tests, never from a method's word."""
    history, model, method = workspace.history, outcome.model, erasure.method
    verdict: Verdict = "unverified"
    if model.silos.isdisjoint(erasure.leavers):
        verdict = "exact"
        if method == "fudws" and model.lineage != history.current.lineage:
            method = "retrain"
    elif outcome.looks and outcome.looks[-1].passed:
        verdict = "passed"
    notices = [
        Notice(
            request=r.id, names=r.names, silos=r.silos, seal=seal(workspace, r.id, r.names, r.silos)
        )
        for r in erasure.requests
    ]
    workspace.load(model)  # nothing is deleted for a model that cannot be read
    workspace.record(
        events.Erased(
            attempt=attempt,
            before=history.current.number,
            model=model.number,
            method=method,
            verdict=verdict,
            looks=outcome.looks,
            notices=notices,
        )
    )
    workspace.finish_deletions()


def erase_at_once(workspace: Workspace, settings: Settings) -> bool:
    """Carry out the pending requests if that needs no silo. For the writer only."""
    with inbox_lock(workspace):
        take_in(workspace)
        erasure = Erasure(workspace.history, workspace.history.pending)
        if not erasure.requests or (model := erasure.ready_model) is None:
            return False
        commit(workspace, erasure, begin(workspace, erasure, settings), Outcome(model))
    return True
