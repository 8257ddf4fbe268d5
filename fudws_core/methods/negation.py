"""NoT (arXiv 2503.05657): negate the first layer's weights, then recover."""

from fudws_core.methods.base import Federation, Method, Outcome
from fudws_core.methods.finetune import recover, silo
from fudws_core.models.build import build_model, example_inputs
from fudws_core.protocol import Blueprint
from fudws_core.surgery.layers import find_layers
from fudws_core.weights import Weights


def negate(weights: Weights, blueprint: Blueprint) -> Weights:
    """Not its bias, nor its normalisation."""
    images = example_inputs(blueprint)
    layers = find_layers(build_model(blueprint), images)
    key = f"{[*layers.body, layers.head][0]}.weight"
    return weights | {key: -weights[key]}


def server(federation: Federation) -> Outcome:
    model = federation.edit(federation.current, lambda old: negate(old, federation.blueprint))
    return Outcome(recover(federation, model))


METHOD = Method(server, silo)
