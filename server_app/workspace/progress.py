"""How far the work has got, read from the ledger."""

from dataclasses import dataclass
from itertools import pairwise

from server_app.workspace import Workspace, events
from server_app.workspace.history import ATTEMPT, STANDBY
from server_app.workspace.summary import by_domain, scores_in

# The time left follows from this many of the latest rounds.
TIMED_ROUNDS = 9


def duration(seconds: float) -> str:
    return f"{seconds / 60:,.0f} min" if seconds > 90 else f"{max(1, seconds):.0f} s"


@dataclass(frozen=True)
class Progress:
    """A finished round, or a test of a model."""

    # Such as "Training" or "Forgetting st-marys".
    activity: str
    # None for a test, and for other work that is no round.
    round: int | None
    rounds: int | None
    seconds_left: float | None
    # By domain, of the model that the silos received. Empty if they did not score it.
    accuracy: dict[str, float]
    # Silo -> why it took no part.
    missing: dict[str, str]

    # What was done, if it was no round.
    step: str = "test"
    # What `accuracy` holds.
    measure: str = "Accuracy"

    def __str__(self) -> str:
        text = f"{self.activity}: {f'round {self.round}' if self.round else self.step}"
        if self.rounds:
            text += f" of {self.rounds}"
        if left := self.seconds_left:
            text += f", about {duration(left)} left"
        if self.accuracy:
            text += (
                f". {self.measure}: {', '.join(f'{d} {a:.1%}' for d, a in self.accuracy.items())}"
            )
        return text + "".join(f". Silo '{silo}' {why}" for silo, why in self.missing.items())


def progress_at(workspace: Workspace, number: int) -> Progress | None:
    """None unless that entry of the ledger is work that the silos did."""
    entries, history = workspace.ledger.entries, workspace.history
    step = entries[number].event
    if not isinstance(step, events.Step) or not step.silos:
        return None
    activity, done, total = "Training", None, history.planned_rounds
    attempt = (
        entries[int(step.track.removeprefix(ATTEMPT))] if step.track.startswith(ATTEMPT) else None
    )
    if step.track.startswith(STANDBY):
        activity, total = (
            f"Standby without {step.track.removeprefix(STANDBY)}",
            history.current.rounds,
        )
    elif attempt and isinstance(attempt.event, events.AttemptStarted):
        names = [name for id in attempt.event.requests for name in history.requests[id].names]
        activity = f"Forgetting {', '.join(dict.fromkeys(names)) or 'removed images'}"
        expected = attempt.event.expected_cost if getattr(step, "method", None) else history.current
        total = expected.rounds if expected else 0
        if isinstance(step, events.Round) and step.method == "solo":
            # How long its recovery is to be is settled only on the way.
            total, merged = 0, step.parent == history.origin.number
            if merged:
                return Progress(activity, None, None, None, {}, step.missing, "solo models merged")

    if isinstance(step, events.Prepared):
        done_by = f"trained at {', '.join(step.silos)}"
        return Progress("Solo models", None, None, None, {}, step.missing, done_by)
    if isinstance(step, events.Round) and step.head_exchanges:
        return Progress(activity, None, None, None, {}, step.missing, "last layer agreed")

    seconds_left = None
    if isinstance(step, events.Round):
        first = attempt.number if attempt else max(0, number - TIMED_ROUNDS)
        times = [
            entry.time
            for entry in entries[first : number + 1]
            if isinstance(made := entry.event, events.Round)
            and made.silos
            and not made.head_exchanges
            and (made.track, made.method) == (step.track, step.method)
        ]
        done = (
            len(times) - (step.method == "solo")
            if step.method
            else history.models[step.parent].rounds + 1
        )
        # The middle one, as a pause between two commands is no round.
        gaps = sorted(b - a for a, b in pairwise(times[-TIMED_ROUNDS:]))
        if gaps and total > done:
            seconds_left = gaps[(len(gaps) - 1) // 2].total_seconds() * (total - done)
    domains = by_domain(history, scores_in(step.silos))
    accuracy = {domain: scores.accuracy for domain, scores in domains.items()}
    rounds = total if done and total >= done else None
    measure = history.created.blueprint.measure
    return Progress(activity, done, rounds, seconds_left, accuracy, step.missing, measure=measure)
