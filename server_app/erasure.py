"""Choosing how to carry out the pending requests, and committing the result. No torch here."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass

from fudws_core.audit.verdict import Verdict
from fudws_core.methods.base import Model, Outcome
from fudws_core.protocol import Notice
from fudws_core.settings import Settings
from server_app import events
from server_app.classes import classes_to_keep, read_holdings, store_without_classes
from server_app.history import History, attempt_track
from server_app.requests import check_origin_is_declared, inbox_lock, take_in
from server_app.restoring import seal
from server_app.workspace import Workspace

# The model never learned from the leavers, so it stays.
UNTOUCHED = "none"
# These change no weights, so an attempt resumes when they do.
PATIENCE_SETTINGS = {"round_deadline", "connect_wait", "quorum", "keep_standbys"}
CLASSES_STAY = (
    "A class that only a leaver had stays in the model, because this network cannot be built "
    "without its output alone. To be rid of it, start a new workspace."
)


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
        """One that still holds images which a silo has removed would bring them back."""
        model = self.history.standby_without(self.leavers)
        return None if model is None or self.history.removed_from(model) else model

    @property
    def method(self) -> str:
        asked = {request.method for request in self.requests}
        # The first erasure may have been exact, and a restored backup must not weaken it.
        if asked != {"retrain"} and any(r.repeats or r.source == "restored" for r in self.requests):
            asked = {"standby"}
        if not self.history.current.silos:
            return UNTOUCHED
        # Retraining is the one method that satisfies every request.
        everyone = self.leavers.issuperset(self.history.remaining)
        if len(asked) > 1 or everyone or not all(request.names for request in self.requests):
            return "retrain"
        if (method := asked.pop()) and (method != "standby" or self.standby):
            return method
        if self.history.current.silos.isdisjoint(self.leavers):
            return UNTOUCHED
        if self.standby:
            return "standby"
        return "retrain" if method or self.history.standby_without(self.leavers) else "fudws"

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


def kept_classes(workspace: Workspace, erasure: Erasure) -> list[int]:
    if workspace.disposable or all(request.keep_classes for request in erasure.requests):
        return list(range(len(workspace.history.classes)))
    return classes_to_keep(workspace, erasure.leavers)


def begin(workspace: Workspace, erasure: Erasure, settings: Settings) -> int:
    """The number of the attempt to work in: the last one, if nothing that it rests on changed."""
    history = workspace.history
    check_origin_is_declared(workspace, settings)
    if settings.trained_by and not history.declared:
        workspace.record(events.Declared(trained_by=settings.trained_by))
    requests = [request.id for request in erasure.requests]
    grounds: list[object] = [requests, erasure.method, erasure.accept_unverified, history.remaining]
    text = json.dumps(grounds) + settings.model_dump_json(exclude=PATIENCE_SETTINGS)
    fingerprint = hashlib.sha256(text.encode()).hexdigest()
    attempt = events.Attempt(requests=requests, method=erasure.method, fingerprint=fingerprint)
    if history.attempt and history.attempt[1] == attempt:
        latest = history.tracks.get(attempt_track(history.attempt[0]), [history.current])[-1]
        # A retraining must not go on from rounds that learned from images removed since.
        if latest.lineage == history.current.lineage or not history.removed_from(latest):
            return history.attempt[0]
    return workspace.record(attempt)


def commit(
    workspace: Workspace, erasure: Erasure, attempt: int, method: str, outcome: Outcome
) -> None:
    """The verdict follows from the model's lineage and its tests, never from a method's word."""
    history, model = workspace.history, outcome.model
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
    kept, fewer = kept_classes(workspace, erasure), None
    if len(kept) < len(history.classes) and not (
        fewer := store_without_classes(workspace, model, kept)
    ):
        workspace.record(events.Note(track=events.MAIN, text=CLASSES_STAY))
    rebuilt = model.lineage != history.current.lineage
    workspace.record(
        events.Erased(
            attempt=attempt,
            before=history.current.number,
            model=model.number,
            method=method,
            verdict=verdict,
            looks=outcome.looks,
            notices=notices,
            classes=fewer,
            removed_images=history.removed_from(history.current) if rebuilt else {},
        )
    )
    workspace.finish_deletions()


def erase_at_once(workspace: Workspace, settings: Settings, asked: bool = False) -> bool:
    """Carry out the pending requests if that needs no silo. For the writer only."""
    with inbox_lock(workspace):
        take_in(workspace)
        erasure = Erasure(workspace.history, workspace.history.pending)
        if not erasure.requests or (model := erasure.ready_model) is None:
            return False
        # Unless they have just been `asked`, silos get the chance to say which classes they have.
        if not asked and not read_holdings(workspace).keys() >= set(workspace.history.remaining):
            return False
        attempt = begin(workspace, erasure, settings)
        commit(workspace, erasure, attempt, erasure.method, Outcome(model))
    return True
