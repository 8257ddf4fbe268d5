"""Pieces for methods whose loss, optimizer or aggregation is their own."""

from collections.abc import Iterable, Iterator, Sequence

import torch
from torch import Tensor

from fudws_core.methods.base import Update
from fudws_core.tasks.base import Loss
from fudws_core.training.batches import Subset
from fudws_core.training.loop import descent, training_steps
from fudws_core.training.recipe import Recipe
from fudws_core.weights import Weights, average


def steps(
    recipe: Recipe, images: Subset, optimizer: torch.optim.Optimizer, loss: Loss | None = None
) -> Iterator[None]:
    """Local training that pauses after each step, with the model in eval mode."""
    for _ in training_steps(recipe, images, descent(recipe, optimizer), loss):
        recipe.model.eval()
        yield


def mean_of(updates: Sequence[Update]) -> Weights:
    return average(((u.weights, u.images) for u in updates), like=updates[0].weights)


def learned(weights: Weights) -> list[str]:
    """The weights that gradients move: not BatchNorm's statistics, nor counters."""
    floats = (name for name, tensor in weights.items() if tensor.is_floating_point())
    return sorted(name for name in floats if ".running_" not in name)


def flatten(weights: Weights) -> Tensor:
    return torch.cat([weights[name].flatten() for name in learned(weights)])


def unflatten(vector: Tensor, like: Weights) -> Weights:
    """What `flatten` left out comes from `like`."""
    names = learned(like)
    parts: Iterable[Tensor] = vector.split([like[name].numel() for name in names])
    pairs = zip(names, parts, strict=True)
    return like | {name: part.view_as(like[name]).to(like[name].dtype) for name, part in pairs}
