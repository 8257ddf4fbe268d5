"""A silo's summary of a model's answers, and how summaries add up. Nothing here needs torch."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import NormalDist

from fudws_core.records import Count, Fraction, Record

Z_95 = NormalDist().inv_cdf(0.975)
CONFIDENCE_BINS = 10


class Statistic(Record):
    value: Fraction
    # Over resamples of the patients.
    variance: Fraction
    # What it counts for among other silos', and the patients that it rests on.
    weight: Count
    patients: Count

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's, for as many independent cases as would give this variance.

        Percentiles of the resamples would call three right answers of three a certainty.
        """
        spread = self.value * (1 - self.value)
        # A mean over classes can lie nearer to 1 than any share with its variance could.
        least_spread = Z_95 * math.sqrt(self.variance) / 2
        varies = self.variance > 1e-12
        cases = max(spread, least_spread) / self.variance if varies else self.patients
        doubt = Z_95**2 / max(cases, 1)
        centre, reach = self.value + doubt / 2, math.sqrt(doubt * spread + doubt**2 / 4)
        return max(0, (centre - reach) / (1 + doubt)), min(1, (centre + reach) / (1 + doubt))


class ClassFigures(Record):
    """Of one class against the rest. None without images on the side that it needs."""

    sensitivity: Statistic | None = None
    specificity: Statistic | None = None
    auroc: Statistic | None = None


class ConfidenceBin(Record):
    images: Count
    # Both are sums over those images.
    confidence: float
    right: Count


class Evaluation(Record):
    accuracy: Statistic
    balanced_accuracy: Statistic
    calibration_error: Statistic
    # In the order of the class list.
    classes: list[ClassFigures]
    # The true class, the answer and the images, for each pair that occurs.
    confusions: list[tuple[Count, Count, Count]]
    bins: list[ConfidenceBin]

    def mean_over_classes(self, measure: str) -> Statistic | None:
        """Of the classes that have images here."""
        present = (getattr(own, measure) for own in self.classes if own.sensitivity)
        return weighted_mean(present, alike=True)


class LabelFigures(Record):
    """Of a model that gives an image any number of labels."""

    images: Count
    patients: Count
    # In the order of the class list.
    labels: list[ClassFigures]


def weighted_mean(figures: Iterable[Statistic | None], alike: bool = False) -> Statistic | None:
    known = [figure for figure in figures if figure and figure.weight]
    total = sum(figure.weight for figure in known)
    shares = [(1 / len(known) if alike else figure.weight / total, figure) for figure in known]
    # A rare class that was always right has no variance, yet counts here as much as a common one.
    variances = [
        max(figure.variance, ((figure.interval[1] - figure.interval[0]) / 2 / Z_95) ** 2 * alike)
        for figure in known
    ]
    if not shares:
        return None
    return Statistic(
        value=min(1, sum(share * figure.value for share, figure in shares)),
        variance=min(
            1, sum(share**2 * own for (share, _), own in zip(shares, variances, strict=True))
        ),
        weight=total,
        patients=sum(figure.patients for figure in known),
    )


def pool_classes(silos: Sequence[Sequence[ClassFigures]]) -> list[ClassFigures]:
    return [
        ClassFigures(
            **{
                measure: weighted_mean(getattr(own, measure) for own in by_silo)
                for measure in ClassFigures.model_fields
            }
        )
        for by_silo in zip(*silos, strict=True)
    ]


def pool(silos: Sequence[Evaluation]) -> Evaluation:
    """As if on all their images together, but for AUROC, which compares images within a silo."""
    classes = pool_classes([silo.classes for silo in silos])
    confusions = Counter[tuple[int, int]]()
    for true, answer, images in (cell for silo in silos for cell in silo.confusions):
        confusions[true, answer] += images
    bins = [
        ConfidenceBin(
            **{
                name: sum(getattr(own, name) for own in by_silo)
                for name in ConfidenceBin.model_fields
            }
        )
        for by_silo in zip(*(silo.bins for silo in silos), strict=True)
    ]
    gap = sum(abs(own.right - own.confidence) for own in bins) / sum(own.images for own in bins)
    error = weighted_mean(silo.calibration_error for silo in silos)
    return Evaluation.model_validate(
        {
            "accuracy": weighted_mean(silo.accuracy for silo in silos),
            "balanced_accuracy": weighted_mean((own.sensitivity for own in classes), alike=True),
            "calibration_error": error and error.model_copy(update={"value": gap}),
            "classes": classes,
            "confusions": [(*pair, images) for pair, images in sorted(confusions.items())],
            "bins": bins,
        }
    )
