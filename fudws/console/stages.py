"""Thousands of models as a few stages: runs of models that are alike in all that is shown."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from typing import Literal, NamedTuple

from fudws.report.account import purpose_of
from fudws.report.facts import ModelState, Purpose
from fudws.report.timeline import Timeline, label_of, select
from fudws_core.methods.base import ModelVersion
from server_app.workspace import events
from server_app.workspace.history import STANDBY

StageState = ModelState | Literal["current", "awaiting deletion"]


class Likeness(NamedTuple):
    purpose: Purpose | Literal["adopted", "result"]
    # Whom a standby is without, or what an erasure was to forget.
    subject: str
    state: StageState
    silos: frozenset[str]


@dataclass(frozen=True)
class Stage:
    like: Likeness
    models: list[ModelVersion]
    time: datetime
    # With their numbers in the ledger.
    exports: list[tuple[int, events.Exported]]


def state_of(timeline: Timeline, model: ModelVersion) -> StageState:
    history, state = timeline.history, timeline.model_states[model.hash]
    if model.number == history.current.number:
        return "current"
    is_doomed = history.deleted_through < history.last_erasure > model.number
    return "awaiting deletion" if is_doomed and state == "superseded" else state


def likenesses(timeline: Timeline) -> dict[int, Likeness]:
    """By the number of each model but the origin."""
    history, found = timeline.history, {}
    results = {
        erasure.model: "; ".join(label_of(history.requests[n.request]) for n in erasure.notices)
        for erasure in history.erasures.values()
        # One that left the model as it was made nothing.
        if erasure.model != erasure.before
    }
    for entry, step in select(timeline.entries, events.Round):
        model = history.models[entry.number]
        like = Likeness(purpose_of(step.track), "", state_of(timeline, model), model.silos)
        if entry.number in results:
            like = like._replace(purpose="result", subject=results[entry.number])
        elif step.method == events.ADOPTED:
            like = like._replace(purpose="adopted")
        elif like.purpose == "standby":
            like = like._replace(subject=step.track.removeprefix(STANDBY))
        found[entry.number] = like
    return found


def read_branches(timeline: Timeline) -> list[list[Stage]]:
    """Each run of training from the origin, oldest first, with its stages."""
    like, exports = likenesses(timeline), select(timeline.entries, events.Exported)
    lineages: dict[int, list[ModelVersion]] = defaultdict(list)
    for number in like:
        model = timeline.history.models[number]
        lineages[model.lineage].append(model)

    def stage(likeness: Likeness, models: list[ModelVersion]) -> Stage:
        numbers = {model.number for model in models}
        own = [(entry.number, export) for entry, export in exports if export.model in numbers]
        return Stage(likeness, models, timeline.time(models[-1].number), own)

    return [
        [stage(key, list(run)) for key, run in groupby(models, lambda model: like[model.number])]
        for models in lineages.values()
    ]
