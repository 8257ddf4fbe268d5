"""Remove what a model learned about inputs that this silo's images never give it."""

import math

from torch import Tensor, nn

from fudws_core.surgery.channels import ChannelMask, prune
from fudws_core.surgery.directions import leading_directions, sample_inputs
from fudws_core.surgery.layers import Layer, find_layers, keys_outside, restore, visit
from fudws_core.tasks.classification import fit_head
from fudws_core.weights import Weights

RANK = 96


def trim_layer(
    layer: nn.Conv2d | nn.Linear, origin_weight: Tensor, inputs: Tensor, strength: float
) -> None:
    """Keep the layer's change from the origin along directions with more energy than `strength`.

    Its response to the mean input stays as it was.
    """
    samples = sample_inputs(layer, inputs)
    mean = samples.mean(1, keepdim=True)
    directions, energy = leading_directions(samples - mean, RANK)
    change = (layer.weight - origin_weight).reshape(len(samples), -1, samples.shape[2])
    kept = (change @ directions * energy**2 / (energy**2 + strength**2)) @ directions.mT
    lost = (change - kept) @ mean.mT
    if layer.bias is None:
        kept += lost * mean / (mean @ mean.mT + 1e-9)
    else:
        layer.bias.add_(lost.flatten())
    layer.weight.copy_(origin_weight + kept.reshape(origin_weight.shape))


def trim(
    model: nn.Module,
    origin: Weights,
    images: Tensor,
    labels: Tensor,
    keep: ChannelMask | None = None,
    strengths: tuple[float, float] = (1.0, 10.0),
    reach: float = 0.5,
) -> None:
    """Trim and prune the early layers toward the origin, each on the output of those before it.

    `reach` is their share of the layers, and the strength rises geometrically through them.
    All else returns to the origin: late layers memorise, and tie a trigger to its class. The head
    is then fitted to these images.
    """
    layers, (first, last) = find_layers(model, images), strengths
    early = layers.body[: math.ceil(reach * len(layers.body))]
    # A transposed convolution has no patch of inputs to measure, so it returns to the origin.
    early = [n for n in early if not isinstance(model.get_submodule(n), nn.ConvTranspose2d)]
    restore(model, origin, keys_outside(model, early))

    def cut(name: str, layer: Layer, inputs: Tensor) -> None:
        if isinstance(layer, nn.ConvTranspose2d):
            return
        if name == layers.head:
            fit_head(layer, inputs, labels)
        elif name in early:
            depth = early.index(name) / max(1, len(early) - 1)
            origin_weight = origin[f"{name}.weight"].to(layer.weight.device)
            trim_layer(layer, origin_weight, inputs, first * (last / first) ** depth)
            prune(model, {name: keep[name]} if keep else {}, origin)

    visit(model, images, cut)
