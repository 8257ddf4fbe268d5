"""How long surgery's recovery is. Apart from the method, so that a plan need not import torch."""

from fudws_core.settings import Settings

ROUNDS_AN_EPOCH = 8
EPOCHS_FROM_SCRATCH, EPOCHS_PRETRAINED = [8.0], [1.0, 3.0]


def recovery_epochs(settings: Settings, pretrained: bool) -> list[float]:
    """A second recovery runs only if the first left the accuracy short, as for a ViT."""
    usual = EPOCHS_PRETRAINED if pretrained else EPOCHS_FROM_SCRATCH
    return [settings.recovery_epochs] if settings.recovery_epochs else usual


def short_rounds(epochs: float) -> int:
    return max(3, round(epochs * ROUNDS_AN_EPOCH))
