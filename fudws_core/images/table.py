"""Joins a listing with what decoding found, and checks the whole."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fudws_core.errors import suggest
from fudws_core.images.classes import class_key
from fudws_core.images.groups import find_groups
from fudws_core.images.listing import Listing
from fudws_core.images.problems import Kind, Problem

UNKNOWN = -1
# For each readable entry, by its position in the listing: its id and the patient in its file.
Contents = dict[int, tuple[int, int]]


@dataclass(frozen=True)
class ImageTable:
    """One row per readable image, in an order that does not depend on file names."""

    files: list[str]
    ids: np.ndarray
    labels: np.ndarray
    patients: np.ndarray
    groups: np.ndarray
    marked_test: np.ndarray | None  # the given split


def tabulate(listing: Listing, contents: Contents, classes: Sequence[str]) -> ImageTable:
    index = _class_index(listing, classes)
    rows = []
    for position, (image, patient_in_file) in contents.items():
        entry = listing.entries[position]
        patient = entry.patient or patient_in_file  # a manifest can correct a faulty PatientID
        rows.append((image, index[entry.label], patient, entry.held_out, entry.file))
    rows.sort()
    ids = np.array([row[0] for row in rows], np.uint64)
    patients = np.array([row[2] for row in rows], np.uint64)
    return ImageTable(
        files=[row[4] for row in rows],
        ids=ids,
        labels=np.array([row[1] for row in rows], np.int64),
        patients=patients,
        groups=find_groups(ids, patients),
        marked_test=np.array([row[3] for row in rows], bool) if listing.split_given else None,
    )


def find_problems(listing: Listing, table: ImageTable, classes: Sequence[str]) -> list[Problem]:
    """Everything that shows without a silo's history, each once."""
    problems = listing.problems + _unknown_classes(listing, classes) + _split_problems(table)
    return list({str(problem): problem for problem in problems}.values())


def _class_index(listing: Listing, classes: Sequence[str]) -> dict[str, int]:
    known = {class_key(name): index for index, name in enumerate(classes)}
    labels = {entry.label for entry in listing.entries}
    return {label: known.get(class_key(label), UNKNOWN) for label in labels}


def _unknown_classes(listing: Listing, classes: Sequence[str]) -> list[Problem]:
    index = _class_index(listing, classes)
    unknown = [entry for entry in listing.entries if index[entry.label] == UNKNOWN]
    examples = {entry.label: entry.file for entry in reversed(unknown)}
    return [
        Kind.UNKNOWN_CLASS.at(
            examples[label], f"'{label}' ({count} in all). {suggest(label, classes)}"
        )
        for label, count in Counter(entry.label for entry in unknown).items()
    ]


def _split_problems(table: ImageTable) -> list[Problem]:
    if table.marked_test is None or not table.files:
        return []
    if table.marked_test.all():
        return [Kind.NO_TRAINING.at(table.files[0], "every image is marked test")]
    rows = list(zip(table.files, table.groups.tolist(), table.marked_test.tolist(), strict=True))
    training = {group: file for file, group, test in rows if not test}
    return [
        Kind.BOTH_SIDES.at(file, f"it belongs with {training[group]}")
        for file, group, test in rows
        if test and group in training
    ]
