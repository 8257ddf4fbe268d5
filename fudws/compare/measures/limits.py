"""Is a model clean? Every measure, against Retrain's, with its limit."""

import math
from collections.abc import Mapping, Sequence
from statistics import stdev
from typing import Literal

import numpy as np

from fudws.compare.measures.bootstrap import accuracy, auc, interval, lift, over_seeds, samples
from fudws.compare.records import Roles, Trial
from fudws_core.records import Record

# A measure's name, then what it is of: ("backdoor_lift", "patch", "cartoon").
Key = tuple[str, ...]
# Measure -> each seed's estimate and replicates.
Figures = dict[Key, list[np.ndarray]]

# The range that a difference from Retrain must lie in.
LIMITS = {
    "retained_accuracy": (-0.015, math.inf),
    "membership_auc": (-0.02, 0.02),
    "backdoor_lift": (-math.inf, 0.05),
}
RESIDUAL_LIMIT = (-math.inf, 0.25)
# Residual knowledge is a share of the original's lead over Retrain, which must be this large.
SMALLEST_LEAD = 0.10
RESIDUALS = {"leaver_accuracy": "residual_knowledge", "restated_accuracy": "restated_knowledge"}
DURABLE = "durable"


class Spread(Record):
    value: float
    sd: float | None
    by_seed: list[float]

    @classmethod
    def of(cls, by_seed: Sequence[float]) -> "Spread":
        values = [float(value) for value in by_seed]
        sd = stdev(values) if len(values) > 1 else None
        return cls(value=float(np.mean(values)), sd=sd, by_seed=values)


class Measure(Spread):
    """`interval` is of `difference`. Without a `state`, the measure has no limit."""

    difference: float
    interval: tuple[float, float]
    state: Literal["met", "failed", "no signal"] | None = None
    straddles: bool = False


def figures_of(trial: Trial, cast: Roles) -> dict[Key, np.ndarray]:
    seed, left_out = trial.seed, cast.target if cast.triggers else None
    retained = samples(trial.final, cast.remaining_silos, "held-out", seed)
    found: dict[Key, np.ndarray] = {("retained_accuracy",): accuracy(retained)}
    for leaver, silos in cast.leavers.items():
        who = (leaver,) if len(cast.leavers) > 1 else ()
        held_out = samples(trial.final, silos, "held-out", seed)
        found["leaver_accuracy", *who] = accuracy(held_out)
        if "held-out/statistics" in trial.final[silos[0]]:
            found["restated_accuracy", *who] = accuracy(held_out, "statistics")
        for when, measured in (((), trial.final), ((DURABLE,), trial.durability)):
            if measured:
                members = samples(measured, silos, "training", seed)
                others = samples(measured, silos, "held-out", seed)
                found["membership_auc", *who, *when] = auc(members, others, left_out)
                for name in cast.triggers:
                    found["backdoor_lift", name, *who, *when] = lift(others, name, cast.target)
        if trial.relearning:
            before, after = (
                accuracy(samples(trial.relearning, silos, side, seed, draw="rest"))
                for side in ("before", "after")
            )
            found["relearning_gain", *who] = after - before
            found["relearned_accuracy", *who] = after
    return found


def figures(trials: Sequence[Trial], cast: Roles) -> Figures:
    by_seed = [figures_of(trial, cast) for trial in trials]
    return {key: [seed[key] for seed in by_seed] for key in by_seed[0]}


def measure(
    values: Sequence[float],
    difference: np.ndarray,
    limit: tuple[float, float] | None = None,
    signal: bool = True,
) -> Measure:
    ends = interval(difference)
    plain = Measure(**dict(Spread.of(values)), difference=difference[0], interval=ends)
    if limit is None:
        return plain
    if not signal:
        return plain.model_copy(update={"state": "no signal"})
    state = "met" if within(difference[0], limit) else "failed"
    straddles = any(ends[0] < bound < ends[1] for bound in limit)
    return plain.model_copy(update={"state": state, "straddles": straddles})


def within(value: float, limit: tuple[float, float]) -> bool:
    return limit[0] <= round(value, 9) <= limit[1]


def judge(own: Figures, retrain: Figures, original: Figures) -> dict[str, Measure]:
    """Retained accuracy always counts. The rest count only where the original fails them."""
    measures = {}
    for key, by_seed in own.items():
        kind, limit = key[0], LIMITS.get(key[0])
        values = [seed[0] for seed in by_seed]
        difference = over_seeds(by_seed) - over_seeds(retrain[key])
        # The original has no later rounds: its own figure says whether there is a signal.
        control = key if key in original else key[:-1]
        lead = over_seeds(original[control]) - over_seeds(retrain[control])
        signal = kind == "retained_accuracy" or (limit is not None and not within(lead[0], limit))
        measures[":".join(key)] = measure(values, difference, limit, signal)
        if kind in RESIDUALS:
            signal = round(lead[0], 9) >= SMALLEST_LEAD
            # The floor keeps a replicate with next to no lead from dividing by zero.
            lead = np.maximum(lead, 0.01)
            gaps = [a[0] - b[0] for a, b in zip(by_seed, retrain[key], strict=True)]
            measures[":".join((RESIDUALS[kind], *key[1:]))] = measure(
                [gap / lead[0] for gap in gaps], difference / lead, RESIDUAL_LIMIT, signal
            )
    return measures


def is_clean(measures: Mapping[str, Measure]) -> bool | None:
    """None if nothing failed, but no test of forgetting could have."""
    states = {name: found.state for name, found in measures.items()}
    if "failed" in states.values():
        return False
    del states["retained_accuracy"]
    return True if "met" in states.values() else None
