"""A class for each pixel, of which the first is background. Outputs are N x classes x H x W."""

import math
import warnings
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fudws_core.evaluation.figures import Statistic
from fudws_core.evaluation.measuring import Resamples, ratio
from fudws_core.evaluation.overlap import ClassOverlap, Distance, Overlap
from fudws_core.from_monai import DiceCELoss, compute_dice, compute_hausdorff_distance
from fudws_core.protocol import Scores
from fudws_core.settings import Settings
from fudws_core.tasks.base import Loss, Task

# What a condensed row holds for each class. The first two count only where the mask has it.
DICE, HD95, IS_TRUE, IS_PREDICTED, LOG_LOSS = range(5)


@dataclass(frozen=True)
class Segmentation(Task):
    classes: list[str]

    def loss(self, targets: Tensor, settings: Settings) -> Loss:
        """Dice over the whole batch, which stays steady where an image lacks a class.

        It counts a small class as much as a large one, so there are no priors to take out.
        """
        both = DiceCELoss(include_background=False, to_onehot_y=True, softmax=True, batch=True)
        return lambda logits, masks: both(logits, masks[:, None])

    def condense(self, outputs: Tensor, targets: Tensor, in_full: bool = False) -> Tensor:
        """N x foreground classes x 5. The logits of all held-out images might not fit in memory."""
        # A model from before a class was added takes that class for background.
        targets = targets.masked_fill(targets >= len(self.classes), 0)
        foreground = torch.arange(1, len(self.classes), device=targets.device)
        foreground = foreground.view(-1, *[1] * (targets.ndim - 1))
        predicted, true = (m[:, None].eq(foreground).cpu() for m in (outputs.argmax(1), targets))
        dice = compute_dice(predicted, true).nan_to_num()
        distances = hd95(predicted, true) if in_full else torch.zeros_like(dice)
        log_loss = F.cross_entropy(outputs, targets, reduction="none").flatten(1).mean(1).cpu()
        log_loss = log_loss.where(outputs.isfinite().flatten(1).all(1).cpu(), torch.nan)
        present = (masks.flatten(2).any(2) for masks in (true, predicted))
        figures = dice, distances, *present, log_loss[:, None].expand_as(dice)
        return torch.stack([figure.float() for figure in figures], 2)

    def scores(self, rows: Tensor, labels: Tensor) -> Scores:
        by_image, by_class = dice_of_images(rows).mean(), dice_of_classes(rows).nanmean(0).nanmean()
        balanced = by_image if by_class.isnan() else by_class
        return Scores(images=len(rows), accuracy=by_image.item(), balanced_accuracy=balanced.item())

    def evaluation(self, rows: Tensor, labels: Tensor, groups: np.ndarray) -> Overlap:
        resamples, foreground = Resamples(groups), []
        for own in rows.double().numpy().transpose(1, 2, 0):
            has_it, is_predicted = own[IS_TRUE] > 0, own[IS_PREDICTED] > 0
            figures = ClassOverlap(
                dice=mean_share(resamples, own[DICE], has_it),
                hd95=distance_among(resamples, own[HD95], has_it),
                missed=(has_it & ~is_predicted).sum(),
                invented=(~has_it & is_predicted).sum(),
            )
            foreground.append(figures)
        dice = mean_share(resamples, dice_of_images(rows).numpy(), np.ones(len(rows), bool))
        return Overlap.model_validate({"dice": dice, "foreground": foreground})

    def membership_scores(self, rows: Tensor, labels: Tensor) -> Tensor:
        return -rows[:, 0, LOG_LOSS]


def hd95(predicted: Tensor, true: Tensor) -> Tensor:
    """A class that was missed counts as the image's diagonal, so that missing never pays."""
    with warnings.catch_warnings(action="ignore"):  # of each empty mask
        found = compute_hausdorff_distance(predicted, true, include_background=True, percentile=95)
    diagonal = math.hypot(*true.shape[2:])
    return found.nan_to_num(diagonal, diagonal)


def dice_of_classes(rows: Tensor) -> Tensor:
    """NaN where the image's mask lacks the class."""
    return rows[..., DICE].where(rows[..., IS_TRUE] > 0, torch.nan)


def dice_of_images(rows: Tensor) -> Tensor:
    """The mean over the classes in its mask. An empty mask scores 1 if nothing was predicted."""
    dice = dice_of_classes(rows).double().nanmean(1)
    return dice.where(~dice.isnan(), 1 - rows[..., IS_PREDICTED].amax(1).double())


def mean_share(resamples: Resamples, values: np.ndarray, among: np.ndarray) -> Statistic | None:
    sums = resamples.times @ np.where(among, values, 0), resamples.times @ among
    return ratio(*sums, int(among.sum()), resamples.patients_among(among))


def distance_among(resamples: Resamples, values: np.ndarray, among: np.ndarray) -> Distance | None:
    if not among.any():
        return None
    sums, counts = resamples.times @ np.where(among, values, 0), resamples.times @ among
    means = sums[counts > 0] / counts[counts > 0]
    return Distance(value=means[0], variance=means.var(), images=among.sum())
