"""How good the current model's masks are. These are the keys of `evaluate --json`."""

import math
from collections.abc import Iterator

from fudws_core.evaluation.figures import Z_95
from fudws_core.evaluation.overlap import (
    ClassOverlap,
    Distance,
    Overlap,
    mean_distance,
    pool_overlaps,
)
from fudws_core.records import Record
from server_app.workspace import Workspace
from server_app.workspace.performance import (
    FEWEST_TO_WARN,
    Metric,
    ModelPerformance,
    about_the_model,
    current_figures,
    metric,
)

POOR_DICE = 0.5


def in_pixels(distance: Distance | None) -> Metric | None:
    if distance is None:
        return None
    value, reach = distance.value, Z_95 * math.sqrt(distance.variance)
    return Metric(value=value, low=max(0, value - reach), high=value + reach)


class ClassMasks(Record):
    # Whose mask has the class.
    images: int
    dice: Metric | None
    hd95: Metric | None
    missed: int
    invented: int

    @classmethod
    def of(cls, own: ClassOverlap) -> "ClassMasks":
        images, counts = (
            own.dice.weight if own.dice else 0,
            own.model_dump(exclude={"dice", "hd95"}),
        )
        return cls(images=images, dice=metric(own.dice), hd95=in_pixels(own.hd95), **counts)


class SiteMasks(Record):
    images: int
    patients: int
    dice: Metric
    hd95: Metric | None
    # Without the background.
    classes: dict[str, ClassMasks]

    @classmethod
    def of(cls, overlap: Overlap, names: list[str]) -> "SiteMasks":
        classes = zip(names[1:], overlap.foreground, strict=True)
        return cls(
            images=overlap.dice.weight,
            patients=overlap.dice.patients,
            dice=Metric.of(overlap.dice),
            hd95=in_pixels(mean_distance(own.hd95 for own in overlap.foreground)),
            classes={name: ClassMasks.of(own) for name, own in classes},
        )


class SegmentationPerformance(ModelPerformance):
    # HD95 is in pixels of a square of this size.
    image_size: int
    all_sites: SiteMasks
    sites: dict[str, SiteMasks]


def warnings_of(sites: dict[str, SiteMasks]) -> Iterator[str]:
    for silo, site in sites.items():
        for name, own in site.classes.items():
            if own.dice and own.images >= FEWEST_TO_WARN and own.dice.value < POOR_DICE:
                yield (
                    f"At {silo} the model finds '{name}' poorly: its Dice is {own.dice.value:.0%} "
                    f"on {own.images} held-out images."
                )


def read_mask_performance(workspace: Workspace) -> SegmentationPerformance | None:
    if not (silos := current_figures(workspace, Overlap)):
        return None
    names = workspace.blueprint.classes
    sites = {silo: SiteMasks.of(own, names) for silo, own in silos.items()}
    return SegmentationPerformance(
        **about_the_model(workspace, silos),
        image_size=workspace.blueprint.image_size,
        all_sites=SiteMasks.of(pool_overlaps(list(silos.values())), names),
        sites=sites,
        warnings=list(warnings_of(sites)),
    )
