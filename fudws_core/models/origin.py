"""The model before any silo trains it. Only the coordinator runs this, and only it downloads."""

from typing import Any

import torch
from safetensors import safe_open
from torch import nn

from fudws_core.errors import FudwsError
from fudws_core.exported import CARD
from fudws_core.importing import is_own_code
from fudws_core.models.build import (
    BUILT_IN,
    bare_network,
    build_model,
    example_inputs,
    is_timm_model,
    prepare,
    timm_name,
)
from fudws_core.models.checkpoints import FILE_IN_FOLDER, read_weights, unwrapped, weights_file
from fudws_core.models.dinov2 import DINOV2, USUAL_SIZE, is_published_dinov2, with_timm_names
from fudws_core.models.head import MOST_FEATURES, linear_head
from fudws_core.models.norm import batch_norms
from fudws_core.models.unet import SIZE_STEP
from fudws_core.protocol import Blueprint
from fudws_core.settings import Settings
from fudws_core.surgery.layers import Layer, find_layers, observe
from fudws_core.tasks.own import load_own_task
from fudws_core.weights import Weights, weights_of

SMALLEST_IMAGE = 8
# A buffer up to this size is taken for a constant, such as the mean of each colour.
LARGEST_CONSTANT = 8


@torch.random.fork_rng(devices=[])  # a caller's own random numbers go on as they would have
def create_origin(settings: Settings, classes: list[str]) -> tuple[Blueprint, Weights]:
    size = settings.image_size or own_image_size(settings.model)
    if size < SMALLEST_IMAGE:
        raise FudwsError(f"image-size must be at least {SMALLEST_IMAGE}, not {size}. Raise it.")
    if settings.model == "unet" and size % SIZE_STEP:
        raise FudwsError(f"unet needs an --image-size that is a multiple of {SIZE_STEP}.")
    if settings.origin:
        raise FudwsError(
            "--origin is for adopting a trained model, with --weights and --trained-by NAMES. To "
            "start training from a file, give it as --weights."
        )
    try:
        refuse_undeclared_weights(settings, len(classes))
        torch.manual_seed(settings.seed)
        network = starting_network(settings, len(classes), size)
        blueprint = describe(network, settings, classes, size)
        check_output(prepare(network, blueprint), blueprint)
    except FudwsError:
        raise
    except Exception as error:  # the user's own code, timm or the hub: anything can go wrong
        if is_own_code(settings.task):
            raise FudwsError(f"Cannot start the task '{settings.task}': {error}") from error
        raise FudwsError(
            f"Cannot start '{settings.model}' on {size} x {size} images: {error}\n"
            "Check --model and --image-size. Without a network, give --weights, not --pretrained."
        ) from error
    return blueprint, weights_of(network)


@torch.random.fork_rng(devices=[])
def head_of(blueprint: Blueprint, origin: Weights) -> str:
    network = build_model(blueprint)
    network.load_state_dict(origin)
    # The silos could agree on it only under the usual loss.
    return linear_head(network, example_inputs(blueprint)) if blueprint.classifies else ""


def check_backbone(settings: Settings, blueprint: Blueprint, head: str) -> None:
    if not settings.frozen_backbone:
        return
    if not (blueprint.pretrained or settings.trained_by):
        raise FudwsError(
            "A frozen backbone learns nothing, so it must be pretrained. Add --pretrained or "
            "--weights, or leave out --frozen-backbone."
        )
    if not head:
        raise FudwsError(
            f"'{settings.model}' does not end in one Linear layer, with a bias and at most "
            f"{MOST_FEATURES} inputs, so its backbone cannot be frozen. Choose another model."
        )


def own_image_size(name: str) -> int:
    if name in DINOV2:
        return USUAL_SIZE
    if not is_timm_model(name):
        return BUILT_IN[name][1] if name in BUILT_IN else 224
    import timm

    config = timm.get_pretrained_cfg(timm_name(name))
    return config.input_size[-1] if config else 224


def loads_own_weights(model: str, num_classes: int) -> bool:
    """Whether a user's factory gives some of the same varied weights whatever the seed."""
    if not is_own_code(model):
        return False

    def build(seed: int) -> dict[str, torch.Tensor]:
        torch.manual_seed(seed)
        return bare_network(model, num_classes, 0).state_dict(keep_vars=True)

    first, second = build(0), build(1)
    return any(
        tensor.is_floating_point()
        and (isinstance(tensor, nn.Parameter) or tensor.numel() > LARGEST_CONSTANT)
        and torch.equal(tensor, second[name])
        and len(tensor.unique()) > 1
        for name, tensor in first.items()
    )


def refuse_undeclared_weights(settings: Settings, num_classes: int) -> None:
    """A file cannot prove where it came from, so the user must say."""
    if settings.weights:
        refuse_an_export(settings.weights)
    if not settings.trained_by and (
        settings.weights or loads_own_weights(settings.model, num_classes)
    ):
        source = settings.weights or f"'{settings.model}' (it gives the same ones for any seed)"
        raise FudwsError(
            f"Say who trained the weights from {source}. No erasure reaches the weights that a "
            "model starts from. If no image of any silo helped to train them, add --trained-by "
            'none, or the setting trained-by = "none". If hospitals trained them, adopt the model '
            "with --weights FILE --trained-by A,B,C."
        )


