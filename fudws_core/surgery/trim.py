"""Remove what a layer learned about inputs that this silo's images never give it."""

import math
from collections import defaultdict
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fudws_core.surgery.layers import Layer, observe
from fudws_core.weights import Weights

SAMPLES = 4000


def sample_inputs(layer: Layer, inputs: Tensor, count: int) -> Tensor:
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


def project(change: Tensor, samples: Tensor, strength: float) -> Tensor:
    """change · C(C + λI)⁻¹, with C the covariance of the centred samples and λ = ρ·trace(C)/dim."""
    _, count, dimension = samples.shape
    ridge = strength * samples.square().sum((1, 2))[:, None] / dimension + 1e-12
    dual = count < dimension
    gram = samples @ samples.mT if dual else samples.mT @ samples
    gram.diagonal(dim1=1, dim2=2).add_(ridge)
    factor = torch.linalg.cholesky(gram)
    if dual:
        return torch.cholesky_solve(samples @ change.mT, factor).mT @ samples
    return change - ridge[..., None] * torch.cholesky_solve(change.mT, factor).mT


@torch.no_grad()
def trim(model: nn.Module, origin: Weights, batches: Sequence[Tensor], strength: float) -> None:
    """Shrink each layer's change from the origin onto the directions that these images use."""
    collected: dict[str, list[Tensor]] = defaultdict(list)
    per_batch = math.ceil(SAMPLES / len(batches))

    def collect(name: str, layer: Layer, inputs: Tensor, _: Tensor) -> None:
        collected[name].append(sample_inputs(layer, inputs, per_batch))

    observe(model, batches, collect)
    for name in list(collected):
        layer = model.get_submodule(name)
        assert isinstance(layer, Layer)
        samples = torch.cat(collected.pop(name), dim=1)
        mean = samples.mean(1, keepdim=True)
        change = layer.weight - origin[f"{name}.weight"].to(layer.weight.device)
        change = change.reshape(len(samples), -1, samples.shape[2])
        # Cholesky fails in bfloat16.
        with torch.autocast(samples.device.type, enabled=False):
            removed = change - project(change, samples - mean, strength)
            layer.weight -= removed.reshape(layer.weight.shape)
            if layer.bias is not None:
                layer.bias += (removed @ mean.mT).flatten()
