"""Images that must stay on one side of the split: one patient's, and exact duplicates."""

from collections.abc import Sequence

import numpy as np

from fudws_core.images.listing import NO_PATIENT, Contents, ListedImage


def patients_of(entries: Sequence[ListedImage], contents: Contents) -> dict[int, int]:
    """By a table, which can correct a faulty file, or else by PatientID, path or study."""
    stand_in = shared_patient_id(contents)
    return {
        at: entries[at].patient
        or (content.patient if content.patient != stand_in else NO_PATIENT)
        or entries[at].patient_in_path
        or content.study
        for at, content in contents.items()
    }


def shared_patient_id(contents: Contents) -> int:
    """The PatientID that an anonymiser wrote into every study, if it did."""
    named = [content for content in contents.values() if content.patient]
    patients, studies = {c.patient for c in named}, {c.study for c in named}
    return patients.pop() if len(patients) == 1 and len(studies) > 1 else NO_PATIENT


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
