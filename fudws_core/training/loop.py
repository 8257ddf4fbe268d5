"""The one training loop. Ordinary rounds, surgery's recovery and every baseline run it."""

import math
from collections.abc import Callable, Iterator
from itertools import count, islice

import torch
from torch import Tensor, nn

from fudws_core.surgery.channels import ChannelMask, freeze
from fudws_core.tasks.base import Loss, Task
from fudws_core.training.batches import Subset, augment_batch
from fudws_core.training.recipe import Recipe

# Changes the weights, given a batch's loss.
Minimise = Callable[[Tensor], None]


def training_steps(
    recipe: Recipe,
    images: Subset,
    minimise: Minimise,
    loss: Loss | None = None,
    epochs: float | None = None,
) -> Iterator[Tensor]:
    """Yields each step's loss, so that the caller can mend the weights, measure them, or stop."""
    model, settings = recipe.model, recipe.settings
    loss = loss or recipe.task.loss(images.labels, settings)
    images = images.at_least_two()
    steps = (epochs or settings.local_epochs) * math.ceil(len(images) / settings.batch_size)
    endless = (batch for _ in count() for batch in images.shuffled().batches(settings.batch_size))
    model.eval()
    for pixels, targets in islice(endless, math.ceil(steps)):
        if not model.training:
            recipe.set_training_mode()
        pixels, targets = augment_batch(pixels, targets, settings.augment)
        with recipe.autocast():
            value = loss(model(pixels).float(), targets)
        minimise(value)
        yield value.detach()
    model.eval()


def descent(
    recipe: Recipe,
    optimizer: torch.optim.Optimizer,
    precondition: Callable[[], None] = lambda: None,
) -> Minimise:
    """The usual step: the clipped gradient goes to the optimizer."""

    def minimise(loss: Tensor) -> None:
        loss.backward()
        if longest := recipe.settings.clip_norm:
            nn.utils.clip_grad_norm_(recipe.model.parameters(), longest, foreach=True)
        precondition()
        optimizer.step()
        optimizer.zero_grad()

    return minimise


def train(
    recipe: Recipe,
    images: Subset,
    rate: float,
    epochs: float | None = None,
    trainable: ChannelMask | None = None,
    precondition: Callable[[], None] = lambda: None,
    loss: Loss | None = None,
) -> float:
    """Train `recipe.model` in place, and return its mean loss.

    Channels outside `trainable` keep their bits.
    """
    optimizer = recipe.optimizer(rate)
    minimise = descent(recipe, optimizer, precondition)
    with freeze(recipe.model, trainable or {}, optimizer):
        losses = list(training_steps(recipe, images, minimise, loss, epochs))
    return torch.stack(losses).mean().item() if losses else math.nan


@torch.no_grad()
def outputs_of(model: nn.Module, images: Subset) -> Tensor:
    model.eval()
    return torch.cat([model(batch).float().cpu() for batch in images.inputs()])


@torch.no_grad()
def condensed_outputs(
    network: Callable[[Tensor], Tensor], images: Subset, task: Task, in_full: bool = False
) -> Tensor:
    """What `task` scores. The network must be in eval mode."""
    batches = images.for_inference()
    return torch.cat([task.condense(network(x).float(), y, in_full).cpu() for x, y in batches])
