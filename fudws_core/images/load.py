"""A silo's images, ready to train on."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from filelock import FileLock

from fudws_core.images.cache import LISTING, pixel_rule, refresh_cache
from fudws_core.images.description import Description
from fudws_core.images.layout import list_source
from fudws_core.images.listing import Contents, Listing, Resize
from fudws_core.images.problems import ImageProblems, Kind, Problem
from fudws_core.images.shares import Share
from fudws_core.images.split import settle_split
from fudws_core.images.table import ImageTable, find_problems, tabulate
from fudws_core.images.withdrawals import NO_WITHDRAWALS, Withdrawals


@dataclass(frozen=True)
class Images:
    """Rows are in an order that depends on content only, so renaming files changes nothing."""

    # uint8, N x size x size x 3, a read-only memory map. The user's own task has float32 samples.
    pixels: np.ndarray
    labels: np.ndarray  # int64, an index into the federation's classes
    ids: np.ndarray  # uint64, a hash of the decoded image
    groups: np.ndarray  # uint64, equal for one patient's images and for exact duplicates
    held_out: np.ndarray  # bool
    split_given: bool
    pixel_rule: str  # changes whenever the same files would give other pixels
    # Segmentation: uint8, N x size x size. A label is then a hash of the mask.
    masks: np.ndarray | None = None
    # If they are not classes: a row of 0 and 1 for several labels, or the user's own task's.
    targets: np.ndarray | None = None

    @property
    def labels_or_targets(self) -> np.ndarray:
        return self.labels if self.targets is None else self.targets


@dataclass(frozen=True)
class Scan:
    """The images that can be read, whether or not there are problems."""

    table: ImageTable
    pixels: np.ndarray
    problems: list[Problem]
    cache: Path
    pixel_rule: str
    folder: Path  # where the table's paths start
    withdrawn: dict[str, int]  # the files that were left out as withdrawn, with their ids
    left_out: int  # how many more the description leaves out
    description: Description

    def split(self, seed: int) -> Images:
        """Raises the problems, if there are any."""
        if self.problems:
            raise ImageProblems(self.problems)
        table = self.table
        with _locked(self.cache):
            held_out, groups = settle_split(table, seed, self.cache / "split.npz")
        given = table.marked_test is not None
        pixels, masks = self.pixels, None
        if table.has_masks:
            pixels, masks = pixels[..., :3], pixels[..., 3]
        return Images(
            pixels,
            table.labels,
            table.ids,
            groups,
            held_out,
            given,
            self.pixel_rule,
            masks,
            table.targets,
        )


def load_images(
    source: str | Path,
    cache: str | Path,
    classes: Sequence[str],
    size: int,
    seed: int,
    interpolation: str = "bilinear",
    grey: str = "auto",
) -> Images:
    """Decodes only what changed. `cache / "pixels"` may be deleted; the rest of `cache` may not."""
    resize = Resize(size, interpolation, grey)
    return scan_images(Path(source), Path(cache), classes, resize).split(seed)


def scan_images(
    source: Path,
    cache: Path,
    classes: Sequence[str],
    resize: Resize,
    share: Share | None = None,
    withdrawals: Withdrawals = NO_WITHDRAWALS,
) -> Scan:
    def scan() -> Scan:
        kept = cache / "pixels" / LISTING
        kept.parent.mkdir(mode=0o700, exist_ok=True)
        # A share must not keep the labels of other silos' patients.
        listing = list_source(source, classes, None if share else kept, resize.task)
        listing.problems += withdrawals.doubts_about(listing)
        own = listing.with_own_grey(resize)
        listing = share.of(listing, own.grey) if share else listing
        # Even with problems: removed images must leave, and decoded ones need not wait twice.
        if listing.rows:
            contents, withdrawn = _without_cache(listing, own, withdrawals)
        else:
            contents, withdrawn, pixels = refresh_cache(cache / "pixels", listing, own, withdrawals)
        if withdrawn:  # their labels must not stay either
            kept.unlink(missing_ok=True)
        table = tabulate(listing, contents, classes)
        if rows := listing.rows:
            order = [rows.positions[name] for name in table.files]
            pixels = rows.inputs[order]
            table = replace(table, targets=None if rows.targets is None else rows.targets[order])
        problems = find_problems(listing, table, classes)
        if not table.files and not problems:
            problems = [Kind.NO_IMAGES.at(source, "all that are here have been withdrawn")]
        names = {listing.entries[at].file: content.id for at, content in withdrawn.items()}
        rule, left_out = pixel_rule(own), listing.left_out.total()
        folder, description = listing.folder, listing.description
        return Scan(table, pixels, problems, cache, rule, folder, names, left_out, description)

    with _locked(cache):
        try:
            return scan()
        except FileNotFoundError:  # the pixels were deleted meanwhile
            return scan()


def _without_cache(
    listing: Listing, resize: Resize, withdrawals: Withdrawals
) -> tuple[Contents, Contents]:
    found = {at: own.content for at, own in listing.readable(range(len(listing.entries)), resize)}
    withdrawn = withdrawals.among(listing.entries, found)
    return {at: content for at, content in found.items() if at not in withdrawn}, withdrawn


@contextmanager
def _locked(cache: Path) -> Iterator[None]:
    try:
        cache.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(cache / "lock"):
            yield
    except OSError as error:
        raise ImageProblems([Kind.CACHE.at(cache, error.strerror or "")]) from error
