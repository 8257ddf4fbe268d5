"""Decoding image files."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path
from typing import IO, TypeVar

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from fudws_core.images.listing import Decoded, Decoder, ListedImage, Owner, Resize
from fudws_core.images.pixels import MAX_PIXELS, finish, room_for
from fudws_core.images.problems import ImageProblems, ImageRefused, Kind, Problem

FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP")
DICOM_SUFFIXES = (".dcm", ".dicom", ".ima")
PLAIN_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp")
IMAGE_SUFFIXES = (*PLAIN_SUFFIXES, *DICOM_SUFFIXES)
VOLUME_SUFFIXES = (".nii", ".nii.gz", ".nrrd", ".mha", ".mhd")
THREADS = min(4, os.cpu_count() or 1)
# Smaller files spend their time in Python, where threads only get in each other's way.
THREADED_FROM_BYTES = 2000
BATCH = 128  # images that wait in memory for the caller

Read = TypeVar("Read")


def read_image(
    path: str | Path, size: int, interpolation: str = "bilinear", grey: str = "auto"
) -> np.ndarray:
    """size x size x 3 uint8: exactly what training sees."""
    # Pillow's arrays are read-only, which torch warns about.
    return decode_image(path, Resize(size, interpolation, grey)).pixels.copy()


def decode_image(path: str | Path, resize: Resize) -> Decoded:
    if isinstance(result := _try_decode(str(path), str(path), resize), Problem):
        raise ImageProblems([result])
    return result


def file_decoder(
    folder: Path,
    entries: Sequence[ListedImage],
    then: Callable[[str, Decoded, Resize], Decoded | Problem] = lambda _, image, __: image,
) -> Decoder:
    """`then` is given each readable image, with its name."""

    def decode(rows: Sequence[int], resize: Resize) -> Iterator[Decoded | Problem]:
        def one(row: int) -> Decoded | Problem:
            image = _try_decode(os.path.join(folder, name := entries[row].file), name, resize)
            return image if isinstance(image, Problem) else then(name, image, resize)

        with ThreadPoolExecutor(THREADS) as pool:
            for start in range(0, len(rows), BATCH):
                batch = rows[start : start + BATCH]
                is_small = _is_small(os.path.join(folder, entries[batch[0]].file))
                yield from map(one, batch) if is_small else pool.map(one, batch)

    return decode


def _is_small(path: str) -> bool:
    return os.path.isfile(path) and os.path.getsize(path) < THREADED_FROM_BYTES


def looks_like_image(path: Path) -> bool:
    if path.name.lower().endswith(IMAGE_SUFFIXES + VOLUME_SUFFIXES):
        return True
    if not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        return _is_dicom(file)


def is_report(path: Path) -> bool:
    """Whether it is a DICOM object that is not meant to hold an image."""
    if path.suffix.lower() in PLAIN_SUFFIXES or not looks_like_image(path):
        return False
    from fudws_core.images.dicom import holds_report

    return holds_report(str(path))


@lru_cache(maxsize=2**18)
def owner_of(folder: Path, name: str, _stamp: int) -> Owner:
    """Without decoding the pixels, and only once while the file is unchanged."""
    if name.lower().endswith(PLAIN_SUFFIXES):
        return Owner()
    from fudws_core.images.dicom import read_owner

    return read_owner(os.path.join(folder, name))


def _try_decode(path: str, name: str, resize: Resize) -> Decoded | Problem:
    return or_problem(name, lambda: _decode(path, resize))


def or_problem(name: str, read: Callable[[], Read]) -> Read | Problem:
    try:
        return read()
    except ImageRefused as refused:
        return refused.at(name)
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        return Kind.NO_ACCESS.at(name, error.strerror or "")
    except Image.DecompressionBombError:
        return Kind.TOO_LARGE.at(name, f"over {MAX_PIXELS:,} pixels")
    except UnidentifiedImageError:
        return Kind.UNREADABLE.at(name, "damaged, or not in a supported format")
    except Exception as error:  # decoders raise nearly anything on a damaged file
        return Kind.UNREADABLE.at(name, str(error))


def _decode(path: str, resize: Resize) -> Decoded:
    if path.lower().endswith(VOLUME_SUFFIXES):
        raise ImageRefused(Kind.VOLUME)
    with open(path, "rb") as file:
        if not _is_dicom(file):
            return _decode_plain(file, resize)
    from fudws_core.images.dicom import decode_dicom  # pydicom is slow to import

    return decode_dicom(path, resize)


def _decode_plain(file: IO[bytes], resize: Resize) -> Decoded:
    with Image.open(file, formats=FORMATS) as image, room_for(*image.size):
        # A camera's MPO is an ordinary JPEG with a preview or depth map attached.
        if image.format != "MPO" and (frames := getattr(image, "n_frames", 1)) > 1:
            raise ImageRefused(Kind.VOLUME, f"{frames} frames")
        # Pillow keeps only the high byte of 16-bit colour, where 12-bit data has next to nothing.
        high_bytes = image.mode.startswith("RGB") and ";16" in str(image.tile[:1])
        ImageOps.exif_transpose(image, in_place=True)
        if high_bytes and np.asarray(image)[..., :3].max() < 16:
            raise ImageRefused(
                Kind.UNREADABLE, "12-bit colour would come out black; use 8-bit colour"
            )
        return finish(image, resize)


def _is_dicom(file: IO[bytes]) -> bool:
    start = file.read(132)
    # Old archives leave out the preamble and begin with the first tag, in group 2 or 8.
    return start[128:] == b"DICM" or start[:2] in (b"\x02\x00", b"\x08\x00")
