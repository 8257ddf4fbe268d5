"""What becomes of BatchNorm layers, whose averaged statistics fit no unusual silo."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from fudws_core.errors import FudwsError

# Smaller groups do not fill a CPU's vector registers, and take several times as long.
GROUP_SIZE = 16


def batch_norms(model: nn.Module) -> dict[str, _BatchNorm]:
    return {name: layer for name, layer in model.named_modules() if isinstance(layer, _BatchNorm)}


def use_group_norm(model: nn.Module) -> None:
    for name, layer in batch_norms(model).items():
        channels = layer.num_features
        # After a linear layer a channel is one number, so all of them form one group.
        whole = isinstance(layer, nn.BatchNorm1d) or channels % GROUP_SIZE
        groups = 1 if whole else channels // GROUP_SIZE
        norm = nn.GroupNorm(groups, channels, affine=layer.affine)
        norm.load_state_dict(dict(layer.named_parameters(recurse=False)))
        if type(layer).__module__.startswith("torch."):
            model.set_submodule(name, norm)
        elif type(layer).__name__ == "BatchNormAct2d":  # timm folds the activation in
            model.set_submodule(name, nn.Sequential(norm, *layer.children()))
        else:
            raise FudwsError(f'Layer {name} cannot become GroupNorm. Set norm = "batch".')


@torch.no_grad()
def estimate_statistics(model: nn.Module, batches: Iterable[Tensor]) -> None:
    """Replace every BatchNorm layer's statistics with those of these images."""
    momenta = {layer: layer.momentum for layer in batch_norms(model).values()}
    if not momenta:
        return
    model.eval()
    for layer in momenta:
        layer.reset_running_stats()
        layer.momentum = None
        layer.train()
    for batch in batches:
        model(batch)
    for layer, momentum in momenta.items():
        layer.momentum = momentum
    model.eval()
