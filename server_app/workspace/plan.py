"""What the pending requests will lead to, worked out once. No torch here.

The notice before an erasure, the run, its progress and the report all read this plan.
"""

from collections.abc import Iterator, Sequence

from pydantic import Field

from fudws_core.audit.verdict import Verdict, why_untestable
from fudws_core.methods.table import find_method
from fudws_core.records import Record
from fudws_core.settings import Settings
from server_app.workspace import Workspace, events
from server_app.workspace.classes import classes_to_keep
from server_app.workspace.estimates import (
    NO_COST,
    cost_of_merge,
    cost_of_rounds,
    cost_of_surgery,
    fits_head,
)
from server_app.workspace.history import History
from server_app.workspace.solo_models import rounds_lacking

# The method of an erasure whose model never learned from the leavers, and so stays.
UNTOUCHED = "none"
RETRAINING = "The model is trained again from its starting point, without them. That is exact."
NEW_HEAD = (
    "The backbone never learned from any silo. The last layer is fitted again, without them. That "
    "is exact."
)
MERGING = (
    "The model is rebuilt, without them, from solo models: those that each remaining silo has "
    "trained on its own images alone. That is exact. It is then trained further while that "
    "pays, which can take longer than the estimate."
)
CUTTING = "Surgery cuts them out of the model, which then recovers in a few rounds."
FEW_ROUNDS = 2


class Plan(Record):
    """For all pending requests, which are carried out together."""

    requests: list[events.Request] = Field(exclude=True)
    # As they were typed, and the silos that they stand for.
    names: list[str]
    silos: list[str]
    method: str
    accept_unverified: bool
    # If all goes as expected. A surgery that fails its test gives way to an exact route.
    verdict: Verdict
    explanation: str
    # The parts of the explanation that go on record.
    notes: list[str] = Field(exclude=True)
    # None for a method whose length is not known beforehand.
    cost: events.Cost | None
    # Silo -> images that it has removed and that a stored model holds.
    removed_images: dict[str, int]
    classes_leaving: list[str]
    # The ledger's number for the result, if that takes no round.
    ready_model: int | None = Field(exclude=True)


def quickest_rebuild(history: History) -> str:
    """A model of very few rounds, or a frozen backbone's head, is soonest trained again."""
    return (
        "retrain" if history.current.rounds <= FEW_ROUNDS or history.has_frozen_backbone else "solo"
    )


def choose_method(history: History, requests: Sequence[events.Request], leavers: set[str]) -> str:
    asked = {request.method for request in requests}
    if not history.current.silos:
        return UNTOUCHED
    needs_retraining = "retrain" in asked or (history.has_frozen_backbone and "solo" in asked)
    if needs_retraining or leavers.issuperset(history.remaining):
        return "retrain"
    rebuild = quickest_rebuild(history)
    if "solo" in asked:
        return "solo"
    # Only a new model satisfies requests for different methods, and one for removed images.
    if len(asked) > 1 or not all(request.names for request in requests):
        return rebuild
    # The first erasure may have been exact, and a restored backup must not weaken it.
    restored = any(request.repeats or request.source == "restored" for request in requests)
    method = None if restored or history.gave_up else asked.pop()
    standby = history.usable_standby(leavers)
    if method == "fudws" and history.current.silos.isdisjoint(leavers):
        return UNTOUCHED
    if method and (method != "standby" or standby):
        return method
    if history.current.silos.isdisjoint(leavers):
        return UNTOUCHED
    return "standby" if standby else rebuild


def why_not_tested(history: History, settings: Settings, leavers: set[str]) -> str | None:
    """As far as the old model's scores show it beforehand."""
    current = history.current
    if history.is_adopted(current):
        if not settings.given_split_is_random:
            return "the adopted model may have been trained on the held-out images"
        if doubtful := history.unnamed(current.silos.intersection(history.remaining) - leavers):
            return f"it is not certain that {', '.join(doubtful)} trained the adopted model"
    scores = history.scores[current.number]
    # What an erasure left on record holds no probe test, or one of probes that it had to forget.
    if any(e.model == current.number for e in history.erasures.values()):
        scores = {
            s: own for s, own in scores.items() if own.probes and own.probes.drop_variance is None
        }
    if not scores:
        return None
    return why_untestable({silo: scores[silo] for silo in scores.keys() - leavers})


