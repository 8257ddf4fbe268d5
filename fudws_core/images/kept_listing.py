"""A silo's last listing, kept while nothing changes, since it lists its site for every message.

Like the pixel cache's index, it holds hashes and no file names.
"""

import io
import os
import zipfile
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from fudws_core.files import write_atomically
from fudws_core.images.classes import class_key
from fudws_core.images.decode import file_decoder
from fudws_core.images.description import Description
from fudws_core.images.listing import ListedImage, Listing, fingerprint, stamp_of
from fudws_core.images.site_files import SiteFiles

FORMAT = 1  # raise it when the same files would be listed in another way


def kept_or_listed(
    path: Path | None,
    files: SiteFiles,
    classes: Sequence[str],
    described: Description | None,
    list_anew: Callable[[], Listing],
) -> Listing:
    """A kept listing has what training needs, without the notes that only `check` prints."""
    if path is None:
        return list_anew()
    key, count = _key(files, classes, described), len(files.images)
    if not files.problems and (kept := _read(path, key, files, classes)):
        return kept
    path.unlink(missing_ok=True)
    listing = list_anew()
    # A change to a table or an image outside the folder would go unnoticed.
    tables = {table.file for table in listing.description.tables}
    if not listing.problems and len(files.images) == count and tables <= {*files.others}:
        _write(path, key, listing, classes)
    return listing


def _key(files: SiteFiles, classes: Sequence[str], described: Description | None) -> int:
    others = [stamp_of(name, os.stat(files.folder / name)) for name in files.others]
    stamps = np.array([*files.images.values(), *others], np.uint64)
    return fingerprint(ascii((FORMAT, [*classes], described)).encode(), stamps.tobytes())


def _read(path: Path, key: int, files: SiteFiles, classes: Sequence[str]) -> Listing | None:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as saved:
            saved_key, split_given, left_out = saved["facts"].tolist()
            if saved_key != key:
                return None
            rows = saved["rows"].tolist()
            description = Description.model_validate_json(saved["description"].item())
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        return None
    names = {stamp: name for name, stamp in files.images.items()}
    entries = [
        ListedImage(names[stamp], classes[label], stamp, patient, bool(held_out), patient_in_path)
        for label, stamp, patient, held_out, patient_in_path in rows
    ]
    return Listing(
        entries,
        split_given=bool(split_given),
        folder=files.folder,
        decode=file_decoder(files.folder, entries),
        description=description,
        left_out=Counter({"by the description": left_out}),
    )


def _write(path: Path, key: int, listing: Listing, classes: Sequence[str]) -> None:
    positions = {class_key(name): at for at, name in enumerate(classes)}
    content = io.BytesIO()
    try:
        rows = [(positions[class_key(label)], *rest) for _, label, *rest in listing.entries]
        description = listing.description.model_dump_json(by_alias=True)
    except (KeyError, ValueError):  # an unknown class, or a folder's name that is not text
        return
    facts = np.array([key, listing.split_given, listing.left_out.total()], np.uint64)
    np.savez(content, facts=facts, rows=np.array(rows, np.uint64), description=description)
    with suppress(OSError):  # it only saves time
        write_atomically(path, content.getvalue())
