"""How a network's tensors lie in memory, which can change a step's time by a third."""

import torch
from torch import nn

from fudws_core.protocol import Blueprint
from fudws_core.training.recipe import has_bfloat16

SMALL_IMAGE, LARGE_KERNEL = 96, 2_000_000


def place(model: nn.Module, device: torch.device, blueprint: Blueprint) -> nn.Module:
    if blueprint.has_own_task:
        return model.to(device)
    model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    if device.type != "cpu" or has_bfloat16(device) or blueprint.image_size > SMALL_IMAGE:
        return model
    # Each backward pass reorders a channels-last kernel, which on a few pixels is half of its work.
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d) and layer.weight.numel() >= LARGE_KERNEL:
            layer.weight.data = layer.weight.data.contiguous()
            layer.register_forward_pre_hook(lambda _, inputs: inputs[0].contiguous())
    return model
