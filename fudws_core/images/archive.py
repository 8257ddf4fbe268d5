"""An .npz file. Its images are read one by one, so it may be larger than memory."""

import math
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from numpy.lib import format as npy
from numpy.lib.npyio import NpzFile

from fudws_core.images.description import Description
from fudws_core.images.inference.column_names import group_rank
from fudws_core.images.listing import Decoded, ListedImage, Listing, Resize, patient_key, stamp_of
from fudws_core.images.patterns import matching
from fudws_core.images.pixels import finish_values, room_for
from fudws_core.images.problems import ImageRefused, Kind, Problem
from fudws_core.images.words import Side, side_of, some, without_decimal_zero

DAMAGED = (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error)
CHANNELS = (1, 3, 4)
PASS_BYTES, READ_BYTES = 2**27, 2**22


class ArchivePart(NamedTuple):
    """One array of images with its labels. MedMNIST has one for each side."""

    images: str
    labels: str
    side: Side | None = None


def list_archive(folder: Path, description: Description) -> Listing:
    path = folder / description.archive
    entries: list[ListedImage] = []
    try:
        parts, stamp = _parts(path), stamp_of(path.name, path.stat())
        with np.load(path, allow_pickle=False) as npz:
            for part in parts:
                entries += _list_part(path, part, npz, stamp, len(entries))
            split_given = "test" in npz or any(part.side == "test" for part in parts)
    except DAMAGED as error:
        raise ImageRefused(Kind.ARCHIVE, str(error)) from error
    left_out = matching(description.leave_out, (entry.file for entry in entries))
    kept = [row for row, entry in enumerate(entries) if entry.file not in left_out]
    return Listing(
        [entries[row] for row in kept],
        split_given=split_given,
        folder=folder,
        decode=lambda rows, resize: _decode(path, [kept[row] for row in rows], resize),
        description=description,
        left_out=Counter(f"matching {pattern}" for pattern in left_out.values()),
    )


def _parts(path: Path) -> list[ArchivePart]:
    with zipfile.ZipFile(path) as archive:
        names = [name.removesuffix(".npy") for name in archive.namelist()]
    by_side = [
        ArchivePart(name, labels, side_of(name))
        for name in names
        if side_of(name)
        and (labels := re.sub("^x_", "y_", name.replace("images", "labels"))) != name
    ]
    parts = by_side if by_side and "images" not in names else [ArchivePart("images", "labels")]
    for name in (name for part in parts for name in (part.images, part.labels)):
        if name not in names:
            raise ImageRefused(
                Kind.ARCHIVE, f"it has no array called {name}, only {some(names, 8)}"
            )
    used = {"test", *(name for part in parts for name in (part.images, part.labels))}
    if not by_side and (
        unused := [n for n in names if n not in used and (side_of(n) or "split" in n)]
    ):
        raise ImageRefused(Kind.ARCHIVE, f"{some(unused)} may give a split, but only test can")
    return parts


def _list_part(
    path: Path, part: ArchivePart, npz: NpzFile, stamp: int, start: int
) -> list[ListedImage]:
    with _open_images(path, part.images) as (_, shape, dtype, _):
        _check_images(shape, dtype)
    labels = _labels(npz[part.labels], npz.get("classes"), shape[0])
    test = npz.get("test", np.full(shape[0], part.side == "test"))
    patients = _patients(npz, part, shape[0])
    if test.shape != shape[:1] or not np.isin(test, (0, 1)).all():
        raise ImageRefused(Kind.ARCHIVE, "test is not one boolean per image")
    if patients.shape != shape[:1]:
        raise ImageRefused(Kind.ARCHIVE, "patients is not one id per image")
    columns = zip(labels, patients.tolist(), test.astype(bool).tolist(), strict=True)
    return [
        ListedImage(f"{path.name}[{row}]", label, stamp ^ row, patient_key(str(patient)), held_out)
        for row, (label, patient, held_out) in enumerate(columns, start)
    ]


def _patients(npz: NpzFile, part: ArchivePart, count: int) -> np.ndarray:
    """`patients`, or an array such as `patient_ids` or `train_subject_id`."""
    prefix = part.labels.removesuffix("labels")
    for name in sorted(npz, key=lambda name: name != "patients"):
        if (
            name.startswith(prefix)
            and group_rank(name.removeprefix(prefix).removesuffix("s")) is not None
        ):
            return npz[name]
    return np.full(count, "")


