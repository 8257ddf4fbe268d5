"""How long each part of an erasure is. Apart from the methods, so that a plan needs no torch."""

import hashlib
from dataclasses import dataclass, replace

from fudws_core.settings import Settings

# A solo model has one round for this many of the federation's.
SOLO_EVERY_FROM_SCRATCH, SOLO_EVERY_PRETRAINED = 3, 6
SOLO_SETTINGS = {
    *("local_epochs", "batch_size", "optimizer", "learning_rate", "momentum"),
    *("weight_decay", "clip_norm", "augment", "class_weights"),
}
HEAD_EXCHANGES, FROZEN_HEAD_EXCHANGES = 6, 12
# A merged model needs no recovery with these accuracies, on training and on held-out images.
FITS_TRAINING, GENERALISES = 0.98, 0.85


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
class Recovery:
    """The rounds that follow a merge of solo models, or a cut."""

    epochs: float
    rounds_an_epoch: int
    # A small silo counts as much as a large one.
    silos_alike: bool = False

    @property
    def rounds(self) -> int:
        return round(self.epochs * self.rounds_an_epoch)

    def options(self, number: int) -> dict[str, float]:
        """For the silos. Scoring would cost much of a round's time, so they skip it."""
        lengths = {"rounds": self.rounds, "rounds_an_epoch": self.rounds_an_epoch}
        return {"round": number, **lengths, "score": 0}


def merge_recovery(settings: Settings, pretrained: bool, trained_rounds: int) -> Recovery:
    trained_epochs = trained_rounds * settings.local_epochs
    share, usual, rounds_an_epoch = (1 / 15, 2, 2) if pretrained else (1 / 6, 5, 3)
    # A merge takes about as long to recover from after a short training as after one of 30 rounds.
    epochs = max(1, share * trained_epochs, min(usual, trained_epochs / 3))
    return Recovery(settings.recovery_epochs or epochs, rounds_an_epoch)


def surgery_recovery(settings: Settings, pretrained: bool, trained_rounds: int) -> Recovery:
    """As a share of the training: 4 rounds after 30 epochs if pretrained, and else 9."""
    trained_epochs = trained_rounds * settings.local_epochs
    share, least, rounds_an_epoch = (1 / 15, 2, 2) if pretrained else (0.3, 9, 1)
    epochs = settings.recovery_epochs or max(share * trained_epochs, min(least, trained_epochs))
    return Recovery(max(epochs, 1 / rounds_an_epoch), rounds_an_epoch)


def mending(recovery: Recovery) -> Recovery:
    """What follows if a silo's accuracy is still short."""
    return replace(recovery, silos_alike=True)
