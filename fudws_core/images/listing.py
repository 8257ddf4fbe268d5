"""What every layout comes down to: a list of images that has not been decoded yet."""

import hashlib
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fudws_core.images.classes import merge_classes
from fudws_core.images.description import Description
from fudws_core.images.problems import Kind, Problem
from fudws_core.images.words import without_decimal_zero
from fudws_core.settings import TaskName

NO_PATIENT = 0
DICOM_REPORTS = "as DICOM reports or other objects without an image"
# Anonymisers and spreadsheets write these for everybody, which would make one patient of all.
PLACEHOLDERS = {"", "-", "anon", "anonymous", "anonymized", "anonymised", "unknown", "na", "n/a"}


class ListedImage(NamedTuple):
    file: str  # as the user knows it: relative to the source
    label: str
    stamp: int  # changes whenever the file does
    patient: int = NO_PATIENT  # by a table
    held_out: bool = False
    patient_in_path: int = NO_PATIENT


class Resize(NamedTuple):
    """How an image becomes the square that a model sees."""

    size: int
    interpolation: str = "bilinear"
    grey: str = "auto"
    task: TaskName = "classification"

    @property
    def with_masks(self) -> bool:
        """Each image's mask then becomes a fourth channel, of class numbers."""
        return self.task == "segmentation"


# For when only the images' ids are wanted.
IDS_ONLY = Resize(0)


class Content(NamedTuple):
    """What a file says of itself. Only DICOM files name a patient and a study."""

    id: int
    patient: int = NO_PATIENT
    study: int = NO_PATIENT
    is_like_mask: bool = False  # it has only a few colours
    # Segmentation: a hash of its mask, and a bit for each class in that.
    mask: int = 0
    mask_classes: int = 0

    @property
    def key(self) -> int:
        """Of its pixels in the cache, which a corrected mask changes."""
        return self.id ^ self.mask

    def mask_has(self, position: int) -> bool:
        return bool(self.mask_classes >> position & 1)


class Owner(NamedTuple):
    """The keys of the patient and the study in a DICOM file's header."""

    patient: int = NO_PATIENT
    study: int = NO_PATIENT


# For each readable entry, by its position in the listing.
Contents = dict[int, Content]


class Decoded(NamedTuple):
    content: Content
    pixels: np.ndarray
    size: tuple[int, int]  # width and height, before resizing
    scale: tuple[float, float] | None = None  # black and white, where a grey rule chose them


# Takes ascending positions in `Listing.entries`, and yields one result for each.
Decoder = Callable[[Sequence[int], Resize], Iterator[Decoded | Problem]]


class SampleRows(NamedTuple):
    """What the user's own task has read. It stays in memory, and needs no cache."""

    positions: dict[str, int]  # by an entry's name
    inputs: np.ndarray
    targets: np.ndarray | None  # unless they are classes


@dataclass
class Listing:
    entries: list[ListedImage] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
    split_given: bool = False
    folder: Path = Path()  # where the entries' paths start
    decode: Decoder = field(default=lambda rows, resize: iter(()))
    description: Description = field(default_factory=Description)
    described_in: Path | None = None  # None if the description was inferred
    patients_are_inferred: bool = False  # although there is a description
    notes: list[str] = field(default_factory=list)
    reasons: dict[str, str] = field(default_factory=dict)  # for inferred leave-out patterns
    left_out: Counter[str] = field(default_factory=Counter)  # why -> how many images
    masks: dict[str, str] | None = None  # segmentation: each image's mask
    rows: SampleRows | None = None
    has_label_sets: bool = False  # a label is then any number of classes, joined by bars

    def classes_of(self, entry: ListedImage) -> list[str]:
        return [*filter(None, entry.label.split("|"))] if self.has_label_sets else [entry.label]

    @property
    def class_names(self) -> list[str]:
        """Those that have images here."""
        return merge_classes([[*{name for own in self.entries for name in self.classes_of(own)}]])

    def with_own_grey(self, resize: Resize) -> Resize:
        """The site's grey rule, if it has one, goes before the federation's."""
        own = self.description.grey
        return resize if own == "auto" else resize._replace(grey=own)

    def readable(self, rows: Sequence[int], resize: Resize) -> Iterator[tuple[int, Decoded]]:
        """Decodes these entries, and takes note of those that are no readable image."""
        for at, result in zip(rows, self.decode(rows, resize), strict=True):
            if not isinstance(result, Problem):
                yield at, result
            elif result.kind is Kind.REPORT:
                self.left_out[DICOM_REPORTS] += 1
            else:
                self.problems.append(result)


def fingerprint(*parts: bytes) -> int:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return int.from_bytes(digest.digest()[:8], "big")


def stamp_of(name: str, status: os.stat_result) -> int:
    # ctime notices a replacement that kept the length and the modification time.
    state = f" {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    return fingerprint(os.fsencode(name), state.encode())


@lru_cache(maxsize=4096)
def patient_key(patient: str) -> int:
    patient = without_decimal_zero(patient.strip().casefold())
    return NO_PATIENT if patient in PLACEHOLDERS else fingerprint(b"patient", patient.encode())
