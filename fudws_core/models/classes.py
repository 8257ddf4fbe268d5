"""Taking classes out of a trained model."""

import torch

from fudws_core.models.build import build_model
from fudws_core.protocol import Blueprint
from fudws_core.weights import Weights


def keep_classes(weights: Weights, blueprint: Blueprint, kept: list[int]) -> Weights | None:
    """The other classes' logits stay as they are. None if the network has no such smaller form."""
    fewer = blueprint.model_copy(update={"classes": [blueprint.classes[at] for at in kept]})
    shapes = {name: tensor.shape for name, tensor in build_model(fewer).state_dict().items()}
    if shapes.keys() != weights.keys():
        return None
    narrowed = dict(weights)
    for name, tensor in weights.items():
        for axis, (old, new) in enumerate(zip(tensor.shape, shapes[name], strict=True)):
            if (old, new) == (len(blueprint.classes), len(kept)):
                narrowed[name] = narrowed[name].index_select(axis, torch.tensor(kept))
            elif old != new:
                return None
    return narrowed
