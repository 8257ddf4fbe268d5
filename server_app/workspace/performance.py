"""How good the current model is, by site and by class. These are the keys of `evaluate --json`."""

from collections.abc import Collection, Iterator
from typing import Any

from fudws_core.evaluation.figures import Evaluation, Statistic, pool
from fudws_core.records import Record
from server_app.workspace import Workspace
from server_app.workspace.evaluations import Kind, read_evaluation

# Fewer held-out images of a class cannot show that the model misses it.
FEWEST_TO_WARN = 5


class Metric(Record):
    """With its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, figure: Statistic) -> "Metric":
        return cls(value=figure.value, low=figure.interval[0], high=figure.interval[1])


def metric(figure: Statistic | None) -> Metric | None:
    return Metric.of(figure) if figure else None


class ClassPerformance(Record):
    images: int
    sensitivity: Metric | None
    specificity: Metric | None
    auroc: Metric | None


class CalibrationPoint(Record):
    images: int
    confidence: float
    accuracy: float


class SitePerformance(Record):
    images: int
    patients: int
    accuracy: Metric
    balanced_accuracy: Metric
    # The mean over the classes that have images here.
    auroc: Metric | None
    calibration_error: Metric
    classes: dict[str, ClassPerformance]
    # A row for each true class and a column for each answer, in the order of the class list.
    confusion: list[list[int]]
    calibration: list[CalibrationPoint]

    @classmethod
    def of(cls, evaluation: Evaluation, names: list[str]) -> "SitePerformance":
        confusion = [[0] * len(names) for _ in names]
        for true, answer, images in evaluation.confusions:
            confusion[true][answer] = images
        classes = {
            name: ClassPerformance(images=sum(row), **{key: metric(one) for key, one in own})
            for name, own, row in zip(names, evaluation.classes, confusion, strict=True)
        }
        return cls(
            images=evaluation.accuracy.weight,
            patients=evaluation.accuracy.patients,
            accuracy=Metric.of(evaluation.accuracy),
            balanced_accuracy=Metric.of(evaluation.balanced_accuracy),
            auroc=metric(evaluation.mean_over_classes("auroc")),
            calibration_error=Metric.of(evaluation.calibration_error),
            classes=classes,
            confusion=confusion,
            calibration=[
                CalibrationPoint(
                    images=own.images,
                    confidence=own.confidence / own.images,
                    accuracy=own.right / own.images,
                )
                for own in evaluation.bins
                if own.images
            ],
        )


class ModelPerformance(Record):
    """Whatever the task."""

    model: str
    rounds: int
    classes: list[str]
    # Remaining silos that did not answer, or that hold no image out.
    missing: list[str]
    # The model was trained elsewhere, perhaps on these very images.
    adopted: bool
    warnings: list[str]


class Performance(ModelPerformance):
    all_sites: SitePerformance
    sites: dict[str, SitePerformance]


def warnings_of(sites: dict[str, SitePerformance], all_sites: SitePerformance) -> Iterator[str]:
    for name, site in sites.items():
        present = sum(bool(own.images) for own in site.classes.values())
        # One answer for every image gives a site with one class all or nothing.
        chance = 1 / (present if present > 1 else len(site.classes))
        if (found := site.balanced_accuracy).low <= chance:
            yield (
                f"At {name} the model cannot be told from guessing: its balanced accuracy is "
                f"{found.value:.0%} on {site.images} held-out images, and guessing gives "
                f"{chance:.0%}."
            )
    for name, own in all_sites.classes.items():
        share, chance = own.sensitivity, 1 / len(all_sites.classes)
        if share and own.images >= FEWEST_TO_WARN and share.value <= chance:
            yield (
                f"The model finds the class '{name}' no more often than guessing would: in "
                f"{share.value:.0%} of its {own.images} held-out images."
            )


def current_figures(workspace: Workspace, kind: type[Kind]) -> dict[str, Kind]:
    """By remaining silo. Empty unless the current model has been evaluated with today's classes."""
    history = workspace.history
    stored = read_evaluation(workspace, history.current.number)
    silos = stored.of_kind(kind) if stored.classes == history.classes else {}
    return {silo: silos[silo] for silo in history.remaining if silo in silos}


def about_the_model(workspace: Workspace, measured: Collection[str]) -> dict[str, Any]:
    history = workspace.history
    return {
        "model": history.current.hash,
        "rounds": history.current.rounds,
        "classes": workspace.blueprint.classes,
        "missing": [silo for silo in history.remaining if silo not in measured],
        "adopted": history.is_adopted(history.current),
    }


def read_performance(workspace: Workspace) -> Performance | None:
    if not (silos := current_figures(workspace, Evaluation)):
        return None
    names = workspace.blueprint.classes
    sites = {silo: SitePerformance.of(own, names) for silo, own in silos.items()}
    all_sites = SitePerformance.of(pool(list(silos.values())), names)
    return Performance(
        **about_the_model(workspace, silos),
        all_sites=all_sites,
        sites=sites,
        warnings=list(warnings_of(sites, all_sites)),
    )
