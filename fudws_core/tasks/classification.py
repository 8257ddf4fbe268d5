"""One label an image. Outputs are logits, and targets are positions in the class list."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fudws_core.evaluation.figures import Evaluation
from fudws_core.evaluation.measuring import evaluate
from fudws_core.protocol import Scores
from fudws_core.settings import Settings
from fudws_core.tasks.base import Loss, Task

HEAD_STEPS = 10


@dataclass(frozen=True)
class Classification(Task):
    classes: list[str]

    def class_weights(self, targets: Tensor, settings: Settings) -> Tensor | None:
        if settings.class_weights != "balanced":
            return None
        return 1 / targets.bincount(minlength=len(self.classes)).clamp(min=1)

    def loss(self, targets: Tensor, settings: Settings) -> Loss:
        return partial(log_loss, weights=self.class_weights(targets, settings))

    def loss_without_priors(self, targets: Tensor, settings: Settings) -> Loss:
        """Logit adjustment: the classes' shares are added to the logits, so they come for free."""
        if settings.class_weights == "balanced":
            return self.loss(targets, settings)
        priors = self.priors(targets, settings)
        return lambda logits, labels: log_loss(logits + priors.to(logits.device), labels)

    def priors(self, targets: Tensor, settings: Settings) -> Tensor:
        counts = targets.bincount(minlength=len(self.classes))
        return (counts + 1).log() * (settings.class_weights != "balanced")

    def importance(self, targets: Tensor, settings: Settings) -> Tensor:
        power = {"none": 0, "auto": 0.5, "balanced": 1}[settings.class_weights]
        return targets.bincount()[targets].float() ** -power

    @staticmethod
    def scores(outputs: Tensor, targets: Tensor) -> Scores:
        """Balanced accuracy is the mean recall of the classes that are present."""
        right = (outputs.argmax(1) == targets).double()
        counts = targets.bincount()
        recalls = targets.bincount(right)[counts > 0] / counts[counts > 0]
        accuracy, balanced = right.mean().item(), recalls.mean().item()
        return Scores(images=len(targets), accuracy=accuracy, balanced_accuracy=balanced)

    @staticmethod
    def evaluation(outputs: Tensor, targets: Tensor, groups: np.ndarray) -> Evaluation:
        return evaluate(outputs.double().softmax(1).numpy(), targets.numpy(), groups)

    @staticmethod
    def membership_scores(outputs: Tensor, targets: Tensor) -> Tensor:
        """The margin: the true class's logit minus the best other one."""
        true = outputs.gather(1, targets[:, None])[:, 0]
        return true - outputs.scatter(1, targets[:, None], -torch.inf).amax(1)


def log_loss(
    logits: Tensor, labels: Tensor, weights: Tensor | None = None, reduction: str = "mean"
) -> Tensor:
    weights = None if weights is None else weights.to(logits.device)
    return F.cross_entropy(logits, labels, weights, reduction=reduction)


def weighted_mean(losses: Tensor, labels: Tensor, weights: Tensor | None) -> Tensor:
    """Of one loss an image, with each image counting as its class does."""
    if weights is None:
        return losses.mean()
    shares = weights.to(losses.device)[labels]
    return (losses * shares).sum() / shares.sum()


def errors_of(logits: Tensor, labels: Tensor) -> Tensor:
    """The log loss's gradient. Several labels an image come as a row of 0 and 1."""
    if labels.ndim > 1:
        return logits.sigmoid() - labels
    return logits.softmax(1) - F.one_hot(labels, logits.shape[1])


def fit_head(head: nn.Conv2d | nn.Linear, inputs: Tensor, labels: Tensor) -> None:
    """A few whitened steps of logistic regression on this silo's features."""
    weight = head.weight.flatten(1).clone()
    if (
        labels.is_floating_point()
        or labels.min() < 0
        or labels.shape[1:] not in ((), (len(weight),))
    ):
        return  # the targets are no classes
    if inputs.numel() != len(labels) * weight.shape[1] or int(labels.max()) >= len(weight):
        return  # not one feature vector an image, so recovery must train it
    features = inputs.float().reshape(len(labels), -1)
    mean = features.mean(0)
    features = features - mean
    covariance = features.T @ features / len(labels)
    covariance.diagonal().add_(covariance.diagonal().mean() + 1e-9)
    whitened = torch.linalg.solve(covariance, features.T).T / len(labels)
    bias = weight.new_zeros(len(weight))
    for _ in range(HEAD_STEPS):
        errors = -errors_of(features @ weight.T + bias, labels)
        weight += 2 * errors.T @ whitened
        bias += errors.mean(0)
    head.weight.copy_(weight.reshape(head.weight.shape))
    if head.bias is not None:
        head.bias.copy_(bias - weight @ mean)