@contextmanager
def _open_images(
    path: Path, name: str
) -> Iterator[tuple[IO[bytes], tuple[int, ...], np.dtype, bool]]:
    with zipfile.ZipFile(path) as archive, archive.open(f"{name}.npy") as file:
        short = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if short else npy.read_array_header_2_0
        shape, fortran_order, dtype = read_header(file)
        yield file, shape, dtype, fortran_order


def _check_images(shape: tuple[int, ...], dtype: np.dtype) -> None:
    if dtype.kind not in "uifb" or len(shape) < 3 or 0 in shape[1:]:
        raise ImageRefused(Kind.ARCHIVE, f"images has type {dtype} and shape {shape}")
    if len(shape) > 4 or (len(shape) == 4 and not {shape[1], shape[3]} & {*CHANNELS}):
        raise ImageRefused(Kind.VOLUME, f"images has shape {shape}")
    room_for(*sorted(shape[1:])[-2:])


def _labels(labels: np.ndarray, classes: np.ndarray | None, count: int) -> list[str]:
    if labels.shape not in ((count,), (count, 1)):
        raise ImageRefused(Kind.ARCHIVE, f"{count} images, but labels has shape {labels.shape}")
    if classes is None:  # the labels are the names
        return [without_decimal_zero(str(label)) for label in labels.ravel().tolist()]
    if classes.ndim != 1:
        raise ImageRefused(Kind.ARCHIVE, "classes is not a list of names")
    if labels.dtype.kind not in "uifb" or not np.isin(labels, range(len(classes))).all():
        raise ImageRefused(Kind.ARCHIVE, f"labels are not all from 0 to {len(classes) - 1}")
    return classes.astype(str)[labels.astype(np.int64).ravel()].tolist()


def _decode(path: Path, rows: Sequence[int], resize: Resize) -> Iterator[Decoded | Problem]:
    wanted = set(rows)
    try:
        arrays = (values for part in _parts(path) for values in _arrays(path, part.images))
        for row, values in enumerate(arrays if rows else ()):
            if row in wanted:
                try:
                    yield finish_values(_channels_last(values), resize)
                except ImageRefused as refused:
                    yield refused.at(f"{path.name}[{row}]")
                wanted.remove(row)
    except DAMAGED as error:
        yield from [Kind.ARCHIVE.at(path.name, str(error))] * len(wanted)


def _arrays(path: Path, name: str) -> Iterator[np.ndarray]:
    with _open_images(path, name) as (file, shape, dtype, fortran_order):
        if fortran_order:
            yield from _spread_arrays(file, shape, dtype)
            return
        length = math.prod(shape[1:]) * dtype.itemsize
        for _ in range(shape[0]):
            yield np.frombuffer(file.read(length), dtype).reshape(shape[1:])


def _spread_arrays(
    file: IO[bytes], shape: tuple[int, ...], dtype: np.dtype
) -> Iterator[np.ndarray]:
    """In Fortran order each image is spread over the whole file, so a pass gathers a few."""
    count, values, start = shape[0], math.prod(shape[1:]), file.tell()
    images_a_pass = max(1, PASS_BYTES // (values * dtype.itemsize))
    rows_a_read = max(1, READ_BYTES // max(1, count * dtype.itemsize))
    for first in range(0, count, images_a_pass):
        file.seek(start)
        gathered = np.empty((values, min(images_a_pass, count - first)), dtype)
        for at in range(0, values, rows_a_read):
            rows = min(rows_a_read, values - at)
            part = np.frombuffer(file.read(rows * count * dtype.itemsize), dtype)
            gathered[at : at + rows] = part.reshape(rows, count)[:, first : first + images_a_pass]
        yield from (np.ascontiguousarray(one.reshape(shape[1:], order="F")) for one in gathered.T)


def _channels_last(values: np.ndarray) -> np.ndarray:
    if values.ndim == 3 and values.shape[2] not in CHANNELS:
        values = values.transpose(1, 2, 0)
    if values.ndim == 3 and values.shape[2] == 1:
        values = values[..., 0]
    return values
