"""Beginning an erasure, and committing its result. No torch here, unless a class leaves."""

import hashlib
import json

from fudws_core.audit.verdict import Verdict
from fudws_core.methods.base import Outcome
from fudws_core.protocol import Notice
from fudws_core.settings import Settings
from server_app.workspace import Workspace, events
from server_app.workspace.classes import read_holdings, store_without_classes
from server_app.workspace.history import History, attempt_track, holds_a_probe_test
from server_app.workspace.ledger import Entry
from server_app.workspace.plan import Plan, kept_classes, make_plan
from server_app.workspace.requests import check_origin_is_declared, inbox_lock, take_in
from server_app.workspace.restoring import seal

# These change no weights, so an attempt resumes when they do.
PATIENCE_SETTINGS = {
    "round_deadline",
    "connect_wait",
    "secure_sums",
    "quorum",
    "keep_standbys",
    "keep_solo_models",
}
TESTED_BEFORE = "an earlier attempt at this request has been tested already"
CLASSES_UNKNOWN = (
    "A class that only the leaver had may still be in the model, because {} could not be asked "
    "about theirs. Once they answer, `fudws retrain` takes it out."
)
CLASSES_STAY = (
    "A class that only a leaver had stays in the model, because this network cannot be built "
    "without its output alone. To be rid of it, start a new workspace."
)


def begin(workspace: Workspace, plan: Plan, settings: Settings) -> int:
    """The number of the attempt to work in: the last one, if nothing that it rests on changed."""
    history = workspace.history
    check_origin_is_declared(workspace, settings)
    if settings.trained_by == "none" and not history.declared:
        workspace.record(events.Declared(trained_by="none"))
    requests = [request.id for request in plan.requests]
    grounds = [requests, plan.method, plan.verdict, plan.accept_unverified, history.remaining]
    text = json.dumps(grounds) + settings.model_dump_json(exclude=PATIENCE_SETTINGS)
    fingerprint = hashlib.sha256(text.encode()).hexdigest()
    if history.attempt and history.attempt[1].fingerprint == fingerprint:
        latest = history.tracks.get(attempt_track(history.attempt[0]), [history.current])[-1]
        # A retraining must not go on from rounds that learned from images removed since.
        if latest.lineage == history.current.lineage or not history.removed_from(latest):
            return history.attempt[0]
    for text in plan.notes:
        workspace.record(events.Note(track=events.MAIN, text=text))
    return workspace.record(
        events.AttemptStarted(
            requests=requests,
            method=plan.method,
            fingerprint=fingerprint,
            expected_verdict=plan.verdict,
            expected_cost=plan.cost,
        )
    )


def absence_in(entry: Entry) -> str:
    missing = entry.event.missing if isinstance(entry.event, events.Step) else {}
    return f"{', '.join(missing)} missed part of the work" if missing else ""


def has_passed(history: History, outcome: Outcome) -> bool:
    """At the first try, with every silo, against a control, and on the very model that is kept."""
    tests = [entry.event for entry in history.attempt_steps if holds_a_probe_test(entry)]
    if not (tests and outcome.looks and isinstance(last := tests[-1], events.Evaluated)):
        return False
    is_fair = not history.was_tested_before and not any(map(absence_in, history.attempt_steps))
    look, is_of_the_model = outcome.looks[-1], last.parent == outcome.model.number
    return is_fair and is_of_the_model and look.control_recovered and look.passed


def commit(workspace: Workspace, plan: Plan, attempt: int, outcome: Outcome) -> None:
    """The verdict follows from the model's lineage and its tests, never from a method's word."""
    history, model = workspace.history, outcome.model
    verdict: Verdict = "unverified"
    if model.silos.isdisjoint(plan.silos):
        verdict = "exact"
    elif has_passed(history, outcome):
        verdict = "passed"
    notices = [
        Notice(
            request=r.id, names=r.names, silos=r.silos, seal=seal(workspace, r.id, r.names, r.silos)
        )
        for r in plan.requests
    ]
    workspace.load(model)  # nothing is deleted for a model that cannot be read
    # Asked afresh: a silo may have gained a class since the plan was made.
    kept, fewer = kept_classes(workspace, plan.requests), None
    if len(kept) < len(history.classes):
        fewer = store_without_classes(workspace, model, kept)
        if fewer is None:
            workspace.record(events.Note(track=events.MAIN, text=CLASSES_STAY))
    if plan.silos and (silent := sorted(history.remaining - read_holdings(workspace).keys())):
        text = CLASSES_UNKNOWN.format(", ".join(silent))
        workspace.record(events.Note(track=events.MAIN, text=text))
    still_in = {*plan.silos, *history.removed_from(model)}
    removed = {s: n for s, n in history.removed_from_any.items() if s not in still_in}
    workspace.record(
        events.Erased(
            attempt=attempt,
            before=history.current.number,
            model=model.number,
            method=plan.method,
            verdict=verdict,
            looks=history.gave_up.looks if history.gave_up else outcome.looks,
            notices=notices,
            classes=fewer,
            removed_images=removed,
        )
    )
    workspace.finish_deletions()


def erase_at_once(workspace: Workspace, settings: Settings, asked: bool = False) -> bool:
    """Carry out the pending requests if that needs no silo. For the writer only."""
    history = workspace.history
    with inbox_lock(workspace):
        take_in(workspace)
        if not history.pending:
            return False
        plan = make_plan(workspace, settings, history.pending)
        # Unless they have just been `asked`, silos get the chance to say which classes they have.
        classes_known = asked or read_holdings(workspace).keys() >= set(history.remaining)
        if plan.ready_model is None or not classes_known:
            return False
        outcome = Outcome(history.models[plan.ready_model])
        commit(workspace, plan, begin(workspace, plan, settings), outcome)
    return True
