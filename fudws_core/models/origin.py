"""The model before any silo trains it. Only the coordinator runs this, and only it downloads."""

from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import nn

from fudws_core.errors import FudwsError
from fudws_core.exported import CARD
from fudws_core.models.build import BUILT_IN, bare_network, is_timm_model, prepare, timm_name
from fudws_core.models.norm import batch_norms
from fudws_core.protocol import Blueprint
from fudws_core.settings import Settings
from fudws_core.surgery.layers import find_layers
from fudws_core.weights import Weights, weights_of

SMALLEST_IMAGE = 8


def create_origin(settings: Settings, classes: list[str]) -> tuple[Blueprint, Weights]:
    size = settings.image_size or own_image_size(settings.model)
    if size < SMALLEST_IMAGE:
        raise FudwsError(f"image-size must be at least {SMALLEST_IMAGE}, not {size}.")
    if settings.weights and not (
        settings.weights.endswith(".safetensors") and Path(settings.weights).is_file()
    ):
        raise FudwsError(
            f"weights must name an existing .safetensors file, not {settings.weights}."
        )
    torch.manual_seed(settings.seed)
    try:
        network = starting_network(settings, len(classes), size)
        blueprint = describe(network, settings, classes, size)
        check_output(prepare(network, blueprint), blueprint)
    except FudwsError:
        raise
    except Exception as error:  # the user's own code, timm or the hub: anything can go wrong
        raise FudwsError(
            f"Cannot start '{settings.model}' on {size} x {size} images: {error}\n"
            "Check --model and --image-size. Without a network, give --weights, not --pretrained."
        ) from error
    return blueprint, weights_of(network)


def own_image_size(name: str) -> int:
    if not is_timm_model(name):
        return BUILT_IN[name][1] if name in BUILT_IN else 224
    import timm

    config = timm.get_pretrained_cfg(timm_name(name).split(".")[0])
    return config.input_size[-1] if config else 224


def refuse_an_export(path: str) -> None:
    with safetensors.safe_open(path, "pt") as file:
        in_workspace = (Path(path).resolve().parent.parent / "ledger.jsonl").exists()
        if CARD in (file.metadata() or {}) or in_workspace:
            raise FudwsError(
                f"{path} is a fudws export or model. No erasure reaches the origin, so the silos "
                "that trained it could never be forgotten. Start from public weights, or from none."
            )


def starting_network(settings: Settings, num_classes: int, size: int) -> nn.Module:
    if settings.weights:
        refuse_an_export(settings.weights)
    if is_timm_model(settings.model):
        overlay = {"file": settings.weights, "custom_load": False} if settings.weights else None
        pretrained = settings.pretrained or bool(settings.weights)
        return bare_network(
            settings.model, num_classes, size, pretrained=pretrained, pretrained_cfg_overlay=overlay
        )
    if settings.pretrained and not settings.weights:
        raise FudwsError(f"'{settings.model}' has no public weights. Give a file with --weights.")
    network = bare_network(settings.model, num_classes, size)
    if settings.weights:
        loaded, own = safetensors.torch.load_file(settings.weights), network.state_dict()
        head = find_layers(network.eval(), torch.zeros(2, 3, size, size)).head
        for key in (f"{head}.weight", f"{head}.bias"):
            if key in own and (key not in loaded or loaded[key].shape != own[key].shape):
                loaded[key] = own[key]
        network.load_state_dict(loaded)
    return network


def describe(network: nn.Module, settings: Settings, classes: list[str], size: int) -> Blueprint:
    # A user's factory may load weights itself, and GroupNorm would ruin them.
    has_statistics = any(
        layer.running_mean is not None and layer.running_mean.any()
        for layer in batch_norms(network).values()
    )
    pretrained = settings.pretrained or bool(settings.weights) or has_statistics
    automatic = "frozen" if pretrained else "group"
    published: dict[str, Any] = getattr(network, "pretrained_cfg", {}) if pretrained else {}
    return Blueprint.model_validate(
        {
            "model": settings.model,
            "classes": classes,
            "image_size": size,
            "norm": automatic if settings.norm == "auto" else settings.norm,
            "pretrained": pretrained,
            **{key: published[key] for key in ("mean", "std") if key in published},
        }
    )


@torch.no_grad()
def check_output(model: nn.Module, blueprint: Blueprint) -> None:
    size, count = blueprint.image_size, len(blueprint.classes)
    images = torch.zeros(2, 3, size, size, dtype=torch.uint8)
    if getattr(model(images), "shape", None) != (2, count):
        raise FudwsError(f"'{blueprint.model}' must return one tensor of N x {count} logits.")
    find_layers(model, images)
