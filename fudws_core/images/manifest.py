"""A CSV manifest, as spreadsheets save it."""

import csv
import io
import os
import re
import stat
from itertools import islice
from pathlib import Path

from fudws_core.images.classes import class_key
from fudws_core.images.decode import file_decoder
from fudws_core.images.listing import IS_HELD_OUT, ListedImage, Listing, patient_key, stamp_of
from fudws_core.images.problems import ImageRefused, Kind

# Headers are compared without case, spaces or punctuation. An earlier word wins over a later one.
HEADERS = {
    "file": ("file", "filepath", "path", "imagepath", "filename", "imagefile", "image"),
    "label": ("label", "class", "classname"),
    "patient": (
        "patient",
        "patientid",
        "patientnumber",
        "patientno",
        "mrn",
        "subject",
        "subjectid",
    ),
    "split": ("split",),
}
DELIMITERS = ",;\t|"
MOST_TITLE_ROWS = 20

Row = dict[str, str]


def is_manifest(path: Path) -> bool:
    """Other tables may lie beside class folders. One that cannot be read might be a manifest."""
    if path.stem.lower() in ("manifest", "labels"):
        return True
    try:
        return _find_header(_read_text(path)) is not None
    except (ImageRefused, csv.Error):
        return True


def list_manifest(path: Path) -> Listing:
    listing = Listing()
    rows = _read_rows(path)
    listing.split_given = any(row["split"] for row in rows.values())
    labels: dict[str, str] = {}
    for line, row in rows.items():
        try:
            entry = _entry(path.parent, row, listing.split_given)
            if labels.setdefault(entry.file, class_key(entry.label)) != class_key(entry.label):
                raise ImageRefused(Kind.TWO_LABELS)
            listing.entries.append(entry)
        except ImageRefused as refused:
            listing.problems.append(refused.at(f"{row['file']} ({path.name}, line {line})".strip()))
    listing.decode = file_decoder(path.parent, listing.entries)
    return listing


def _entry(folder: Path, row: Row, split_given: bool) -> ListedImage:
    if row["surplus"]:
        raise ImageRefused(Kind.MANIFEST, "the row has more cells than the header")
    if not row["file"]:
        raise ImageRefused(Kind.MANIFEST, "the row names no file")
    file = os.path.normpath(row["file"].replace("\\", "/"))
    try:
        status = os.stat(os.path.join(folder, file))
    except (OSError, ValueError) as error:
        raise ImageRefused(Kind.NO_ACCESS, "paths start at the manifest's folder") from error
    if not stat.S_ISREG(status.st_mode):
        raise ImageRefused(Kind.UNREADABLE, "not a regular file")
    if not row["label"]:
        raise ImageRefused(Kind.NO_CLASS)
    held_out = IS_HELD_OUT.get(row["split"].lower()) if split_given else False
    if held_out is None:
        raise ImageRefused(Kind.NO_SIDE, f"its split is '{row['split']}'")
    return ListedImage(
        file, row["label"], stamp_of(file, status), patient_key(row["patient"]), held_out
    )


def _read_rows(path: Path) -> dict[int, Row]:
    """The rows below the header, by line number."""
    text = _read_text(path)
    try:
        if (header := _find_header(text)) is None:
            raise ImageRefused(Kind.MANIFEST, "no row names both a file and a label column")
        delimiter, position = header
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        names = next(islice(reader, position, None))
        columns = _columns(names)
        rows = {}
        for cells in reader:
            row = dict.fromkeys(HEADERS, "")
            row |= {name: cells[at].strip() for name, at in columns.items() if at < len(cells)}
            if any(row.values()):
                rows[reader.line_num] = row | {"surplus": "".join(cells[len(names) :]).strip()}
        return rows
    except csv.Error as error:
        raise ImageRefused(Kind.MANIFEST, str(error)) from error


def _read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ImageRefused(Kind.MANIFEST, "it is not UTF-8 text") from error
    except OSError as error:
        raise ImageRefused(Kind.NO_ACCESS, error.strerror or "") from error


def _find_header(text: str) -> tuple[str, int] | None:
    """The delimiter and the row with which both required columns appear."""
    for delimiter in DELIMITERS:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        for position, cells in enumerate(islice(reader, MOST_TITLE_ROWS + 1)):
            if {"file", "label"} <= _columns(cells).keys():
                return delimiter, position
    return None


def _columns(cells: list[str]) -> dict[str, int]:
    words = [re.sub(r"[\W_]", "", cell.lower()) for cell in cells]
    return {
        column: words.index(word)
        for column, accepted in HEADERS.items()
        for word in reversed(accepted)
        if word in words
    }
