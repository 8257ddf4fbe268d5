"""Which parts of a network surgery can reach."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from fudws_core.errors import FudwsError
from fudws_core.weights import Weights

Layer = nn.Conv2d | nn.ConvTranspose2d | nn.Linear
Observer = Callable[[str, Layer, Tensor, Tensor], None]


def editable_layers(model: nn.Module) -> dict[str, Layer]:
    """A parametrised weight is computed from others, so editing it would change nothing."""
    return {
        name: layer
        for name, layer in model.named_modules()
        if isinstance(layer, Layer) and isinstance(layer.weight, nn.Parameter)
        # In a grouped one, a slice of the weight serves several channels.
        if not (isinstance(layer, nn.ConvTranspose2d) and layer.groups > 1)
    }


def by_output_channel(layer: nn.Module, parameter: Tensor) -> Tensor:
    """A view whose rows are the layer's channels. A transposed convolution has them second."""
    is_transposed = isinstance(layer, nn.ConvTranspose2d) and parameter.ndim > 1
    return parameter.transpose(0, 1) if is_transposed else parameter


@torch.no_grad()
def observe(model: nn.Module, batches: Iterable[Tensor], observer: Observer) -> None:
    """Run in eval mode, showing `observer` each editable layer's input and output."""

    def hook(name: str, layer: Layer, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        observer(name, layer, inputs[0], output)

    with ExitStack() as hooks:
        for name, layer in editable_layers(model).items():
            hooks.enter_context(layer.register_forward_hook(partial(hook, name)))
        for batch in batches:
            model.eval()(batch)


@torch.no_grad()
def visit(model: nn.Module, batch: Tensor, visitor: Callable[[str, Layer, Tensor], None]) -> None:
    """One pass in eval mode. `visitor` may change each layer just before it first runs."""
    waiting = editable_layers(model)

    def hook(name: str, layer: Layer, inputs: tuple[Tensor, ...]) -> None:
        if waiting.pop(name, None) is not None:
            # Decompositions fail in bfloat16.
            with torch.autocast(batch.device.type, enabled=False):
                visitor(name, layer, inputs[0])
            torch.clear_autocast_cache()

    with ExitStack() as hooks:
        for name, layer in waiting.items():
            hooks.enter_context(layer.register_forward_pre_hook(partial(hook, name)))
        model.eval()(batch)


@dataclass(frozen=True)
class Layers:
    """The editable layers that run, in order. The last is the head."""

    body: list[str]
    head: str

    @property
    def head_keys(self) -> list[str]:
        return [f"{self.head}.weight", f"{self.head}.bias"]


def find_layers(model: nn.Module, batch: Tensor) -> Layers:
    names: dict[str, None] = {}
    observe(model, [batch[:2]], lambda name, *_: names.setdefault(name))
    if not names:
        raise FudwsError("This model calls no Conv2d or Linear layer. Give it a Linear head.")
    *body, head = names
    return Layers(body, head)


def keys_outside(model: nn.Module, layers: Iterable[str]) -> list[str]:
    """Every weight that is not of these layers: normalisation and embeddings too."""
    modules = map(model.get_submodule, layers)
    inside = {id(tensor) for layer in modules for tensor in (layer.weight, layer.bias)}
    state = model.state_dict(keep_vars=True)
    return [key for key, tensor in state.items() if id(tensor) not in inside]


def restore(model: nn.Module, source: Weights, keys: Iterable[str]) -> None:
    model.load_state_dict({key: source[key] for key in keys if key in source}, strict=False)
