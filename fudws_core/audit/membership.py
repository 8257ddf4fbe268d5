"""Can a model tell the images that it trained on from others of the same silo?"""

from dataclasses import dataclass

import numpy as np

from fudws_core.protocol import Membership


def share_below(values: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """For each value, the share of `reference` below it. A tie counts half."""
    ordered = np.sort(reference)
    ranks = ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")
    return ranks / (2 * len(ordered))


def variance_of_mean(values: np.ndarray, groups: np.ndarray) -> float:
    """Whole patients are the independent units, not images."""
    sums = np.bincount(np.unique(groups, return_inverse=True)[1], values - values.mean())
    if len(sums) < 2:
        return 0.25
    return float((sums**2).sum() / len(values) ** 2 * len(sums) / (len(sums) - 1))


@dataclass(frozen=True)
class MembershipTest:
    """Which images were members, and whose they are. Margins come in the same order."""

    is_member: np.ndarray
    groups: np.ndarray

    def placements(self, margins: np.ndarray) -> np.ndarray:
        """DeLong's placement values: on either side, their mean is the AUC."""
        members, others = margins[self.is_member], margins[~self.is_member]
        values = np.empty(len(margins))
        values[self.is_member] = share_below(members, others)
        values[~self.is_member] = 1 - share_below(others, members)
        return values

    def variance(self, placements: np.ndarray) -> float:
        sides = (self.is_member, ~self.is_member)
        return min(1.0, sum(variance_of_mean(placements[s], self.groups[s]) for s in sides))

    def measure(self, margins: np.ndarray, margins_before: np.ndarray | None = None) -> Membership:
        placements = self.placements(margins)
        drop = None if margins_before is None else self.placements(margins_before) - placements
        return Membership(
            auc=placements[self.is_member].mean(),
            variance=self.variance(placements),
            members=int(self.is_member.sum()),
            others=int((~self.is_member).sum()),
            drop_variance=None if drop is None else self.variance(drop),
        )