def expect_of_surgery(
    history: History, settings: Settings, leavers: set[str], lenient: bool
) -> tuple[Verdict, str]:
    """`exact` if the surgery is not even to be tried."""
    if lenient:
        return "unverified", f"{CUTTING} It is not tested, as you accept the verdict `unverified`."
    reason = why_not_tested(history, settings, leavers)
    is_adopted = history.is_adopted(history.current)
    if not reason:
        otherwise = "the verdict is `unverified`" if is_adopted else "the model is rebuilt exactly"
        return "passed", (
            f"{CUTTING} It is tested against the same recovery without the cut, which doubles the "
            f"wait. Often that test cannot tell them apart, and then {otherwise}."
        )
    if is_adopted:
        return "unverified", (
            f"{CUTTING} It cannot be tested: {reason}. Leave out --method for an exact erasure."
        )
    return "exact", (
        f"Surgery cannot be tested: {reason}. It runs only if you give --accept-unverified."
    )


def cautions_of_adoption(history: History, leavers: set[str], staying: list[str]) -> Iterator[str]:
    absent = set(history.absent_trainers) - history.erased_silos
    if lost := ", ".join(sorted(history.current.silos & absent - leavers)):
        yield f"What {lost} taught is lost too, as no silo here has those images."
    if absent & leavers and (unnamed := ", ".join(history.unnamed(staying))):
        yield (
            f"No silo here is named {', '.join(sorted(absent & leavers))}, and the model learns "
            f"from {unnamed}. If one of those is the leaver under another name, forget it too."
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
    verdict: Verdict = "exact"
    of_surgery = ""
    if method == "fudws":
        verdict, of_surgery = expect_of_surgery(history, settings, leavers, lenient)
        if verdict == "exact":
            method = "standby" if standby else quickest_rebuild(history)

    # An exact route trains on from `start` until it has had as many rounds as the current model.
    start, explanation, cost = history.origin, RETRAINING, None
    if history.has_frozen_backbone:
        explanation = NEW_HEAD
    if method == UNTOUCHED:
        start, explanation = current, "The model never learned from them, so it stays as it is."
    elif method == "standby" and standby:
        start, explanation = (
            standby,
            "A standby model that never saw them takes over. That is exact.",
        )
    elif method == "solo":
        explanation, cost = MERGING, cost_of_merge(workspace, settings, staying)
        if lacking := rounds_lacking(workspace, settings, staying):
            explanation += f" These silos must first train theirs: {', '.join(lacking)}."
    elif method == "fudws":
        explanation, cost = "", cost_of_surgery(workspace, settings, staying, verdict == "passed")
    elif method != "retrain" and not find_method(method).gives_evidence:
        verdict, explanation = (
            "unverified",
            f"'{method}' is not tested, so its verdict will be `unverified`.",
        )
    ready = method in (UNTOUCHED, "standby") and start.rounds == current.rounds
    # A head can take in a new silo or class without a round, and the standby's must do so too.
    if method == "standby" and fits_head(history, settings):
        ready &= start.silos.issuperset(staying) and not history.predates_a_class(start)
    if ready:
        cost = NO_COST
    elif verdict == "exact" and method in ("standby", "retrain"):
        cost = cost_of_rounds(workspace, settings, staying, current.rounds - start.rounds)
    if history.standby_without(leavers) and not standby:
        explanation = f"The standby holds images that have been removed since. {explanation}"
    cautions = [] if method == UNTOUCHED else list(cautions_of_adoption(history, leavers, staying))
    explanation = " ".join(filter(None, [of_surgery, explanation, *cautions]))

    kept = kept_classes(workspace, requests)
    return Plan(
        requests=list(requests),
        names=list(dict.fromkeys(name for request in requests for name in request.names)),
        silos=sorted(leavers),
        method=method,
        accept_unverified=lenient,
        verdict=verdict,
        explanation=explanation,
        notes=[of_surgery, *cautions] if of_surgery and verdict == "exact" else cautions,
        cost=cost,
        removed_images=history.removed_from_any,
        classes_leaving=[c for at, c in enumerate(workspace.blueprint.classes) if at not in kept],
        ready_model=history.origin.number if not staying else start.number if ready else None,
    )
