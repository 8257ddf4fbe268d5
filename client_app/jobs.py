"""One job, with all that it may use. The network and the weights are loaded only on demand."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import torch
from torch import nn

from client_app.parcels import keep_parcel, read_parcel
from client_app.store import LAST_GLOBAL, ModelStore
from fudws_core.models.build import build_model
from fudws_core.patches import apply_patch
from fudws_core.policy import SiloHome
from fudws_core.protocol import Blueprint, Instruction, Job
from fudws_core.training.batches import Subset
from fudws_core.training.memory_format import place
from fudws_core.training.recipe import Recipe
from fudws_core.weights import Weights, pack, unpack


@lru_cache(maxsize=1)
def shared_model(blueprint_json: str, device: torch.device) -> nn.Module:
    """Every job overwrites all its weights, so nothing passes from one to the next."""
    blueprint = Blueprint.model_validate_json(blueprint_json)
    return place(build_model(blueprint), device, blueprint)


@dataclass(frozen=True)
class Trained:
    """What a training job returns, and the weights that it began from."""

    reply: Weights
    start: Weights


@dataclass
class Workbench:
    home: SiloHome
    task: Instruction
    job: Job
    images: Subset
    blobs: Mapping[str, bytes]

    @cached_property
    def store(self) -> ModelStore:
        return ModelStore(self.home, self.job.parents)

    @cached_property
    def training(self) -> Subset:
        return self.images.where(np.logical_not(self.images.source.held_out))

    @cached_property
    def held_out(self) -> Subset:
        return self.images.where(self.images.source.held_out)

    @cached_property
    def recipe(self) -> Recipe:
        blueprint = self.task.blueprint
        model = shared_model(blueprint.model_dump_json(), self.images.device)
        # A job that failed half-way has left gradients, perhaps of a model that a leaver shaped.
        model.zero_grad()
        return Recipe(self.task.settings, blueprint, model, self.job.head)

    def received(self, role: str) -> Weights:
        """A parcel is opened, and kept."""
        blob, parcel = self.blobs[self.job.models[role]], self.job.parcel
        if parcel is None or role != self.job.parcel_role:
            return unpack(blob)
        if parcel.base:
            weights = unpack(read_parcel(self.home, parcel.base))
            # The hash alone says which model it is, whatever patch came with it.
            if parcel.base == parcel.hash:
                return weights
            weights = apply_patch(weights, unpack(blob))
            blob = pack(weights)
        keep_parcel(self.home, self.store, parcel, blob, parcel.hash == self.task.origin)
        return weights if parcel.base else unpack(blob)

    def seed(self, purpose: object) -> None:
        seed = zlib.crc32(f"{self.task.settings.seed}/{self.task.silo}/{purpose}".encode())
        torch.default_generator.manual_seed(seed)
        if self.images.device.type == "cuda":
            torch.cuda.manual_seed(seed)

    @property
    def is_on_the_current_model(self) -> bool:
        """Of a deployment, where `fudws verify` needs the last model from before the silo left."""
        job, task = self.job, self.task
        return job.attempt is None and job.lineage == task.lineage and not task.simulated_home

    def keep_for_verification(self, blob: bytes) -> None:
        self.store.write(LAST_GLOBAL, blob)
