"""Decoded pixels on disk: one raw file with rows in order of id, and an index of source files.

The raw file is named after what it holds and appears only when complete, so an index can never
point at the wrong pixels, whenever a crash comes.
"""

import io
import os
import tempfile
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np

from fudws_core.files import sync_folder, write_atomically
from fudws_core.images.listing import Content, Contents, Listing, Resize, fingerprint
from fudws_core.images.withdrawals import Withdrawals

FORMAT = 2  # raise it when decoding or resizing changes
INDEX = "index.npz"
LISTING = "listing.npz"

Row = tuple[Any, ...]  # a Content, which begins with the id, and then the stamp
Places = dict[int, tuple[IO[bytes], int]]  # id -> an open file and an offset in it


def pixel_rule(resize: Resize) -> str:
    return (
        f"v{FORMAT}-{resize.size}-{resize.interpolation}-{resize.grey}"
        + "-masks" * resize.with_masks
    )


def refresh_cache(
    folder: Path, listing: Listing, resize: Resize, withdrawals: Withdrawals
) -> tuple[Contents, Contents, np.ndarray]:
    """Decodes what changed, and returns the kept images, the withdrawn ones and the kept pixels.

    Unreadable files are left out and added to the listing's problems.
    """
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    old = _read_index(folder, resize)
    old_path = _pixels_path(folder, old, resize)
    _delete_others(old_path)
    known = {stamp: Content(*content) for *content, stamp in old}
    stamps = [entry.stamp for entry in listing.entries]
    contents = {at: known[stamp] for at, stamp in enumerate(stamps) if stamp in known}
    changed = [at for at in range(len(stamps)) if at not in contents]

    rows, path, withdrawn = old, old_path, withdrawals.among(listing.entries, contents)
    if changed or withdrawn or sorted(stamps) != sorted(row[-1] for row in old):
        with (
            tempfile.TemporaryFile(dir=folder) as fresh,
            old_path.open("rb") if old else io.BytesIO() as kept,
        ):
            places: Places = {_key(row): (kept, at * _length(resize)) for at, row in enumerate(old)}
            contents |= _decode_into(fresh, places, listing, changed, resize)
            withdrawn = withdrawals.among(listing.entries, contents)
            contents = {at: content for at, content in contents.items() if at not in withdrawn}
            rows = sorted((*content, stamps[at]) for at, content in contents.items())
            path = _pixels_path(folder, rows, resize)
            if path != old_path:
                _write_pixels(path, rows, places, resize)
        _write_index(folder, rows)
        _delete_others(path)

    shape = (len(rows), resize.size, resize.size, 3 + resize.with_masks)
    pixels = np.memmap(path, np.uint8, "r", shape=shape) if rows else np.empty(shape)
    return contents, withdrawn, pixels


def _decode_into(
    fresh: IO[bytes], places: Places, listing: Listing, changed: list[int], resize: Resize
) -> Contents:
    contents = {}
    for at, result in listing.readable(changed, resize):
        contents[at] = result.content
        if result.content.key not in places:
            places[result.content.key] = fresh, fresh.tell()
            fresh.write(result.pixels.tobytes())
    return contents


def _write_pixels(path: Path, rows: list[Row], places: Places, resize: Resize) -> None:
    """Plain reads and writes: the pages of a memory map would count as this process's memory."""
    partial = path.with_suffix(".partial")
    try:
        with partial.open("xb") as out:
            for row in rows:
                file, offset = places[_key(row)]
                file.seek(offset)
                out.write(file.read(_length(resize)))
            out.flush()
            os.fsync(out.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    sync_folder(path.parent)


def _read_index(folder: Path, resize: Resize) -> list[Row]:
    """Empty if the cache is missing, damaged, or of another format or image size."""
    try:
        with (folder / INDEX).open("rb") as file, np.load(file, allow_pickle=False) as saved:
            rows = [tuple(row) for row in saved["rows"].tolist()]
        complete = _pixels_path(folder, rows, resize).stat().st_size == len(rows) * _length(resize)
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        return []
    return rows if complete else []


def _write_index(folder: Path, rows: list[Row]) -> None:
    content = io.BytesIO()
    np.savez(content, rows=np.array(rows, np.uint64))
    write_atomically(folder / INDEX, content.getvalue())


def _pixels_path(folder: Path, rows: list[Row], resize: Resize) -> Path:
    ids = np.array([_key(row) for row in rows], np.uint64)
    return folder / f"{pixel_rule(resize)}-{fingerprint(ids.tobytes()):016x}.rgb"


def _delete_others(pixels: Path) -> None:
    """Superseded pixels, and whatever a crash left behind."""
    for path in pixels.parent.iterdir():
        if path.name not in (pixels.name, INDEX, LISTING):
            path.unlink(missing_ok=True)


def _length(resize: Resize) -> int:
    return resize.size * resize.size * (3 + resize.with_masks)


def _key(row: Row) -> int:
    return Content(*row[:-1]).key
