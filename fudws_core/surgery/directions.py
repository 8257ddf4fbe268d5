"""The directions in which a layer's inputs vary on a silo's images. They never leave the silo."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

SAMPLES = 1024


def sample_inputs(layer: nn.Conv2d | nn.Linear, inputs: Tensor, count: int = SAMPLES) -> Tensor:
    """Up to `count` vectors that the layer's weights multiply: groups x samples x dimension."""
    if isinstance(layer, nn.Linear):
        rows = inputs.flatten(0, -2)
        return rows[torch.randperm(len(rows))[:count]].float()[None]
    spans = [d * (k - 1) + 1 for k, d in zip(layer.kernel_size, layer.dilation, strict=True)]
    left, right, top, bottom = layer._reversed_padding_repeated_twice
    # Some layers pad in their own forward, so the input can be smaller than the kernel.
    bottom = max(bottom, spans[0] - inputs.shape[2] - top)
    right = max(right, spans[1] - inputs.shape[3] - left)
    windows = F.pad(inputs, (left, right, top, bottom))
    windows = windows.unfold(2, spans[0], layer.stride[0]).unfold(3, spans[1], layer.stride[1])
    windows = windows[..., :: layer.dilation[0], :: layer.dilation[1]].permute(0, 2, 3, 1, 4, 5)
    chosen = torch.randperm(math.prod(windows.shape[:3]))[:count]
    patches = windows[torch.unravel_index(chosen, windows.shape[:3])]
    return patches.float().reshape(len(chosen), layer.groups, -1).transpose(0, 1)


def leading_directions(samples: Tensor, rank: int) -> tuple[Tensor, Tensor]:
    """Eigenvectors of the samples' second moment, as columns, and the energy along each.

    Energy is the eigenvalue over the mean eigenvalue, so that one scale suits every layer.
    """
    _, singular, directions = torch.svd_lowrank(samples, min(rank, *samples.shape[1:]), niter=1)
    mean_eigenvalue = samples.square().sum((1, 2)) / samples.shape[2]
    return directions, (singular.square() / (mean_eigenvalue[:, None] + 1e-12))[:, None]
