"""A silo's local training."""

import math
from collections.abc import Callable, Iterator
from itertools import count, islice

import torch
import torch.nn.functional as F
from torch import Tensor

from fudws_core.batches import Subset, augment
from fudws_core.recipe import Recipe
from fudws_core.surgery.channels import ChannelMask, freeze


def training_batches(
    recipe: Recipe, images: Subset, epochs: float
) -> Iterator[tuple[Tensor, Tensor]]:
    """Shuffled and augmented, for a whole or fractional number of epochs."""
    settings, images = recipe.settings, images.at_least_two()
    steps = math.ceil(epochs * math.ceil(len(images) / settings.batch_size))
    endless = (batch for _ in count() for batch in images.shuffled().batches(settings.batch_size))
    for pixels, labels in islice(endless, steps):
        yield augment(pixels, settings.augment), labels


def loss_weights(recipe: Recipe, images: Subset) -> Tensor | None:
    if recipe.settings.class_weights == "none":
        return None
    counts = images.labels.bincount(minlength=len(recipe.blueprint.classes))
    return (1 / counts.clamp(min=1)).to(images.device)


def weighted_mean(losses: Tensor, labels: Tensor, class_weights: Tensor | None) -> Tensor:
    """Of one loss an image, as `F.cross_entropy` would take it."""
    if class_weights is None:
        return losses.mean()
    return (losses * class_weights[labels]).sum() / class_weights[labels].sum()


def train(
    recipe: Recipe,
    images: Subset,
    rate: float,
    epochs: float | None = None,
    trainable: ChannelMask | None = None,
    precondition: Callable[[], None] = lambda: None,
) -> None:
    """Train `recipe.model` in place. Channels outside `trainable` keep their bits."""
    model, settings = recipe.model, recipe.settings
    optimizer = recipe.optimizer(rate)
    class_weights = loss_weights(recipe, images)
    recipe.set_training_mode()
    with freeze(model, trainable or {}, optimizer):
        for pixels, labels in training_batches(recipe, images, epochs or settings.local_epochs):
            with recipe.autocast():
                loss = F.cross_entropy(model(pixels).float(), labels, class_weights)
            loss.backward()
            if settings.clip_norm:
                torch.nn.utils.clip_grad_norm_(model.parameters(), settings.clip_norm, foreach=True)
            precondition()
            optimizer.step()
            optimizer.zero_grad()
    model.eval()
