"""What an erasure took, and what its standbys took beforehand."""

from collections import Counter
from collections.abc import Sequence

from fudws.report.facts import Absence, StandbyFacts, TimedNote, Work
from fudws.report.timeline import Timeline, select
from server_app.workspace import events
from server_app.workspace.events import Cost
from server_app.workspace.history import STANDBY


def cost_of(steps: Sequence[events.Step]) -> Cost:
    parts = [part for step in steps for part in step.silos.values()]
    return Cost(
        rounds=sum(isinstance(step, events.Round) and bool(step.silos) for step in steps),
        silo_seconds=sum(part.seconds for part in parts),
        traffic_bytes=sum(part.received + part.sent for part in parts),
    )


def storage_bytes(timeline: Timeline, standby: Sequence[events.Step]) -> int | None:
    """A standby's evaluation sends one model, just as it is stored. Others may send less."""
    evaluations = select(timeline.entries, events.Evaluated)
    sizes = (part.received for _, step in evaluations for part in step.silos.values())
    has_head = any(isinstance(step, events.Round) and step.head_exchanges for step in standby)
    return max(sizes, default=0) * (1 + has_head) or None


def promoted_track(timeline: Timeline, erasure: events.Erased) -> str | None:
    """The standby that the erasure's model is, or that it caught up from."""
    step = timeline.entries[erasure.model].event
    while erasure.method == "standby" and isinstance(step, events.Round):
        if step.track.startswith(STANDBY):
            return step.track
        step = timeline.entries[step.parent].event
    return None


def work_until(timeline: Timeline, end: int) -> Work:
    """From the erasure before entry `end`. An erasure takes every pending request with it."""
    erasures = timeline.history.erasures
    start = max((number for number in erasures if number < end), default=0)
    entries = timeline.entries[start:end]
    attempts = select(entries, events.AttemptStarted)
    begun = attempts[0][0].number if attempts else end
    steps = [step for _, step in select(timeline.entries[begun:end], events.Step)]

    prepared = select(timeline.entries[start:begun], events.Prepared)

    standbys: dict[str, list[events.Step]] = {}
    for _, step in select(entries, events.Step):
        if step.track.startswith(STANDBY):
            standbys.setdefault(step.track, []).append(step)
    promoted = promoted_track(timeline, erasures[end]) if end in erasures else None
    behind_the_model = [*standbys.get(promoted or "", []), *steps]
    absences = Counter(absence for step in behind_the_model for absence in step.missing.items())
    return Work(
        started=timeline.time(begun) if attempts else None,
        methods_tried=[attempt.method for _, attempt in attempts],
        expected_verdict=attempts[-1][1].expected_verdict if attempts else None,
        expected_cost=attempts[-1][1].expected_cost if attempts else None,
        notes=[
            TimedNote(time=entry.time, text=entry.event.text)
            for entry in entries
            if isinstance(entry.event, events.Note | events.GaveUp)
        ],
        missing=[
            Absence(silo=silo, reason=reason, steps=count)
            for (silo, reason), count in sorted(absences.items())
        ],
        cost=cost_of(steps),
        solo_seconds=cost_of([step for _, step in prepared]).silo_seconds,
        standbys=[
            StandbyFacts(
                name=track.removeprefix(STANDBY),
                cost=cost_of(own),
                storage_bytes=storage_bytes(timeline, own),
                promoted=track == promoted,
            )
            for track, own in sorted(standbys.items())
        ],
    )
