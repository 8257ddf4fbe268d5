"""What the pending requests will lead to, worked out once. No torch here.

The notice before an erasure, the run, its progress and the report all read this plan.
"""

from collections.abc import Sequence

from pydantic import Field

from fudws_core.audit.verdict import Verdict, why_untestable
from fudws_core.methods.schedule import ROUNDS_AN_EPOCH, recovery_epochs, short_rounds
from fudws_core.methods.table import find_method
from fudws_core.protocol import Record
from fudws_core.settings import Settings
from server_app.workspace import Workspace, events
from server_app.workspace.classes import classes_to_keep
from server_app.workspace.history import History

# The method of an erasure whose model never learned from the leavers, and so stays.
UNTOUCHED = "none"
RETRAINING = "The model is trained again from its starting point, without them. That is exact."


class Plan(Record):
    """For all pending requests, which are carried out together."""

    requests: list[events.Request] = Field(exclude=True)
    # As they were typed, and the silos that they stand for.
    names: list[str]
    silos: list[str]
    method: str
    accept_unverified: bool
    # If all goes as expected. A surgery that fails its test ends in retraining, which is exact.
    verdict: Verdict
    explanation: str
    # None for a method whose length is not known beforehand.
    cost: events.Cost | None
    # Silo -> images that it has removed and that the current model holds.
    removed_images: dict[str, int]
    classes_leaving: list[str]
    # The ledger's number for the result, if that takes no round.
    ready_model: int | None = Field(exclude=True)


def choose_method(history: History, requests: Sequence[events.Request], leavers: set[str]) -> str:
    asked = {request.method for request in requests}
    # The first erasure may have been exact, and a restored backup must not weaken it.
    if asked != {"retrain"} and any(r.repeats or r.source == "restored" for r in requests):
        asked = {"standby"}
    if not history.current.silos:
        return UNTOUCHED
    # Retraining is the one method that satisfies every request.
    if (
        len(asked) > 1
        or leavers.issuperset(history.remaining)
        or not all(r.names for r in requests)
    ):
        return "retrain"
    standby = history.usable_standby(leavers)
    if (method := asked.pop()) and (method != "standby" or standby):
        return method
    if history.current.silos.isdisjoint(leavers):
        return UNTOUCHED
    if standby:
        return "standby"
    return "retrain" if method or history.standby_without(leavers) else "fudws"


def cost_of_rounds(workspace: Workspace, silos: Sequence[str], rounds: int) -> events.Cost:
    """Of ordinary rounds, priced by each silo's latest."""
    latest: dict[str, events.Part] = {}
    for entry in workspace.ledger.entries:
        if isinstance(entry.event, events.Round) and entry.event.method is None:
            latest.update(entry.event.silos)
    parts = [latest[silo] for silo in silos if silo in latest]
    return events.Cost(
        rounds=rounds,
        silo_seconds=rounds * sum(part.seconds for part in parts),
        traffic_bytes=rounds * sum(part.received + part.sent for part in parts),
    )


def cost_of_surgery(workspace: Workspace, settings: Settings, silos: Sequence[str]) -> events.Cost:
    """Of a first cut that passes. Its rounds are short, and carry whole models."""
    rounds = short_rounds(recovery_epochs(settings, workspace.blueprint.pretrained)[0])
    epoch = cost_of_rounds(workspace, silos, 1).silo_seconds / settings.local_epochs
    return events.Cost(
        rounds=rounds,
        silo_seconds=epoch * rounds / ROUNDS_AN_EPOCH,
        traffic_bytes=2 * rounds * len(silos) * workspace.model_bytes,
    )


def expect_of_surgery(history: History, leavers: set[str], lenient: bool) -> tuple[Verdict, str]:
    scores = history.scores[history.current.number]
    reason = scores and why_untestable({silo: scores[silo] for silo in scores.keys() - leavers})
    if not reason:
        return (
            "passed",
            "Surgery cuts them out and is then tested. If it fails, the model is retrained.",
        )
    if lenient:
        return (
            "unverified",
            f"Surgery cannot be tested: {reason}. Its verdict will be `unverified`, as you accept.",
        )
    return "exact", (
        f"Surgery cannot be tested: {reason}. The model will be retrained instead, unless you give "
        "--accept-unverified."
    )


def kept_classes(workspace: Workspace, requests: Sequence[events.Request]) -> list[int]:
    if workspace.disposable or all(request.keep_classes for request in requests):
        return list(range(len(workspace.history.classes)))
    return classes_to_keep(workspace, {silo for request in requests for silo in request.silos})


def make_plan(workspace: Workspace, settings: Settings, requests: Sequence[events.Request]) -> Plan:
    history, current = workspace.history, workspace.history.current
    leavers = {silo for request in requests for silo in request.silos}
    staying = [silo for silo in history.remaining if silo not in leavers]
    method, standby = choose_method(history, requests, leavers), history.usable_standby(leavers)
    lenient = all(request.accept_unverified for request in requests)

    # An exact route trains on from `start` until it has had as many rounds as the current model.
    verdict: Verdict = "exact"
    start, explanation, cost = history.origin, RETRAINING, None
    if method == UNTOUCHED:
        start, explanation = current, "The model never learned from them, so it stays as it is."
    elif method == "standby" and standby:
        start, explanation = (
            standby,
            "A standby model that never saw them takes over. That is exact.",
        )
    elif method == "fudws":
        verdict, explanation = expect_of_surgery(history, leavers, lenient)
        cost = cost_of_surgery(workspace, settings, staying)
    elif method != "retrain" and not find_method(method).gives_evidence:
        verdict, explanation = (
            "unverified",
            f"'{method}' is not tested, so its verdict will be `unverified`.",
        )
    if verdict == "exact" and method in (UNTOUCHED, "standby", "retrain", "fudws"):
        cost = cost_of_rounds(workspace, staying, current.rounds - start.rounds)
    if history.standby_without(leavers) and not standby:
        explanation = f"The standby holds images that have been removed since. {explanation}"

    ready = method in (UNTOUCHED, "standby") and start.rounds == current.rounds
    kept = kept_classes(workspace, requests)
    return Plan(
        requests=list(requests),
        names=list(dict.fromkeys(name for request in requests for name in request.names)),
        silos=sorted(leavers),
        method=method,
        accept_unverified=lenient,
        verdict=verdict,
        explanation=explanation,
        cost=cost,
        removed_images=history.removed_from(current),
        classes_leaving=[c for at, c in enumerate(workspace.blueprint.classes) if at not in kept],
        ready_model=history.origin.number if not staying else start.number if ready else None,
    )
