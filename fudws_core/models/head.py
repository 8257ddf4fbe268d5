"""A network's head, which is its last layer, and the features that go into it."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from fudws_core.surgery.layers import find_layers

# Fitting a head takes memory for the square of this.
MOST_FEATURES = 8192


@torch.no_grad()
def features_of(model: nn.Module, head: str, batches: Iterable[Tensor]) -> Tensor:
    """One row for each image."""
    layer = model.eval().get_submodule(head)
    rows = [torch.empty(0, layer.get_parameter("weight")[0].numel())]
    with layer.register_forward_pre_hook(
        lambda _, inputs: rows.append(inputs[0].flatten(1).float().cpu())
    ):
        for batch in batches:
            model(batch)
    return torch.cat(rows)


@torch.no_grad()
def linear_head(model: nn.Module, images: Tensor) -> str:
    """The name of the layer whose output is the model's own, or "" if there is no such layer."""
    head = find_layers(model, images).head
    layer, calls = model.get_submodule(head), list[tuple[Tensor, Tensor]]()
    with layer.register_forward_hook(
        lambda _, inputs, output: calls.append((inputs[0], output.clone()))
    ):
        logits = model(images)
    (features, output), width = calls[0], layer.get_parameter("weight")[0].numel()
    is_plain = len(calls) == 1 and layer.bias is not None and features[0].numel() == width
    return head if is_plain and width <= MOST_FEATURES and output.flatten(1).equal(logits) else ""
