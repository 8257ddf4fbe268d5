"""The cheapest retrain that reaches an accuracy. Every method's search shares the same rungs."""

from bisect import bisect_left
from collections.abc import Callable
from functools import partial

from fudws.compare.bench.seeds import Bench
from fudws.compare.records import Run, Shortest
from fudws.compare.spec import RETRAIN
from fudws_core.settings import Settings

SHORTENED, FAST = "fudws.compare.silo_steps.retrains:SHORTENED", "retrain-fast"
# Lengths a quarter apart: 1, 2, 3, 4, 5, 6, 8, 10, 13, 16, 20, 25, 32...
RUNGS = sorted({round(2 ** (step / 3)) for step in range(46)})


def reaches(run: Run, accuracy: float) -> bool:
    return run.curve[-1].accuracy >= accuracy - 1e-9


def cheapest(
    best: Shortest, name: str, run: Callable[[int], Run], price: float, accuracy: float
) -> Shortest:
    """Bisect the lengths that could beat `best` at `price` seconds a round."""
    rungs = [rounds for rounds in RUNGS if (rounds + 0.5) * price < best.cost.seconds]
    place = bisect_left(rungs, True, key=lambda rounds: reaches(run(rounds), accuracy))
    if place < len(rungs) and (cost := run(rungs[place]).cost).seconds < best.cost.seconds:
        return Shortest(method=name, cost=cost, reached=True)
    return best


def shortest_retrain(bench: Bench, settings: Settings, accuracy: float) -> Shortest:
    """`settings` are the method's own, so that Retrain gets every trick that it got."""

    def run(name: str, method: str, base: Settings, length: str, rounds: int) -> Run:
        title = f"{name} in {rounds} rounds"
        return bench.method_run(title, method, base.changed({length: rounds})).run()

    full = bench.method_run(RETRAIN, RETRAIN, bench.settings).run()
    best = Shortest(method=RETRAIN, cost=full.cost, reached=reaches(full, accuracy))
    fast = partial(run, FAST, FAST, settings, "recovery_rounds")
    usual = fast(settings.recovery_rounds)
    if reaches(usual, accuracy) and usual.cost.seconds < best.cost.seconds:
        best = Shortest(method=FAST, cost=usual.cost, reached=True)
    best = cheapest(best, FAST, fast, usual.cost.seconds / settings.recovery_rounds, accuracy)
    plain = partial(run, RETRAIN, SHORTENED, settings, "rounds")
    return cheapest(best, RETRAIN, plain, full.cost.seconds / bench.settings.rounds, accuracy)
