"""Whether a silo has paid for another's leaving. Nothing here needs torch."""

import math

from fudws_core.audit.verdict import BySilo, pooled_accuracy

ALL = "all silos together"
STANDARD_ERRORS = 2


def is_clear_loss(before: float, after: float, images: int, tolerance: float) -> bool:
    """More than the tolerance, and more than chance would give on so many held-out images."""
    middle = (before + after) / 2
    by_chance = STANDARD_ERRORS * math.sqrt(middle * (1 - middle) / images)
    return before - after > max(tolerance, by_chance)


def clear_losses(before: BySilo, after: BySilo, tolerance: float) -> dict[str, tuple[float, float]]:
    """Accuracy before and after, at each silo that has clearly lost some, or else at all."""
    silos = sorted(before.keys() & after.keys())
    for groups in ({silo: [silo] for silo in silos}, {ALL: silos}):
        losses = {}
        for name, group in groups.items():
            old, new = (pooled_accuracy(side[s] for s in group) or 0 for side in (before, after))
            images = sum(after[silo].images for silo in group)
            if images and is_clear_loss(old, new, images, tolerance):
                losses[name] = old, new
        if losses:
            return losses
    return {}
