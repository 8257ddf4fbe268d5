"""A silo's images, ready to train on."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock

from fudws_core.images.cache import refresh_cache
from fudws_core.images.layout import list_source
from fudws_core.images.problems import ImageProblems, Kind
from fudws_core.images.split import settle_split
from fudws_core.images.table import find_problems, tabulate


@dataclass(frozen=True)
class Images:
    """Rows are in an order that depends on content only, so renaming files changes nothing."""

    pixels: np.ndarray  # uint8, N x size x size x 3, a read-only memory map
    labels: np.ndarray  # int64, an index into the federation's classes
    ids: np.ndarray  # uint64, a hash of the decoded image
    groups: np.ndarray  # uint64, equal for one patient's images and for exact duplicates
    held_out: np.ndarray  # bool
    split_given: bool


def load_images(source: Path, cache: Path, classes: Sequence[str], size: int, seed: int) -> Images:
    """Decodes only what changed. `cache / "pixels"` may be deleted; the rest of `cache` may not."""
    try:
        cache.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(cache / "lock"):
            try:
                return _load(source, cache, classes, size, seed)
            except FileNotFoundError:  # the pixels were deleted meanwhile
                return _load(source, cache, classes, size, seed)
    except OSError as error:
        raise ImageProblems([Kind.CACHE.at(cache, error.strerror or "")]) from error


def _load(source: Path, cache: Path, classes: Sequence[str], size: int, seed: int) -> Images:
    listing = list_source(source)
    # Even when there are problems: removed images must leave, and decoded ones need not wait twice.
    contents, pixels = refresh_cache(cache / "pixels", listing, size)
    table = tabulate(listing, contents, classes)
    if problems := find_problems(listing, table, classes):
        raise ImageProblems(problems)
    held_out = settle_split(table, seed, cache / "split.npz")
    return Images(pixels, table.labels, table.ids, table.groups, held_out, listing.split_given)
