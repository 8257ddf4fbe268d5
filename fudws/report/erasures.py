"""One erasure: its tests, its effect on each silo and its deletions."""

from datetime import datetime

from fudws.report.facts import Deletion, Effect, ErasureFacts, Estimate, ProbeTest
from fudws.report.timeline import Timeline, label_of, select
from fudws.report.work import cost_of, work_until
from fudws_core.audit.verdict import Z_90, Z_95, CandidateTest, interval, pooled_probes
from fudws_core.protocol import Membership
from server_app.workspace import events
from server_app.workspace.plan import UNTOUCHED
from server_app.workspace.summary import scores_in


def estimate(test: Membership | None, z: float) -> Estimate | None:
    if test is None:
        return None
    low, high = interval(test, z)
    return Estimate(
        auc=test.auc, low=max(0, low), high=min(1, high), probes=test.members, held_out=test.others
    )


def probe_test(look: CandidateTest, committed: bool) -> ProbeTest:
    return ProbeTest(
        control=estimate(look.before, Z_90),
        candidate=estimate(look.after, Z_95),
        accuracy_before=look.accuracy_before,
        accuracy_after=look.accuracy_after,
        accuracy_tolerance=look.accuracy_tolerance,
        had_signal=look.had_signal,
        fell=look.fell,
        at_chance=look.at_chance,
        kept_accuracy=look.kept_accuracy,
        passed=look.passed,
        control_recovered=look.control_recovered,
        committed=committed,
    )


def rounds_after_test(timeline: Timeline, number: int) -> int | None:
    erasure = timeline.history.erasures[number]
    if erasure.verdict == "exact" or not erasure.looks or erasure.looks[-1].after is None:
        return None
    attempt = timeline.entries[erasure.attempt : number]
    for entry, step in reversed(select(attempt, events.Evaluated)):
        if pooled_probes(scores_in(step.silos).values()) == erasure.looks[-1].after:
            later = select(timeline.entries[entry.number : number], events.Round)
            return cost_of([made for _, made in later]).rounds
    return None


def deletions(timeline: Timeline, number: int) -> list[Deletion]:
    """The deletion that follows a later erasure covers this one too."""
    later = timeline.entries[number:]
    confirmed: dict[str | None, datetime] = {}
    for entry, _ in select(later, events.Deleted):
        confirmed.setdefault(None, entry.time)
    for entry, confirmation in select(later, events.Confirmed):
        confirmed.setdefault(confirmation.silo, entry.time)
    holders = [None, *timeline.remaining_at[number]]
    return [Deletion(silo=holder, confirmed=confirmed.get(holder)) for holder in holders]


def erasure_facts(timeline: Timeline, number: int) -> ErasureFacts:
    history = timeline.history
    erasure, work = history.erasures[number], work_until(timeline, number)
    requests = [history.requests[notice.request] for notice in erasure.notices]
    # A plan can decline a surgery without trying it.
    was_asked = all(request.method == "fudws" and not request.repeats for request in requests)
    was_wanted = was_asked or "fudws" in work.methods_tried
    fell_back = was_wanted and erasure.method not in ("fudws", UNTOUCHED)
    return ErasureFacts(
        entry=number,
        time=timeline.time(number),
        labels=list(dict.fromkeys(label_of(history.requests[n.request]) for n in erasure.notices)),
        method=erasure.method,
        fell_back_from="fudws" if fell_back else None,
        verdict=erasure.verdict,
        measure=history.created.blueprint.measure,
        model_before=timeline.hash_at(erasure.before, number),
        model_after=timeline.hash_at(erasure.model, number),
        classes_removed=timeline.classes_removed[number],
        removed_images=erasure.removed_images,
        work=work,
        tests=[
            probe_test(look, erasure.verdict != "exact" and look is erasure.looks[-1])
            for look in erasure.looks
        ],
        rounds_after_test=rounds_after_test(timeline, number),
        effects=[
            Effect(
                silo=silo,
                domain=history.silos[silo].domain,
                before=history.scores[erasure.before].get(silo),
                after=history.scores[erasure.model].get(silo),
            )
            for silo in timeline.remaining_at[number]
        ],
        deletions=deletions(timeline, number),
    )
