"""Recovery: short rounds, server momentum, and a rate that falls to nothing."""

import math
from collections.abc import Mapping
from functools import partial

import numpy as np
import torch

from fudws_core.methods.base import Federation, ModelVersion
from fudws_core.methods.schedule import ROUNDS_AN_EPOCH, short_rounds
from fudws_core.site import Site
from fudws_core.surgery.channels import ChannelMask
from fudws_core.surgery.precondition import precondition, stiff_directions
from fudws_core.training.batches import Subset
from fudws_core.training.loop import train
from fudws_core.weights import Weights

SERVER_MOMENTUM = 0.7
# Multiples of the recipe's first learning rate.
RATE_FROM_SCRATCH, RATE_PRETRAINED = 1.5, 0.5


class Recovery:
    def __init__(self, federation: Federation, epochs: float) -> None:
        self.federation, self.rounds = federation, short_rounds(epochs)
        self.done = 0
        self._last_average: ModelVersion | None = None

    def round(
        self,
        model: ModelVersion,
        send: Mapping[str, ModelVersion | None] | None = None,
        **options: float,
    ) -> ModelVersion:
        """Scoring would cost as much as the round's training, so most rounds skip it."""
        score = self.done % ROUNDS_AN_EPOCH == 0
        options |= {"round": self.done, "rounds": self.rounds, "score": score}
        self.done += 1
        # A large silo already takes more steps. Counting its images in full would drown the small.
        return self.federation.round(model, options, send, weighting="root of images")

    def run(self, model: ModelVersion, until: float = 1.0, **options: float) -> ModelVersion:
        """Go on until this share of the rounds is done."""
        while self.done < round(until * self.rounds):
            earlier = self._last_average or model
            model = self._last_average = self.round(model, None, **options)
            if self.done < self.rounds:
                model = self.federation.edit(model, partial(self.extrapolate, earlier))
        return model

    def extrapolate(self, earlier: ModelVersion, averaged: Weights) -> Weights:
        """Nesterov's step. BatchNorm statistics stay put: a variance could turn negative."""
        before = self.federation.weights(earlier)
        return {
            name: tensor + SERVER_MOMENTUM * (tensor - before[name])
            if tensor.is_floating_point() and ".running_" not in name
            else tensor
            for name, tensor in averaged.items()
        }


def calibration_batch(images: Subset, most: int = 256) -> tuple[torch.Tensor, torch.Tensor]:
    """One batch, smaller for large images so that its activations fit in memory."""
    count = min(most, max(32, 2**23 // images.source.pixels.shape[1] ** 2))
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
    parts = int(site.options.get("rounds_an_epoch", ROUNDS_AN_EPOCH))
    epoch, part = divmod(number, parts)
    order = np.random.default_rng([site.settings.seed, epoch]).permutation(len(images))
    size = math.ceil(len(images) / parts)
    share = images.where(order.take(range(part * size, (part + 1) * size), mode="wrap"))
    rate = recipe.base_rate * (RATE_PRETRAINED if pretrained else RATE_FROM_SCRATCH)
    adjust = partial(precondition, site.model, stiff)
    train(recipe, share, rate * (1 - number / rounds), 1, trainable, adjust)
