"""Any number of labels an image. Outputs are logits, and targets are 0 or 1 for each class."""

from dataclasses import dataclass
from statistics import fmean

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from fudws_core.evaluation.figures import ClassFigures, LabelFigures
from fudws_core.evaluation.measuring import Resamples
from fudws_core.protocol import Scores
from fudws_core.settings import Settings
from fudws_core.tasks.base import Loss, Task


@dataclass(frozen=True)
class Multilabel(Task):
    classes: list[str]

    def loss(self, targets: Tensor, settings: Settings) -> Loss:
        is_balanced = settings.class_weights == "balanced"
        odds_against = (-log_odds(targets)).exp() if is_balanced else None
        return lambda logits, labels: label_losses(logits, labels, odds_against).mean()

    def loss_without_priors(self, targets: Tensor, settings: Settings) -> Loss:
        loss, priors = self.loss(targets, settings), self.priors(targets, settings)
        return lambda logits, labels: loss(logits + priors.to(logits.device), labels)

    def priors(self, targets: Tensor, settings: Settings) -> Tensor:
        return log_odds(targets) * (settings.class_weights != "balanced")

    def scores(self, rows: Tensor, labels: Tensor) -> Scores:
        """Means over the classes that some images have and some lack. Without any, all is chance.

        The share of right labels would flatter a model that never finds anything.
        """
        figures = figures_of(rows, labels, Resamples(np.arange(len(rows)), draws=0))
        told = [
            (own.auroc.value, (own.sensitivity.value + own.specificity.value) / 2)
            for own in figures
            if own.auroc and own.sensitivity and own.specificity
        ]
        auroc, balanced = map(fmean, zip(*told or [(0.5, 0.5)], strict=True))
        return Scores(images=len(rows), accuracy=auroc, balanced_accuracy=balanced)

    def evaluation(self, rows: Tensor, labels: Tensor, groups: np.ndarray) -> LabelFigures:
        figures = figures_of(rows, labels, Resamples(groups))
        return LabelFigures(images=len(rows), patients=len(np.unique(groups)), labels=figures)

    def membership_scores(self, rows: Tensor, labels: Tensor) -> Tensor:
        """The margin of the label that the model is least right about."""
        return (rows * (2 * labels - 1)).amin(1)


def label_losses(logits: Tensor, labels: Tensor, weights: Tensor | None = None) -> Tensor:
    """One for each image, summed over its labels. `weights` are of the labels that are set."""
    weights = None if weights is None else weights.to(logits.device)
    return F.binary_cross_entropy_with_logits(
        logits, labels.to(logits.dtype), pos_weight=weights, reduction="none"
    ).sum(1)


def log_odds(targets: Tensor) -> Tensor:
    have = targets.sum(0)
    return ((have + 1) / (len(targets) - have + 1)).log()


def figures_of(logits: Tensor, labels: Tensor, resamples: Resamples) -> list[ClassFigures]:
    by_class = zip(logits.nan_to_num().double().numpy().T, labels.bool().numpy().T, strict=True)
    return [resamples.of_class(scores, scores > 0, true) for scores, true in by_class]
