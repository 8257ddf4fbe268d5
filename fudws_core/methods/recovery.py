"""Recovery: rounds that carry only patches, with server momentum and a rate that falls to 0."""

import math
from functools import partial

import numpy as np
import torch

from fudws_core.methods.base import Federation, ModelVersion
from fudws_core.methods.schedule import Recovery
from fudws_core.settings import Weighting
from fudws_core.site import Site
from fudws_core.surgery.channels import ChannelMask
from fudws_core.surgery.precondition import precondition, stiff_directions
from fudws_core.training.batches import Subset
from fudws_core.training.loop import train

MOMENTUM = 0.6
# A multiple of the recipe's first learning rate.
RATE_FROM_SCRATCH = 1.5


def recover(
    federation: Federation, model: ModelVersion, length: Recovery, first: int = 0, **more: float
) -> ModelVersion:
    # A large silo already takes more steps. Counting its images in full would drown the small.
    weighting: Weighting = "alike" if length.silos_alike else "root of images"
    previous = None
    for number in range(first, length.rounds):
        momentum = MOMENTUM if number < length.rounds - 1 else 0
        options = length.options(number) | more
        made = federation.patch_round(model, options, previous, momentum, weighting=weighting)
        previous, model = model, made
    return model


def calibration_batch(images: Subset, most: int = 256) -> tuple[torch.Tensor, torch.Tensor]:
    """One batch, smaller for large images so that its activations fit in memory."""
    count = min(most, max(32, 2**23 // images.image_size**2))
    return next(images.sample(count).batches(count))


def short_round(site: Site, images: Subset, trainable: ChannelMask | None = None) -> None:
    recipe, number, rounds = site.recipe, int(site.options["round"]), int(site.options["rounds"])
    pretrained, stiff = recipe.blueprint.pretrained, {}
    if not pretrained and recipe.optimizer_name == "sgd":
        # Measured on the first averaged model, and again half-way.
        stiff = {} if number in (0, 1, rounds // 2) else site.recall("stiff") or {}
        if not stiff:
            with recipe.autocast():
                stiff = stiff_directions(site.model, calibration_batch(images, 192)[0])
            site.remember("stiff", stiff)
    parts = int(site.options["rounds_an_epoch"])
    epoch, part = divmod(number, parts)
    order = np.random.default_rng([site.settings.seed, epoch]).permutation(len(images))
    size = math.ceil(len(images) / parts)
    share = images.where(order.take(range(part * size, (part + 1) * size), mode="wrap"))
    rate = recipe.base_rate * (1 if pretrained else RATE_FROM_SCRATCH)
    adjust = partial(precondition, site.model, stiff)
    train(recipe, share, rate * (1 - number / rounds), 1, trainable, adjust)
