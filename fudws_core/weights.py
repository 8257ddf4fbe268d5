"""A model's weights as one safetensors blob, whole or in 16 bits."""

from collections.abc import Iterable

import safetensors.torch
import torch
from torch import Tensor, nn

Weights = dict[str, Tensor]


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


def weighted_sum(updates: Iterable[tuple[Weights, float]], like: Weights) -> tuple[Weights, float]:
    """And the sum of the factors. One update is in memory at a time; their order sets the bits.

    Sums are in float64, so a weight that no silo changed comes back bit-identical.
    """
    sums = {name: torch.zeros_like(tensor, dtype=torch.float64) for name, tensor in like.items()}
    total = 0.0
    for weights, factor in updates:
        total += factor
        for name, running in sums.items():
            running.add_(weights[name], alpha=factor)
    return sums, total


def average(updates: Iterable[tuple[Weights, float]], like: Weights) -> Weights:
    return mean_from(*weighted_sum(updates, like), like)


def mean_from(sums: Weights, total: float, like: Weights) -> Weights:
    """It uses `sums` up."""
    means = {name: running.div_(total) for name, running in sums.items()}
    return {
        name: (means[name] if tensor.is_floating_point() else means[name].round()).to(tensor.dtype)
        for name, tensor in like.items()
    }


def fault_in(weights: Weights, like: Weights) -> str | None:
    """Why these weights cannot be averaged with `like`, if they cannot."""
    if weights.keys() != like.keys():
        return "weights with wrong keys"
    for name, tensor in weights.items():
        if tensor.shape != like[name].shape or tensor.dtype != like[name].dtype:
            return f"a wrong shape or type for {name}"
        if tensor.numel() and not torch.stack(tensor.aminmax()).isfinite().all():
            return f"NaN or infinity in {name} (a lower learning-rate may help)"
    return None
