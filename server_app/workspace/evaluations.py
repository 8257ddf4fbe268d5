"""The silos' full figures of a model. They stay out of the ledger, so a leaver's can be deleted."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from fudws_core.errors import FudwsError
from fudws_core.evaluation import AnyEvaluation
from fudws_core.evaluation.figures import CONFIDENCE_BINS, Evaluation, LabelFigures
from fudws_core.evaluation.overlap import Overlap
from fudws_core.files import delete, write_atomically
from fudws_core.records import Record, read_json
from server_app.workspace import events

if TYPE_CHECKING:
    from server_app.workspace import Workspace

# What `fudws evaluate` writes. In the workspace, an erasure deletes them.
PAGE_FOLDER, PAGE, JSON = "evaluation", "evaluation.html", "evaluation.json"


Kind = TypeVar("Kind", Evaluation, LabelFigures, Overlap)


class StoredEvaluation(Record):
    # The classes' codes, in the order of the model's outputs at the time.
    classes: list[str] = []
    silos: dict[str, AnyEvaluation] = {}

    def of_kind(self, kind: type[Kind]) -> dict[str, Kind]:
        return {silo: own for silo, own in self.silos.items() if isinstance(own, kind)}


def file_of(workspace: Workspace, model: int) -> Path:
    return workspace.folder / "figures" / f"{model}.json"


def read_evaluation(workspace: Workspace, model: int) -> StoredEvaluation:
    if not (file := file_of(workspace, model)).exists():
        return StoredEvaluation()
    return read_json(file, StoredEvaluation, "Delete it, and run `fudws evaluate`.")


def is_usable(evaluation: AnyEvaluation, classes: int) -> bool:
    """Silos are not trusted to send figures that add up."""
    if isinstance(evaluation, LabelFigures):
        return len(evaluation.labels) == classes
    if isinstance(evaluation, Overlap):
        return len(evaluation.foreground) == classes - 1 and evaluation.dice.weight > 0
    positions = (at for true, answer, _ in evaluation.confusions for at in (true, answer))
    return (
        (len(evaluation.classes), len(evaluation.bins)) == (classes, CONFIDENCE_BINS)
        and all(at < classes for at in positions)
        and min(evaluation.accuracy.weight, evaluation.calibration_error.weight) > 0
        and any(own.images for own in evaluation.bins)
        and evaluation.mean_over_classes("sensitivity") is not None
    )


def save_evaluation(workspace: Workspace, step: events.Evaluated) -> None:
    classes = workspace.history.classes
    silos = {
        silo: part.evaluation
        for silo, part in step.silos.items()
        if part.evaluation and is_usable(part.evaluation, len(classes))
    }
    if silos:
        content = StoredEvaluation(classes=classes, silos=silos).model_dump_json()
        write_atomically(file_of(workspace, step.parent), content.encode())


def delete_outdated(workspace: Workspace) -> None:
    """After an erasure, only the remaining silos' figures before and after each one stay."""
    history = workspace.history
    compared = {at for one in history.erasures.values() for at in (one.before, one.model)}
    for file in (workspace.folder / "figures").glob("*.json"):
        if not file.stem.isdigit():
            continue
        try:
            stored = read_evaluation(workspace, int(file.stem))
        except FudwsError:  # a damaged file must not hold up an erasure
            stored = StoredEvaluation()
        silos = {s: own for s, own in stored.silos.items() if s not in history.erased_silos}
        if not (silos and int(file.stem) in compared):
            delete(file)
        elif len(silos) < len(stored.silos):
            content = stored.model_copy(update={"silos": silos}).model_dump_json()
            write_atomically(file, content.encode())
    for name in (PAGE, JSON):
        delete(workspace.folder / PAGE_FOLDER / name)
