"""An .npz file. Its images are read one by one, so it may be larger than memory."""

import math
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy
from PIL import Image

from fudws_core.images.listing import Decoded, ListedImage, Listing, Resize, patient_key, stamp_of
from fudws_core.images.pixels import finish, room_for, to_8_bits
from fudws_core.images.problems import ImageRefused, Kind, Problem

DAMAGED = (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error)
CHANNELS = (1, 3, 4)
PASS_BYTES, READ_BYTES = 2**27, 2**22


def list_archive(path: Path) -> Listing:
    try:
        stamp = stamp_of(path.name, path.stat())
        with _open_images(path) as (_, shape, dtype, _), np.load(path, allow_pickle=False) as npz:
            _check_images(shape, dtype)
            labels = _labels(npz["labels"], npz["classes"], shape[0])
            test, patients = npz.get("test"), npz.get("patients", np.full(shape[0], ""))
    except DAMAGED as error:
        raise ImageRefused(Kind.ARCHIVE, str(error)) from error
    if test is not None and (test.shape != shape[:1] or not np.isin(test, (0, 1)).all()):
        raise ImageRefused(Kind.ARCHIVE, "test is not one boolean per image")
    if patients.shape != shape[:1]:
        raise ImageRefused(Kind.ARCHIVE, "patients is not one id per image")
    keys = [patient_key(str(patient)) for patient in patients.tolist()]
    held_out = [False] * len(labels) if test is None else test.astype(bool).tolist()
    entries = [
        ListedImage(f"{path.name}[{row}]", label, stamp ^ row, keys[row], held_out=held_out[row])
        for row, label in enumerate(labels)
    ]
    return Listing(entries, split_given=test is not None, decode=partial(_decode, path))


@contextmanager
def _open_images(path: Path) -> Iterator[tuple[IO[bytes], tuple[int, ...], np.dtype, bool]]:
    with zipfile.ZipFile(path) as archive:
        for name in ("images", "labels", "classes"):
            if f"{name}.npy" not in archive.namelist():
                raise ImageRefused(Kind.ARCHIVE, f"it has no array called {name}")
        with archive.open("images.npy") as file:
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


def _labels(labels: np.ndarray, classes: np.ndarray, count: int) -> list[str]:
    if labels.shape not in ((count,), (count, 1)):
        raise ImageRefused(Kind.ARCHIVE, f"{count} images, but labels has shape {labels.shape}")
    if classes.ndim != 1:
        raise ImageRefused(Kind.ARCHIVE, "classes is not a list of names")
    if labels.dtype.kind not in "uifb" or not np.isin(labels, range(len(classes))).all():
        raise ImageRefused(Kind.ARCHIVE, f"labels are not all from 0 to {len(classes) - 1}")
    return classes.astype(str)[labels.astype(np.int64).ravel()].tolist()


def _decode(path: Path, rows: Sequence[int], resize: Resize) -> Iterator[Decoded | Problem]:
    wanted = set(rows)
    try:
        for row, values in enumerate(_arrays(path)):
            if row in wanted:
                try:
                    yield finish(_image(values), resize)
                except ImageRefused as refused:
                    yield refused.at(f"{path.name}[{row}]")
                wanted.remove(row)
    except DAMAGED as error:
        yield from [Kind.ARCHIVE.at(path.name, str(error))] * len(wanted)


def _arrays(path: Path) -> Iterator[np.ndarray]:
    with _open_images(path) as (file, shape, dtype, fortran_order):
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


def _image(values: np.ndarray) -> Image.Image:
    if values.ndim == 3 and values.shape[2] not in CHANNELS:
        values = values.transpose(1, 2, 0)
    if values.ndim == 3 and values.shape[2] == 1:
        values = values[..., 0]
    return Image.fromarray(to_8_bits(values))
