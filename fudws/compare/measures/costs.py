"""How much cheaper than retraining? Three answers, each worked out seed by seed."""

from collections.abc import Sequence

from fudws.compare.measures.limits import Spread
from fudws.compare.records import Point, Shortest, Trial
from fudws_core.records import Record

# The original has levelled off once it is this near its final accuracy.
LEVEL = 0.01


class Costs(Record):
    """A ratio is None where the method used no silo, or the search was skipped."""

    seconds: Spread
    rounds: Spread
    bytes: Spread
    wait: Spread
    # Retrain's seconds over the method's: all of them, and those until the original levelled off.
    ratio_whole_schedule: Spread | None
    ratio_full: Spread | None
    ratio_equal_accuracy: Spread | None
    # What each seed's equal-accuracy ratio is against. One that was not reached is a lower bound.
    equal_accuracy_retrains: list[Shortest]
    ratio_paper: Spread | None
    up_front_seconds: Spread | None
    stored_bytes: int


def rounds_to_reach(curve: Sequence[Point], domain: str, accuracy: float) -> int | None:
    reached = (point.round for point in curve if point.by_domain[domain] >= accuracy)
    return next(reached, None)


def levelled_off(curve: Sequence[Point]) -> int:
    final = curve[-1].accuracy
    return next(point.round for point in curve if point.accuracy >= final - LEVEL)


def paper_ratio(own: Sequence[Point], retrain: Sequence[Point]) -> int:
    """Rounds that Retrain needs to match the first scored round, on its slowest domain."""
    return max(
        rounds_to_reach(retrain, domain, accuracy) or retrain[-1].round
        for domain, accuracy in own[0].by_domain.items()
    )


def costs(own: Sequence[Trial], retrain: Sequence[Trial], original: Sequence[Trial]) -> Costs:
    runs = [trial.run for trial in own]
    seconds = [run.cost.seconds for run in runs]

    def ratio(against: Sequence[float]) -> Spread | None:
        if not against or not all(seconds):
            return None
        return Spread.of([theirs / ours for theirs, ours in zip(against, seconds, strict=True)])

    whole = [trial.run.cost.seconds for trial in retrain]
    needed = [levelled_off(trial.run.curve) / trial.run.cost.rounds for trial in original]
    shortest = [trial.shortest for trial in own if trial.shortest]
    curves = [(run.curve, other.run.curve) for run, other in zip(runs, retrain, strict=True)]
    paper = [paper_ratio(ours, theirs) for ours, theirs in curves if ours]
    up_front = [run.up_front.seconds for run in runs if run.up_front]
    return Costs(
        seconds=Spread.of(seconds),
        rounds=Spread.of([run.cost.rounds for run in runs]),
        bytes=Spread.of([run.cost.bytes for run in runs]),
        wait=Spread.of([run.cost.wait for run in runs]),
        ratio_whole_schedule=ratio(whole),
        ratio_full=ratio([cost * share for cost, share in zip(whole, needed, strict=True)]),
        ratio_equal_accuracy=ratio([found.cost.seconds for found in shortest]),
        equal_accuracy_retrains=shortest,
        ratio_paper=Spread.of(paper) if paper else None,
        up_front_seconds=Spread.of(up_front) if up_front else None,
        stored_bytes=max(run.stored_bytes for run in runs),
    )
