"""A model's weights as one safetensors blob, whole or in 16 bits."""

from collections.abc import Iterable

import safetensors.torch
import torch
from torch import Tensor, nn

Weights = dict[str, Tensor]
# Anything larger counts as infinite. Eight times this still fits a sum's fixed point.
LARGEST_VALUE = 2.0**56


def weights_of(model: nn.Module) -> Weights:
    return {
        name: tensor.to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, tensor in model.state_dict().items()
    }


def pack(weights: Weights) -> bytes:
    return safetensors.torch.save({name: tensor.contiguous() for name, tensor in weights.items()})


def unpack(blob: bytes) -> Weights:
    return safetensors.torch.load(blob)


def halve(weights: Weights) -> Weights:
    """Vectors stay whole: they are a sliver of the bytes, and variances overflow 16 bits."""
    return {
        name: tensor.half() if tensor.ndim > 1 and tensor.is_floating_point() else tensor
        for name, tensor in weights.items()
    }


def difference(new: Weights, old: Weights) -> Weights:
    """Masks and other boolean buffers have no difference, and pass as they are."""
    return {
        name: tensor if tensor.dtype == torch.bool else tensor - old[name]
        for name, tensor in new.items()
    }


def add(weights: Weights, change: Weights) -> Weights:
    return {
        name: change[name] if tensor.dtype == torch.bool else tensor + change[name]
        for name, tensor in weights.items()
    }


def average(updates: Iterable[tuple[Weights, float]], like: Weights) -> Weights:
    """For methods that hold each update. Sums are in float64, so an unchanged weight stays."""
    sums = {name: torch.zeros_like(tensor, dtype=torch.float64) for name, tensor in like.items()}
    total = 0.0
    for weights, factor in updates:
        total += factor
        for name, running in sums.items():
            running.add_(weights[name], alpha=factor)
    means = {name: running.div_(total) for name, running in sums.items()}
    return {
        name: (means[name] if tensor.is_floating_point() else means[name].round()).to(tensor.dtype)
        for name, tensor in like.items()
    }


def largest_in(tensor: Tensor) -> float:
    """In absolute value. NaN if it holds one."""
    return torch.stack(tensor.aminmax()).double().abs().max().item() if tensor.numel() else 0


def fault_in(weights: Weights, like: Weights) -> str | None:
    """Why these weights cannot be averaged with `like`, if they cannot."""
    if weights.keys() != like.keys():
        return "weights with wrong keys"
    for name, tensor in weights.items():
        if tensor.shape != like[name].shape or tensor.dtype != like[name].dtype:
            return f"a wrong shape or type for {name}"
        if not largest_in(tensor) < LARGEST_VALUE:
            return f"NaN or infinity in {name} (a lower learning-rate may help)"
    return None
