"""Images that must stay on one side of the split: one patient's, and exact duplicates."""

import numpy as np

from fudws_core.images.listing import NO_PATIENT


def find_groups(ids: np.ndarray, patients: np.ndarray) -> np.ndarray:
    """A group is named after its smallest patient key, or after its image if it has no patient."""
    parents: dict[int, int] = {}  # union-find over patients who share an image
    owners: dict[int, int] = {}

    def root(patient: int) -> int:
        while (parent := parents.setdefault(patient, patient)) != patient:
            parents[patient] = parents[parent]
            patient = parent
        return patient

    for image, patient in zip(ids.tolist(), patients.tolist(), strict=True):
        if patient != NO_PATIENT:
            smaller, larger = sorted((root(patient), root(owners.setdefault(image, patient))))
            parents[larger] = smaller
    groups = [root(owners[image]) if image in owners else image for image in ids.tolist()]
    return np.array(groups, np.uint64)
