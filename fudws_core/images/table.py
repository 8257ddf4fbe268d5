"""Joins a listing with what decoding found, and checks the whole."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fudws_core.errors import suggest
from fudws_core.images.classes import class_key
from fudws_core.images.groups import find_groups, patients_of
from fudws_core.images.listing import Contents, Listing, fingerprint
from fudws_core.images.problems import Kind, Problem
from fudws_core.images.words import some

UNKNOWN = -1


@dataclass(frozen=True)
class ImageTable:
    """One row per readable image, in an order that does not depend on file names."""

    files: list[str]
    ids: np.ndarray
    labels: np.ndarray
    patients: np.ndarray
    groups: np.ndarray
    marked_test: np.ndarray | None  # the given split
    # Marked test, but moved to the training side because that has a copy.
    moved_copies: int
    like_masks: list[str]  # the files with only a few colours
    # For each class, the images that are of it, or whose mask has it.
    class_counts: list[int]
    has_masks: bool
    targets: np.ndarray | None

    @property
    def classes_held(self) -> list[int]:
        return [at for at, count in enumerate(self.class_counts) if count]


def tabulate(listing: Listing, contents: Contents, classes: Sequence[str]) -> ImageTable:
    index, has_masks, rows = _class_index(listing, classes), listing.masks is not None, []
    for at, patient in patients_of(listing.entries, contents).items():
        entry, content = listing.entries[at], contents[at]
        if has_masks:
            own = [n for n in range(len(classes)) if content.mask_has(n)]
            label = content.mask
        else:
            own = sorted({index[name] for name in listing.classes_of(entry)})
            label = fingerprint(repr(own).encode()) >> 1 if listing.has_label_sets else own[0]
        rows.append((content.id, label, patient, entry.held_out, entry.file, own))
    rows.sort()
    counts, label_sets = Counter(at for row in rows for at in row[5]), None
    if listing.has_label_sets:
        sets = [[at in row[5] for at in range(len(classes))] for row in rows]
        label_sets = np.array(sets, np.int64)
    ids = np.array([row[0] for row in rows], np.uint64)
    patients = np.array([row[2] for row in rows], np.uint64)
    groups, marked = find_groups(ids, patients), np.array([row[3] for row in rows], bool)
    # A model that trains on an image has seen its copy, and the patient whom that belongs to.
    is_copy = marked & np.isin(ids, ids[~marked])
    moved = marked & np.isin(groups, groups[is_copy])
    return ImageTable(
        files=[row[4] for row in rows],
        ids=ids,
        labels=np.array([row[1] for row in rows], np.int64),
        patients=patients,
        groups=groups,
        marked_test=marked & ~moved if listing.split_given else None,
        moved_copies=int(moved.sum()),
        like_masks=[listing.entries[at].file for at, own in contents.items() if own.is_like_mask],
        class_counts=[counts[at] for at in range(len(classes))],
        has_masks=has_masks,
        targets=label_sets,
    )


def find_problems(listing: Listing, table: ImageTable, classes: Sequence[str]) -> list[Problem]:
    """Everything that shows without a silo's history, each once."""
    if doubts := [problem for problem in listing.problems if problem.kind is Kind.UNCLEAR]:
        return doubts  # the others may well follow from a wrong guess
    problems = listing.problems + _unknown_classes(listing, classes)
    problems += _masks(listing, table) + _two_classes(table, classes) + _split_problems(table)
    return list({str(problem): problem for problem in problems}.values())


def _class_index(listing: Listing, classes: Sequence[str]) -> dict[str, int]:
    known = {class_key(name): index for index, name in enumerate(classes)}
    labels = {name for entry in listing.entries for name in listing.classes_of(entry)}
    return {label: known.get(class_key(label), UNKNOWN) for label in labels}


def _unknown_classes(listing: Listing, classes: Sequence[str]) -> list[Problem]:
    index = _class_index(listing, classes)
    named = ((name, entry.file) for entry in listing.entries for name in listing.classes_of(entry))
    unknown = [(name, file) for name, file in named if index[name] == UNKNOWN]
    examples = dict(reversed(unknown))
    return [
        Kind.UNKNOWN_CLASS.at(
            examples[label], f"'{label}' ({count} in all). {suggest(label, classes)}"
        )
        for label, count in Counter(name for name, _ in unknown).items()
    ]


def _masks(listing: Listing, table: ImageTable) -> list[Problem]:
    """Masks whose names do not give them away: many images with a few colours, among true ones."""
    count, description = len(table.like_masks), listing.description
    is_listed = description.archive or any(each.label for each in description.tables)
    if (
        listing.described_in
        or is_listed
        or not max(3, len(table.files) / 5) < count <= 0.8 * len(table.files)
    ):
        return []
    question = (
        f"{count:,} of the files, such as {some(table.like_masks, 3)}, have only a few colours. "
        "They may be masks (add them to leave-out), or images to classify"
    )
    return [Kind.UNCLEAR.at(table.like_masks[0], question)]


def _two_classes(table: ImageTable, classes: Sequence[str]) -> list[Problem]:
    """Copies are neighbours, since the rows are in order of id."""
    if table.has_masks:  # two people never draw just the same mask
        return []
    ids, labels, files = table.ids, table.labels, table.files
    differs = (ids[1:] == ids[:-1]) & (labels[1:] != labels[:-1]) & (labels[:-1] != UNKNOWN)

    def named(row: int) -> str:
        own = labels[[row]] if table.targets is None else np.flatnonzero(table.targets[row])
        return some(classes[at] for at in own.tolist()) or "without a finding"

    return [
        Kind.TWO_CLASSES.at(
            files[row + 1], f"it is {named(row + 1)}, and its copy {files[row]} is {named(row)}"
        )
        for row in np.flatnonzero(differs).tolist()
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
