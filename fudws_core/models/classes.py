"""Taking classes out of a trained model, and adding some."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from fudws_core.models.build import build_model
from fudws_core.protocol import Blueprint
from fudws_core.weights import Weights


def keep_classes(weights: Weights, blueprint: Blueprint, kept: list[int]) -> Weights | None:
    """The other classes' logits stay as they are."""

    def select(tensor: Tensor, axis: int) -> Tensor:
        return tensor.index_select(axis, torch.tensor(kept))

    return with_classes(weights, blueprint, [blueprint.classes[at] for at in kept], select)


def widen(weights: Weights, blueprint: Blueprint, names: Sequence[str]) -> Weights | None:
    """A new class's logit is the mean of the others, so it never comes first until trained."""

    def extend(tensor: Tensor, axis: int) -> Tensor:
        mean = tensor.double().mean(axis, keepdim=True).to(tensor.dtype)
        return torch.cat([tensor, *[mean] * len(names)], axis)

    return with_classes(weights, blueprint, [*blueprint.classes, *names], extend)


def with_classes(
    weights: Weights,
    blueprint: Blueprint,
    classes: list[str],
    resize: Callable[[Tensor, int], Tensor],
) -> Weights | None:
    """`resize` gets each axis that runs over the classes. None if more than those would change."""
    network = build_model(blueprint.model_copy(update={"classes": classes}))
    shapes = {name: tensor.shape for name, tensor in network.state_dict().items()}
    if shapes.keys() != weights.keys():
        return None
    changed = dict(weights)
    for name, tensor in weights.items():
        for axis, (old, new) in enumerate(zip(tensor.shape, shapes[name], strict=True)):
            if (old, new) == (len(blueprint.classes), len(classes)):
                changed[name] = resize(changed[name], axis)
            elif old != new:
                return None
    return changed
