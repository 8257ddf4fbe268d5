"""How long each part of an erasure is. Apart from the methods, so that a plan needs no torch."""

import hashlib
from dataclasses import dataclass

from fudws_core.settings import Settings

# Surgery's recovery.
ROUNDS_AN_EPOCH = 8
EPOCHS_FROM_SCRATCH, EPOCHS_PRETRAINED = [8.0], [1.0, 3.0]

# A solo model has one round for this many of the federation's.
SOLO_EVERY_FROM_SCRATCH, SOLO_EVERY_PRETRAINED = 3, 6
SOLO_SETTINGS = {
    *("local_epochs", "batch_size", "optimizer", "learning_rate", "momentum"),
    *("weight_decay", "clip_norm", "augment", "class_weights"),
}
HEAD_EXCHANGES, FROZEN_HEAD_EXCHANGES = 6, 12
# A merged model needs no recovery with these accuracies, on training and on held-out images.
FITS_TRAINING, GENERALISES = 0.98, 0.85


def recovery_epochs(settings: Settings, pretrained: bool) -> list[float]:
    """A second recovery runs only if the first left the accuracy short, as for a ViT."""
    usual = EPOCHS_PRETRAINED if pretrained else EPOCHS_FROM_SCRATCH
    return [settings.recovery_epochs] if settings.recovery_epochs else usual


def short_rounds(epochs: float) -> int:
    return max(3, round(epochs * ROUNDS_AN_EPOCH))


def solo_schedule(settings: Settings, pretrained: bool) -> int:
    """The rounds over which a solo model's learning rate falls."""
    every = SOLO_EVERY_PRETRAINED if pretrained else SOLO_EVERY_FROM_SCRATCH
    return max(1, settings.rounds // every)


def solo_rounds(settings: Settings, pretrained: bool, trained_rounds: int) -> int:
    """Solo models run ahead of their share, but never past half of the federation's rounds."""
    return min(solo_schedule(settings, pretrained), max(1, trained_rounds // 2))


def solo_recipe(settings: Settings, origin: str) -> str:
    """A solo model with another of these is trained again."""
    grounds = origin + settings.model_dump_json(include=SOLO_SETTINGS)
    return hashlib.sha256(grounds.encode()).hexdigest()[:16]


@dataclass(frozen=True)
class MergeRecovery:
    """The short rounds that follow a merge of solo models."""

    epochs: float
    rounds_an_epoch: int

    @property
    def rounds(self) -> int:
        return round(self.epochs * self.rounds_an_epoch)


def merge_recovery(settings: Settings, pretrained: bool, trained_rounds: int) -> MergeRecovery:
    trained_epochs = trained_rounds * settings.local_epochs
    share, usual, rounds_an_epoch = (1 / 15, 2, 2) if pretrained else (1 / 6, 5, 3)
    # A merge takes about as long to recover from after a short training as after one of 30 rounds.
    epochs = max(1, share * trained_epochs, min(usual, trained_epochs / 3))
    return MergeRecovery(settings.recovery_epochs or epochs, rounds_an_epoch)
