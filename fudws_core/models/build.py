"""From a model's name to a network that takes uint8 images."""

from collections.abc import Callable
from difflib import get_close_matches
from typing import Any

import torch
from torch import Tensor, nn

from fudws_core.errors import FudwsError
from fudws_core.importing import import_object, is_own_code
from fudws_core.models.cnn import digit_cnn, small_cnn
from fudws_core.models.dinov2 import DINOV2
from fudws_core.models.norm import use_group_norm
from fudws_core.models.unet import unet
from fudws_core.protocol import Blueprint
from fudws_core.tasks.own import OwnTask

# Name -> factory and its own image size.
BUILT_IN: dict[str, tuple[Callable[[int], nn.Module], int]] = {
    "small-cnn": (small_cnn, 32),
    "digit-cnn": (digit_cnn, 28),
    "unet": (unet, 128),
}
TIMM_ALIASES = {
    "vgg16": "vgg16_bn",
    "resnet-18": "resnet18",
    "resnet-50": "resnet50",
    "vit": "vit_tiny_patch16_224.augreg_in21k_ft_in1k",
    **{name: network for name, (_, network) in DINOV2.items()},
}


def is_timm_model(name: str) -> bool:
    return name not in BUILT_IN and not is_own_code(name)


def import_library_of(name: str) -> None:
    """Ahead of time, for a process that is about to fork. A user's module might start CUDA."""
    if is_timm_model(name):
        import timm  # noqa: F401
    elif name == "unet":
        import fudws_core.from_monai  # noqa: F401


def timm_name(name: str) -> str:
    """A name in timm's own list, so that no name can make a silo fetch anything."""
    import timm

    full_name = TIMM_ALIASES.get(name, name)
    if not timm.is_model(full_name):
        known = [*BUILT_IN, *TIMM_ALIASES, *timm.list_models()]
        hint = "".join(f"Did you mean '{near}'? " for near in get_close_matches(name, known, n=1))
        raise FudwsError(
            f"There is no model '{name}'. {hint}Give small-cnn, digit-cnn, vgg16, resnet18, "
            "resnet50, vit, dinov2, unet, another timm name, or module:factory."
        )
    return full_name


def bare_network(name: str, num_classes: int, image_size: int, **timm_options: Any) -> nn.Module:
    """The network as its authors define it."""
    if name in BUILT_IN:
        return BUILT_IN[name][0](num_classes)
    if is_own_code(name):
        made = import_object(name)(num_classes)
        return made.network() if isinstance(made, OwnTask) else made
    import timm

    full_name = timm_name(name)
    if getattr(timm.get_pretrained_cfg(full_name), "fixed_input_size", False):
        timm_options["img_size"] = image_size
    network = timm.create_model(full_name, num_classes=num_classes, **timm_options)
    if name == "vgg16":
        # ImageNet's dense layers hold 120 million of its 134 million weights.
        network.pre_logits = nn.Identity()
        network.head = timm.layers.ClassifierHead(512, num_classes)
    return network


def prepare(network: nn.Module, blueprint: Blueprint) -> nn.Module:
    """Apply the federation's normalisation, of layers and of pixels."""
    if blueprint.norm == "group":
        use_group_norm(network)
    if blueprint.has_own_task:
        return network.eval()
    scale = 1 / (255 * torch.tensor(blueprint.std).view(3, 1, 1))
    shift = -255 * torch.tensor(blueprint.mean).view(3, 1, 1) * scale

    # A hook, not a wrapper, so that the weights keep the names that timm gives them.
    def scale_pixels(_: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
        device = inputs[0].device
        return inputs[0].float() * scale.to(device) + shift.to(device)

    network.register_forward_pre_hook(scale_pixels)
    return network.eval()


def example_inputs(blueprint: Blueprint, count: int = 2) -> Tensor:
    """Noise, and always the same."""
    noise, size = torch.Generator().manual_seed(0), blueprint.image_size
    if blueprint.has_own_task:
        return torch.randn(count, *blueprint.sample_shape, generator=noise)
    return torch.randint(256, (count, 3, size, size), generator=noise, dtype=torch.uint8)


def build_model(blueprint: Blueprint) -> nn.Module:
    """The network with arbitrary weights. Nothing is downloaded."""
    network = bare_network(blueprint.model, len(blueprint.classes), blueprint.image_size)
    return prepare(network, blueprint)
