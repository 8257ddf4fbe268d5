"""Saliency, masks, pruning and freezing: Eq. 3 to 9 of the FU-DWS paper."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import torch
from torch import Tensor, nn

from fudws_core.surgery.layers import Layer, by_output_channel, observe
from fudws_core.weights import Weights

# Both map a layer's name to one value for each of its output channels.
Saliency = dict[str, Tensor]
ChannelMask = dict[str, Tensor]


def saliency(model: nn.Module, batches: Iterable[Tensor]) -> Saliency:
    """Eq. 3: each channel's mean absolute output, over images and positions. Not the head's."""
    sums: Saliency = {}
    counts: Counter[str] = Counter()

    def accumulate(name: str, layer: Layer, _: Tensor, output: Tensor) -> None:
        by_channel = output if isinstance(layer, nn.Linear) else output.movedim(1, -1)
        rows = by_channel.abs().flatten(0, -2)
        sums[name] = sums.get(name, 0) + rows.sum(0, dtype=torch.float32).double()
        counts[name] += len(rows)

    observe(model, batches, accumulate)
    return {name: (sums[name] / counts[name]).cpu() for name in list(sums)[:-1]}


def above(scores: Tensor, threshold: float) -> Tensor:
    """Min-max scale within the layer. Equal scores single out no channel, so all of them count."""
    low, high = scores.aminmax()
    if low == high:
        return torch.ones_like(scores, dtype=torch.bool)
    return (scores - low) / (high - low) > threshold


def channels_to_keep(local: Saliency, threshold: float) -> ChannelMask:
    """Eq. 5: the channels that this silo's own images excite."""
    return {layer: above(scores, threshold) for layer, scores in local.items()}


def channels_to_train(local: Saliency, previous: Saliency, threshold: float) -> ChannelMask:
    """Eq. 7 and 8: the channels whose saliency moved since the previous global model."""
    return {layer: above((local[layer] - previous[layer]).abs(), threshold) for layer in local}


def masked_parameters(model: nn.Module, mask: ChannelMask) -> Iterator[tuple[str, Tensor, Tensor]]:
    """Each weight and bias with channels outside the mask, and the rows of those channels."""
    for name, channels in mask.items():
        layer, rows = model.get_submodule(name), (~channels).nonzero()[:, 0]
        for kind in ("weight", "bias"):
            if (parameter := getattr(layer, kind)) is not None and len(rows):
                yield f"{name}.{kind}", parameter, rows.to(parameter.device)


@torch.no_grad()
def prune(model: nn.Module, keep: ChannelMask, origin: Weights | None = None) -> None:
    """Eq. 6: the other channels become zero, or get the origin's weights back."""
    for key, parameter, rows in masked_parameters(model, keep):
        view = partial(by_output_channel, model.get_submodule(key.rpartition(".")[0]))
        view(parameter)[rows] = 0 if origin is None else view(origin[key].to(rows.device))[rows]


@contextmanager
def freeze(
    model: nn.Module, trainable: ChannelMask, optimizer: torch.optim.Optimizer
) -> Iterator[None]:
    """Eq. 9. A zero gradient is not enough under weight decay, so each step is also undone."""
    frozen = []
    for key, parameter, rows in masked_parameters(model, trainable):
        if parameter.requires_grad:
            layer = model.get_submodule(key.rpartition(".")[0])
            channels = by_output_channel(layer, parameter.detach())
            frozen.append((layer, parameter, channels, rows, channels[rows]))

    def drop_gradient(layer: nn.Module, rows: Tensor, parameter: Tensor) -> None:
        if parameter.grad is not None:
            by_output_channel(layer, parameter.grad).index_fill_(0, rows, 0)

    def put_back(*_: object) -> None:
        for _layer, _parameter, channels, rows, values in frozen:
            channels.index_copy_(0, rows, values)

    with ExitStack() as hooks:
        for layer, parameter, _, rows, _ in frozen:
            hook = partial(drop_gradient, layer, rows)
            hooks.enter_context(parameter.register_post_accumulate_grad_hook(hook))
        hooks.enter_context(optimizer.register_step_post_hook(put_back))
        yield