def refuse_an_export(given: str) -> None:
    path = weights_file(given)
    if path.suffix != ".safetensors":
        return
    with safe_open(path, "pt") as file:
        in_workspace = (path.resolve().parent.parent / "ledger.jsonl").exists()
        if CARD in (file.metadata() or {}) or in_workspace:
            raise FudwsError(
                f"{path} is a fudws export or model. No erasure reaches the origin, so the silos "
                "that trained it could never be forgotten. Start from public weights or from none, "
                "or adopt it with --weights FILE --trained-by A,B,C."
            )


def given_weights(settings: Settings) -> dict[str, Any] | None:
    """What timm is to load in place of its own public weights, if anything."""
    file = settings.weights
    if settings.model in DINOV2 and settings.pretrained and not file:
        from huggingface_hub import hf_hub_download

        file = hf_hub_download(DINOV2[settings.model][0], FILE_IN_FOLDER)
    if not file:
        return None
    weights = read_weights(file)
    if is_published_dinov2(weights):
        weights = with_timm_names(weights)
    return {"state_dict": weights, "custom_load": False}


def starting_network(settings: Settings, num_classes: int, size: int) -> nn.Module:
    if is_timm_model(settings.model):
        overlay = given_weights(settings)
        pretrained = settings.pretrained or bool(settings.weights)
        return bare_network(
            settings.model, num_classes, size, pretrained=pretrained, pretrained_cfg_overlay=overlay
        )
    if settings.pretrained and not settings.weights:
        raise FudwsError(f"'{settings.model}' has no public weights. Give a file with --weights.")
    network = bare_network(settings.model, num_classes, size)
    if settings.weights:
        own = network.state_dict()
        loaded = unwrapped(read_weights(settings.weights), own)
        shape = about_own_task(settings, num_classes).get("sample_shape", (3, size, size))
        head = find_layers(network.eval(), torch.zeros(2, *shape)).head
        for key in (f"{head}.weight", f"{head}.bias"):
            if key in own and (key not in loaded or loaded[key].shape != own[key].shape):
                loaded[key] = own[key]
        network.load_state_dict(loaded)
    return network


def about_own_task(settings: Settings, outputs: int) -> dict[str, Any]:
    if not is_own_code(settings.task):
        return {}
    task = load_own_task(settings.task, outputs)
    if task.classifies and outputs < 2:
        raise FudwsError("With one output, the task needs its own `losses` and `score`.")
    return {"sample_shape": task.sample_shape, "classifies": task.classifies}


def describe(network: nn.Module, settings: Settings, classes: list[str], size: int) -> Blueprint:
    # A user's factory may load weights itself, and GroupNorm would ruin them.
    has_statistics = any(
        layer.running_mean is not None and layer.running_mean.any()
        for layer in batch_norms(network).values()
    )
    pretrained = settings.pretrained or bool(settings.weights) or has_statistics
    automatic = "frozen" if pretrained else "group"
    loaded = pretrained or (is_own_code(settings.model) and settings.trained_by)
    published: dict[str, Any] = getattr(network, "pretrained_cfg", {}) if loaded else {}
    chosen = settings.model_dump(include={"mean", "std", "interpolation"}, exclude_defaults=True)
    return Blueprint.model_validate(
        {
            "task": settings.task,
            **about_own_task(settings, len(classes)),
            "model": settings.model,
            "classes": classes,
            "image_size": size,
            "norm": automatic if settings.norm == "auto" else settings.norm,
            "pretrained": pretrained,
            "grey": settings.grey,
            **{key: published[key] for key in ("mean", "std", "interpolation") if key in published},
            **chosen,
        }
    )


@torch.no_grad()
def check_output(model: nn.Module, blueprint: Blueprint) -> None:
    size, count = blueprint.image_size, len(blueprint.classes)
    images = example_inputs(blueprint)
    shape = (count, size, size) if blueprint.task == "segmentation" else (count,)
    if getattr(model(images), "shape", None) != (2, *shape):
        raise FudwsError(
            f"'{blueprint.model}' must return one tensor of N x {' x '.join(map(str, shape))} "
            f"logits for {blueprint.task}. Correct its head, or check --model and --task."
        )
    find_layers(model, images)

    def check_patches(_: str, layer: Layer, inputs: torch.Tensor, __: torch.Tensor) -> None:
        if not isinstance(layer, nn.Conv2d) or inputs.shape[-1] != size:
            return
        patch = layer.kernel_size[-1]
        if layer.stride[-1] == patch and not any(layer.padding) and (edge := size % patch):
            raise FudwsError(
                f"'{blueprint.model}' cuts images into patches of {patch} pixels, so at {size} it "
                f"would never see the last {edge} rows and columns. Give --image-size "
                f"{size - edge} or {size - edge + patch}."
            )

    observe(model, [images], check_patches)
