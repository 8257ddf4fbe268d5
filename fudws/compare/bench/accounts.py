"""What a run cost and how it went, read from its ledger."""

from collections.abc import Sequence
from itertools import pairwise

from fudws.compare.baselines import REFERENCES
from fudws.compare.records import ErasureSummary, Point, Run, RunCost
from fudws_core.audit.verdict import pooled_accuracy
from server_app.workspace import Workspace, events
from server_app.workspace.estimates import EXCHANGE_SECONDS
from server_app.workspace.history import ATTEMPT, STANDBY, attempt_track
from server_app.workspace.standbys import standby_bytes
from server_app.workspace.summary import by_domain, scores_by_model

NAMES = {reference: name for name, reference in REFERENCES.items()}
# 100 Mbit/s in bytes a second.
LINK_SPEED = 12.5e6
Steps = Sequence[tuple[int, events.Step]]


def steps_of(workspace: Workspace) -> Steps:
    entries = workspace.ledger.entries
    return [(e.number, e.event) for e in entries if isinstance(e.event, events.Step)]


def is_round(event: object) -> bool:
    """Not an evaluation, nor an edit at the coordinator."""
    return isinstance(event, events.Round) and bool(event.silos)


def wait_for(step: events.Step) -> float:
    """Silos work side by side, each on one core and behind the link of docs/speed.md."""
    slowest = max(
        (part.seconds + (part.received + part.sent) / LINK_SPEED for part in step.silos.values()),
        default=0,
    )
    exchanges = getattr(step, "head_exchanges", 0) or bool(step.silos)
    return slowest + exchanges * EXCHANGE_SECONDS


def cost_of(steps: Steps) -> RunCost:
    parts = [part for _, step in steps for part in step.silos.values()]
    return RunCost(
        seconds=sum(part.seconds for part in parts),
        rounds=sum(is_round(step) for _, step in steps),
        bytes=sum(part.received + part.sent for part in parts),
        wait=sum(wait_for(step) for _, step in steps),
    )


def curve_of(workspace: Workspace, steps: Steps, silos: Sequence[str]) -> list[Point]:
    """A model's scores come from the step after it. Rounds that `silos` did not score are left."""
    scores = scores_by_model(workspace.ledger.entries)
    curve, seconds, rounds = [], 0.0, 0
    for number, step in steps:
        seconds += sum(part.seconds for part in step.silos.values())
        rounds += is_round(step)
        if rounds and scores[number].keys() >= set(silos):
            own = {silo: scores[number][silo] for silo in silos}
            domains = {name: s.accuracy for name, s in by_domain(workspace.history, own).items()}
            accuracy = pooled_accuracy(own.values()) or 0
            curve.append(Point(round=rounds, seconds=seconds, accuracy=accuracy, by_domain=domains))
    return curve


def account_of_training(workspace: Workspace, silos: Sequence[str]) -> Run:
    steps = [pair for pair in steps_of(workspace) if isinstance(pair[1], events.Round)]
    return Run(cost=cost_of(steps), curve=curve_of(workspace, steps, silos))


def account_of_erasures(workspace: Workspace, method: str) -> Run:
    """The cost is of every request. The curve is of the last."""
    history, entries, steps = workspace.history, workspace.ledger.entries, steps_of(workspace)
    erased = {attempt_track(erasure.attempt): erasure for erasure in history.erasures.values()}
    notes = {
        e.number: e.event.text for e in entries if isinstance(e.event, events.Note | events.GaveUp)
    }
    spans = pairwise([0, *history.erasures])
    last = [pair for pair in steps if pair[1].track == list(erased)[-1]]
    prepared = [pair for pair in steps if pair[1].track.startswith((STANDBY, events.SOLO))]
    return Run(
        cost=cost_of([pair for pair in steps if pair[1].track.startswith(ATTEMPT)]),
        curve=curve_of(workspace, last, history.remaining),
        erasures=[
            ErasureSummary(
                method=NAMES.get(erasure.method, erasure.method),
                verdict=erasure.verdict,
                looks=erasure.looks,
                notes=[text for number, text in notes.items() if start < number < end],
            )
            for (start, end), erasure in zip(spans, erased.values(), strict=True)
        ],
        fell_back=any(erasure.method != method for erasure in erased.values()),
        up_front=cost_of(prepared) if prepared else None,
        stored_bytes=(standby_bytes(workspace) if method == "standby" else workspace.model_bytes)
        if prepared
        else 0,
    )
