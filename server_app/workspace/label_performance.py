"""How good the current model is where an image has several labels: `evaluate --json`."""

from collections.abc import Iterator

from fudws_core.evaluation.figures import LabelFigures, pool_classes, weighted_mean
from fudws_core.records import Record
from server_app.workspace import Workspace
from server_app.workspace.performance import (
    FEWEST_TO_WARN,
    ClassPerformance,
    Metric,
    ModelPerformance,
    about_the_model,
    current_figures,
    metric,
)


class SiteLabels(Record):
    images: int
    patients: int
    # The mean over the classes that some images have and some lack.
    auroc: Metric | None
    classes: dict[str, ClassPerformance]

    @classmethod
    def of(cls, silos: list[LabelFigures], names: list[str]) -> "SiteLabels":
        pooled = pool_classes([silo.labels for silo in silos])
        classes = {
            name: ClassPerformance(
                images=own.sensitivity.weight if own.sensitivity else 0,
                **{key: metric(figure) for key, figure in own},
            )
            for name, own in zip(names, pooled, strict=True)
        }
        return cls(
            images=sum(silo.images for silo in silos),
            patients=sum(silo.patients for silo in silos),
            auroc=metric(weighted_mean((own.auroc for own in pooled), alike=True)),
            classes=classes,
        )


class MultilabelPerformance(ModelPerformance):
    all_sites: SiteLabels
    sites: dict[str, SiteLabels]


def warnings_of(all_sites: SiteLabels) -> Iterator[str]:
    for name, own in all_sites.classes.items():
        if own.auroc and own.images >= FEWEST_TO_WARN and own.auroc.low <= 0.5:
            yield (
                f"For '{name}' the model cannot be told from guessing: its AUROC is "
                f"{own.auroc.value:.2f}, on {own.images} held-out images that have it."
            )


def read_label_performance(workspace: Workspace) -> MultilabelPerformance | None:
    if not (silos := current_figures(workspace, LabelFigures)):
        return None
    names = workspace.blueprint.classes
    all_sites = SiteLabels.of(list(silos.values()), names)
    return MultilabelPerformance(
        **about_the_model(workspace, silos),
        all_sites=all_sites,
        sites={silo: SiteLabels.of([own], names) for silo, own in silos.items()},
        warnings=list(warnings_of(all_sites)),
    )
