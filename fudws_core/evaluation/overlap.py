"""A silo's summary of a model's masks, and how summaries add up. Nothing here needs torch."""

from collections.abc import Iterable, Sequence

from pydantic import Field

from fudws_core.evaluation.figures import Statistic, weighted_mean
from fudws_core.records import Count, Record


class Distance(Record):
    """A mean in pixels, and its variance over resamples of the patients."""

    value: float = Field(ge=0, le=10**6)
    variance: float = Field(ge=0, le=10**12)
    images: Count


class ClassOverlap(Record):
    """Over the images whose mask has the class. None if there is no such image."""

    dice: Statistic | None = None
    hd95: Distance | None = None
    # Images that have the class and were given none of it, and the other way round.
    missed: Count = 0
    invented: Count = 0


class Overlap(Record):
    dice: Statistic
    # In the order of the class list, without the background.
    foreground: list[ClassOverlap]


def mean_distance(distances: Iterable[Distance | None]) -> Distance | None:
    known = [distance for distance in distances if distance and distance.images]
    if not (images := sum(distance.images for distance in known)):
        return None
    return Distance(
        value=sum(own.value * own.images / images for own in known),
        variance=sum(own.variance * (own.images / images) ** 2 for own in known),
        images=images,
    )


def pool_overlaps(silos: Sequence[Overlap]) -> Overlap:
    """As if on all their images together."""
    foreground = [
        ClassOverlap(
            dice=weighted_mean(own.dice for own in by_silo),
            hd95=mean_distance(own.hd95 for own in by_silo),
            missed=sum(own.missed for own in by_silo),
            invented=sum(own.invented for own in by_silo),
        )
        for by_silo in zip(*(silo.foreground for silo in silos), strict=True)
    ]
    dice = weighted_mean(silo.dice for silo in silos)
    return Overlap.model_validate({"dice": dice, "foreground": foreground})
