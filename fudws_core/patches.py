"""A patch turns a model that both sides hold into another, in an eighth of the bytes.

Under a weight's own name it holds a change to add. A large change is rounded to 4 bits, and stands
under two names. The coordinator makes its model from the patch too, so both get the same bits.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from fudws_core.weights import Weights, add

CODES, STEP, REPLACEMENT = "/codes", "/step", "/replacement"
# Codes run from 0 to 14, and 7 stands for no change.
ZERO = 7
# Smaller tensors are a sliver of the bytes, and stay whole.
SMALLEST_ROUNDED = 4096


def is_rounded(tensor: Tensor) -> bool:
    return tensor.ndim > 1 and tensor.is_floating_point() and tensor.numel() >= SMALLEST_ROUNDED


def compress(change: Weights) -> Weights:
    """Each row is rounded to multiples of a step of its own, and two codes share a byte."""
    patch = {}
    for name, tensor in change.items():
        if not is_rounded(tensor):
            patch[name] = tensor
            continue
        rows = tensor.flatten(1).float()
        step = rows.abs().amax(1, keepdim=True) / ZERO
        codes = (rows / step.clamp(min=1e-30)).round_().add_(ZERO).to(torch.uint8).flatten()
        high, low = F.pad(codes, (0, len(codes) % 2)).chunk(2)
        patch[name + CODES], patch[name + STEP] = high << 4 | low, step
    return patch


def compressed_layout(weights: Weights) -> Weights:
    """The names, shapes and types that `compress` gives for a change of these weights."""
    layout = {name: tensor for name, tensor in weights.items() if not is_rounded(tensor)}
    for name in weights.keys() - layout.keys():
        pairs = (weights[name].numel() + 1) // 2
        layout[name + CODES] = torch.empty(pairs, dtype=torch.uint8, device="meta")
        layout[name + STEP] = torch.empty(len(weights[name]), 1, device="meta")
    return layout


def expand(patch: Weights, like: Weights) -> Weights:
    """The change that `compress` was given, but for its rounding."""
    change = {name: patch[name] for name in like.keys() & patch.keys()}
    for name, tensor in like.items():
        if (pairs := patch.get(name + CODES)) is not None:
            codes = torch.cat([pairs >> 4, pairs & 15])[: tensor.numel()].view(len(tensor), -1)
            rows = codes.float().sub_(ZERO).mul_(patch[name + STEP])
            change[name] = rows.view(tensor.shape).to(tensor.dtype)
    return change


def replacing(weights: Weights) -> Weights:
    """A patch that puts these weights in the place of their namesakes."""
    return {name + REPLACEMENT: tensor for name, tensor in weights.items()}


def apply_patch(base: Weights, patch: Weights) -> Weights:
    change = expand(patch, base)
    replaced = {name: patch[name + REPLACEMENT] for name in base if name + REPLACEMENT in patch}
    return base | add({name: base[name] for name in change}, change) | replaced
