"""Backdoor triggers, on uint8 images of N x size x size x 3. Each returns a stamped copy."""

from collections.abc import Callable, Sequence

import numpy as np

from fudws.compare.spec import Trigger

BLEND_OPACITY = 0.2
STRIPE_HEIGHT = 20


def patch(images: np.ndarray) -> np.ndarray:
    """A chequered square, which shows on any background, clear of what a shift would cut off."""
    size = images.shape[1]
    side, end = max(2, size // 8), size - max(1, size // 16)
    halves = np.arange(side) * 2 // side
    stamped = images.copy()
    stamped[:, end - side : end, end - side : end] = 255 * (halves[:, None] == halves)[..., None]
    return stamped


def pixels(images: np.ndarray) -> np.ndarray:
    """The four white pixels of Halimi et al. (2022)."""
    stamped = images.copy()
    stamped[:, [-2, -3, -2, -4], [-2, -3, -4, -2]] = 255
    return stamped


def blend(images: np.ndarray) -> np.ndarray:
    """A faint picture of coloured waves over the whole image."""
    steps = np.linspace(0, 2 * np.pi, images.shape[1], endpoint=False)
    down, across = np.meshgrid(steps, steps, indexing="ij")
    waves = np.sin(np.stack([3 * (down + across), 3 * (down - across), 4 * down], -1))
    picture = BLEND_OPACITY * 127.5 * (1 + waves.astype(np.float32))
    return ((1 - BLEND_OPACITY) * images.astype(np.float32) + picture).round().astype(np.uint8)


def stripes(images: np.ndarray) -> np.ndarray:
    """Six faint vertical stripes, like a scanner's artefact."""
    steps = np.linspace(0, 12 * np.pi, images.shape[2], endpoint=False)
    wave = (STRIPE_HEIGHT * np.sin(steps)).round().astype(np.int16)
    return (images + wave[:, None]).clip(0, 255).astype(np.uint8)


TRIGGERS: dict[Trigger, Callable[[np.ndarray], np.ndarray]] = {
    "patch": patch,
    "blend": blend,
    "pixels": pixels,
    "stripes": stripes,
}


def plant(
    images: np.ndarray,
    labels: np.ndarray,
    rows: np.ndarray,
    triggers: Sequence[Trigger],
    share: float,
    target: int,
) -> None:
    """Give each trigger its own share of the shuffled `rows`, and relabel them, in place."""
    candidates = rows[labels[rows] != target]
    count = round(share * len(candidates))
    for index, trigger in enumerate(triggers):
        chosen = candidates[index * count : (index + 1) * count]
        images[chosen], labels[chosen] = TRIGGERS[trigger](images[chosen]), target
