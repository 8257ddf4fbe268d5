"""What every layout comes down to: a list of images that has not been decoded yet."""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fudws_core.images.problems import Problem

# The words for the two sides of a given split, as folder names or in a manifest.
IS_HELD_OUT = dict.fromkeys(["train", "training"], False) | dict.fromkeys(
    ["test", "testing", "val", "valid", "validation", "held-out", "held_out", "holdout"], True
)
NO_PATIENT = 0
# Anonymisers and spreadsheets write these for everybody, which would make one patient of all.
PLACEHOLDERS = {"", "-", "anon", "anonymous", "anonymized", "anonymised", "unknown", "na", "n/a"}


class ListedImage(NamedTuple):
    file: str  # as the user knows it: relative to the source
    label: str
    stamp: int  # changes whenever the file does
    patient: int = NO_PATIENT
    held_out: bool = False


class Resize(NamedTuple):
    """How an image becomes the square that a model sees."""

    size: int
    interpolation: str = "bilinear"


# For when only the images' ids are wanted.
IDS_ONLY = Resize(1)


class Decoded(NamedTuple):
    id: int
    patient: int
    pixels: np.ndarray


# Takes ascending positions in `Listing.entries`, and yields one result for each.
Decoder = Callable[[Sequence[int], Resize], Iterator[Decoded | Problem]]


@dataclass
class Listing:
    entries: list[ListedImage] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
    split_given: bool = False
    folder: Path = Path()  # where the entries' paths start
    decode: Decoder = field(default=lambda rows, resize: iter(()))


def fingerprint(*parts: bytes) -> int:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return int.from_bytes(digest.digest()[:8], "big")


def stamp_of(name: str, status: os.stat_result) -> int:
    # ctime notices a replacement that kept the length and the modification time.
    state = f" {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    return fingerprint(os.fsencode(name), state.encode())


def patient_key(patient: str) -> int:
    patient = patient.strip().casefold()
    return NO_PATIENT if patient in PLACEHOLDERS else fingerprint(b"patient", patient.encode())
