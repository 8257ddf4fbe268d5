"""From a model's probabilities on a silo's images to the summary that may leave the silo."""

import numpy as np

from fudws_core.evaluation.figures import (
    CONFIDENCE_BINS,
    ClassFigures,
    ConfidenceBin,
    Evaluation,
    Statistic,
    weighted_mean,
)

RESAMPLES = 200


class Resamples:
    """How often each image is drawn when whole patients are. The first row is the real sample."""

    def __init__(self, groups: np.ndarray, draws: int = RESAMPLES) -> None:
        self.patients = np.unique(groups, return_inverse=True)[1]
        count = self.patients.max() + 1
        drawn = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), draws)
        self.times = np.vstack([np.ones(count), drawn])[:, self.patients]

    def patients_among(self, images: np.ndarray) -> int:
        return len(np.unique(self.patients[images]))

    def share(self, hits: np.ndarray, among: np.ndarray) -> Statistic | None:
        sums = self.times @ (hits & among), self.times @ among
        return ratio(*sums, int(among.sum()), self.patients_among(among))

    def of_class(self, scores: np.ndarray, given: np.ndarray, true: np.ndarray) -> ClassFigures:
        return ClassFigures(
            sensitivity=self.share(given, true),
            specificity=self.share(~given, ~true),
            auroc=self.auroc(scores, true),
        )

    def auroc(self, scores: np.ndarray, positive: np.ndarray) -> Statistic | None:
        """The chance that a positive image outscores a negative one. A tie counts half."""
        if positive.all() or not positive.any():
            return None
        order = scores.argsort()
        ties = np.flatnonzero(np.diff(scores[order], prepend=-np.inf))
        positives, negatives = (
            np.add.reduceat(self.times[:, order] * side[order], ties, axis=1)
            for side in (positive, ~positive)
        )
        wins = (positives * (negatives.cumsum(1) - negatives / 2)).sum(1)
        weight = max(1, round(positive.sum() * (1 - positive.mean())))
        patients = min(self.patients_among(side) for side in (positive, ~positive))
        return ratio(wins, positives.sum(1) * negatives.sum(1), weight, patients)


def ratio(above: np.ndarray, below: np.ndarray, weight: int, patients: int) -> Statistic | None:
    """A resample that holds none of the images in question is left out."""
    if not below[0]:
        return None
    values = (above[below > 0] / below[below > 0]).clip(0, 1)
    return Statistic(value=values[0], variance=values.var(), weight=weight, patients=patients)


def evaluate(probabilities: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> Evaluation:
    """`probabilities` has a row for each image, and `groups` says whose it is."""
    resamples, everyone = Resamples(groups), np.ones(len(labels), bool)
    answers, confidence = probabilities.argmax(1), probabilities.max(1)
    classes = [
        resamples.of_class(scores, answers == at, labels == at)
        for at, scores in enumerate(probabilities.T)
    ]
    right, places = answers == labels, (confidence * CONFIDENCE_BINS).astype(int)
    in_bin = np.eye(CONFIDENCE_BINS, dtype=bool)[places.clip(max=CONFIDENCE_BINS - 1)]
    gaps = abs(resamples.times @ (in_bin * (right - confidence)[:, None])).sum(1)
    pairs, counts = np.unique(np.stack([labels, answers], 1), axis=0, return_counts=True)
    return Evaluation.model_validate(
        {
            "accuracy": resamples.share(right, everyone),
            "balanced_accuracy": weighted_mean((own.sensitivity for own in classes), alike=True),
            "calibration_error": ratio(
                gaps, resamples.times.sum(1), len(labels), resamples.patients_among(everyone)
            ),
            "classes": classes,
            "confusions": np.column_stack([pairs, counts]).tolist(),
            "bins": [
                ConfidenceBin(
                    images=int(rows.sum()),
                    confidence=round(confidence[rows].sum(), 4),
                    right=int(right[rows].sum()),
                )
                for rows in in_bin.T
            ],
        }
    )
