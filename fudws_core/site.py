"""A silo as a method's silo step sees it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

from torch import nn

from fudws_core.audit.probes import is_probe
from fudws_core.protocol import Job
from fudws_core.settings import Settings
from fudws_core.surgery.channels import ChannelMask
from fudws_core.training.batches import Subset
from fudws_core.training.loop import train
from fudws_core.training.recipe import Recipe
from fudws_core.weights import Weights, pack, unpack


class Store(Protocol):
    """A silo's own disk. An erasure empties it."""

    def read(self, key: str) -> bytes | None: ...
    def write(self, key: str, blob: bytes) -> None: ...


@dataclass
class Site:
    job: Job
    recipe: Recipe
    # By role: "model", and whatever else the server step sent.
    received: dict[str, Weights]
    training: Subset
    held_out: Subset
    store: Store
    erasures: int
    # The model may have been trained elsewhere, on either side of this silo's split.
    is_adopted: bool = False
    # Only in `compare` is a leaver sent anything.
    is_leaver: bool = False
    # Summary numbers for the coordinator.
    measures: dict[str, float | list[float]] = field(default_factory=dict)

    @property
    def model(self) -> nn.Module:
        return self.recipe.model

    @property
    def settings(self) -> Settings:
        return self.recipe.settings

    @property
    def options(self) -> dict[str, float]:
        return self.job.options

    @cached_property
    def probes(self) -> Subset:
        chosen = is_probe(self.training.groups, self.settings.probe_share, self.erasures)
        return self.training.where(chosen)

    @cached_property
    def without_probes(self) -> Subset:
        chosen = is_probe(self.training.groups, self.settings.probe_share, self.erasures)
        return self.training.where(~chosen)

    @property
    def training_for_job(self) -> Subset:
        return self.without_probes if self.options.get("without_probes") else self.training

    def load(self, weights: Weights) -> nn.Module:
        self.model.load_state_dict(weights)
        return self.model

    def local_weights(self) -> Weights:
        """The silo's last local model. A silo that has none uses the global one."""
        blob = self.store.read(self.job.local) if self.job.local else None
        return unpack(blob) if blob else self.received.get("current", self.received["model"])

    def remember(self, name: str, tensors: Weights) -> None:
        """Keep tensors at the silo for later rounds of this attempt."""
        self.store.write(f"{self.job.attempt}-{name}", pack(tensors))

    def recall(self, name: str) -> Weights | None:
        blob = self.store.read(f"{self.job.attempt}-{name}")
        return unpack(blob) if blob else None

    def suit_recipe(self) -> None:
        self.recipe = self.recipe.suited_to(self.received["model"], len(self.training))

    def train_round(self, images: Subset, number: int, epochs: float | None = None) -> float:
        """As in the ordinary round of that number. Returns the mean loss."""
        self.suit_recipe()
        recipe, loss = self.recipe, None
        # The head that ends the training puts back how common each class is.
        if recipe.blueprint.pretrained and recipe.head and self.settings.fit_head:
            loss = recipe.task.loss_without_priors(images.labels, self.settings)
        return train(recipe, images, recipe.rate(number), epochs, loss=loss)

    def fine_tune(self, images: Subset, trainable: ChannelMask | None = None) -> None:
        """One round of a recovery: the schedule again, shortened to `recovery-rounds`."""
        self.suit_recipe()
        rate = self.recipe.rate(int(self.options["recovery"]), self.settings.recovery_rounds)
        train(self.recipe, images, rate, trainable=trainable)
