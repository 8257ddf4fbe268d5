"""Quicker recovery: long steps, except along the input directions where they would diverge."""

from torch import Tensor, nn

from fudws_core.surgery.directions import leading_directions, sample_inputs
from fudws_core.surgery.layers import Layer, visit
from fudws_core.weights import Weights

RANK = 64
BOOST = 8.0


def stiff_directions(model: nn.Module, images: Tensor) -> Weights:
    """For each layer, D such that I − D·Dᵀ ≈ (I + C)⁻¹, with C its inputs' scaled second moment."""
    found = {}

    def measure(name: str, layer: Layer, inputs: Tensor) -> None:
        if isinstance(layer, nn.ConvTranspose2d):
            return
        directions, energy = leading_directions(sample_inputs(layer, inputs), RANK)
        found[name] = (directions * (energy / (energy + 1)).sqrt()).cpu()

    visit(model, images, measure)
    return found


def precondition(model: nn.Module, stiff: Weights) -> None:
    for name, directions in stiff.items():
        gradient = model.get_parameter(f"{name}.weight").grad
        if gradient is not None:
            directions = directions.to(gradient.device)
            rows = gradient.reshape(len(directions), -1, directions.shape[1])
            damped = rows.baddbmm(rows @ directions, directions.mT, beta=BOOST, alpha=-BOOST)
            gradient.copy_(damped.view(gradient.shape))
