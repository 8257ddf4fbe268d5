"""A model that was trained elsewhere, and the origin that surgery will cut it back toward."""

import torch
import torch.nn.functional as F

from fudws_core.errors import FudwsError
from fudws_core.importing import is_own_code
from fudws_core.models.checkpoints import fitted_to, read_weights
from fudws_core.models.origin import create_origin, loads_own_weights, refuse_an_export
from fudws_core.protocol import Blueprint
from fudws_core.settings import Settings
from fudws_core.weights import Weights

# Training leaves a layer far more alike to its start than this. Unrelated layers give about 0.
LEAST_KINSHIP = 0.1


@torch.random.fork_rng(devices=[])
def adopt(settings: Settings, classes: list[str]) -> tuple[Blueprint, Weights, Weights]:
    """The blueprint, the origin and the adopted weights. An unknown origin is drawn at random."""
    if not settings.weights:
        raise FudwsError("--trained-by names who trained a model. Give its file with --weights.")
    if settings.frozen_backbone:
        raise FudwsError(
            "A frozen backbone never changes, so those who trained it could never be forgotten. "
            "Leave out --frozen-backbone."
        )
    given = read_weights(settings.weights)
    blueprint, origin = origin_for(with_norm_of(given, settings), classes)
    adopted = fitted_to(given, origin, settings.weights)
    if settings.pretrained or settings.origin:
        check_kinship(settings, adopted, origin)
    return blueprint, origin, adopted


def with_norm_of(given: Weights, settings: Settings) -> Settings:
    """A model that has BatchNorm's statistics needs its BatchNorm layers."""
    if settings.norm != "auto":
        return settings
    kept = "frozen" if settings.pretrained else "batch"
    has_statistics = any(name.endswith("running_mean") for name in given)
    return settings.changed({"norm": kept if has_statistics else "group"})


def origin_for(settings: Settings, classes: list[str]) -> tuple[Blueprint, Weights]:
    from_factory = loads_own_weights(settings.model, len(classes))
    if from_factory and not settings.pretrained:
        raise FudwsError(
            f"'{settings.model}' loads weights itself. If they are public ones, add --pretrained. "
            "Otherwise make it return an untrained network, as no erasure reaches what it loads."
        )
    if is_own_code(settings.model) and settings.pretrained:
        if not (from_factory or settings.origin):
            raise FudwsError(
                f"Name the public weights that '{settings.model}' started from with --origin "
                "FILE, or leave out --pretrained."
            )
        start = {"weights": settings.origin, "pretrained": False}
    else:
        start = {"weights": settings.origin if settings.pretrained else ""}
    declared = "none" if settings.pretrained else ""
    blueprint, origin = create_origin(
        settings.changed({**start, "trained_by": declared, "origin": ""}), classes
    )
    if settings.origin and not settings.pretrained:
        refuse_an_export(settings.origin)
        origin = fitted_to(read_weights(settings.origin), origin, settings.origin)
    return blueprint.model_copy(update={"pretrained": settings.pretrained, "adopted": True}), origin


def check_kinship(settings: Settings, adopted: Weights, origin: Weights) -> None:
    layers = [name for name, tensor in origin.items() if tensor.ndim > 1]
    if all(adopted[name].equal(origin[name]) for name in layers):
        raise FudwsError(
            f"The origin is the same model as {settings.weights}, so no erasure could remove "
            "anything. Give the weights from before its training, or none."
        )
    pairs = ((adopted[name].flatten().float(), origin[name].flatten().float()) for name in layers)
    if torch.stack([F.cosine_similarity(*pair, dim=0) for pair in pairs]).median() < LEAST_KINSHIP:
        source = settings.origin or f"the public weights of '{settings.model}'"
        raise FudwsError(
            f"{settings.weights} was not trained from {source}: they have nothing in common. Name "
            "the right ones, with --origin or a timm tag such as resnet18.tv_in1k. If they are "
            "unknown, leave out --pretrained and --origin."
        )
