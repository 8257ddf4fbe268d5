"""The files of a site, and which of them a table's cell names."""

import os
import re
import stat
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from fudws_core.images.decode import IMAGE_SUFFIXES, looks_like_image, owner_of
from fudws_core.images.listing import NO_PATIENT, patient_key, stamp_of
from fudws_core.images.problems import Problem
from fudws_core.images.sheets import Sheet, read_sheets
from fudws_core.images.walk import is_note, walk
from fudws_core.images.words import side_of

# A table gives the folder s50414267 as 50414267.
LETTER_AND_ID = re.compile(r"[a-z](\d{5,})")


@dataclass
class SiteFiles:
    folder: Path
    images: dict[str, int] = field(default_factory=dict)  # name -> stamp
    others: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    # By the tables that were read so far. The inner dictionaries are sets that keep their order.
    of_patient: dict[str, dict[str, None]] = field(default_factory=dict)
    _sheets: dict[str, list[Sheet]] = field(default_factory=dict)

    @classmethod
    def under(cls, folder: Path) -> "SiteFiles":
        files = cls(folder)
        for name, status in walk(folder, files.problems):
            # In a sub-folder anything else is decoded, and so is reported if it is no image.
            if is_note(name) or not ("/" in name or looks_like_image(folder / name)):
                files.others.append(name)
            else:
                files.images[name] = stamp_of(name, status)
        return files

    @classmethod
    def beside(cls, table: Path) -> "SiteFiles":
        """A table of whole paths may lie in a vast folder, which is then not searched."""
        files = cls(table.parent)
        cells = [row for sheet in files.sheets(table.name) for row in sheet.rows.values()]
        found = sum(any(files.at_path(cell, table.name) for cell in row if cell) for row in cells)
        return files if found and 2 * found >= len(cells) else cls.under(table.parent)

    def sheets(self, file: str) -> list[Sheet]:
        if file not in self._sheets:
            self._sheets[file] = read_sheets(self.folder, file)
        return self._sheets[file]

    def at_path(self, cell: str, table: str) -> str | None:
        """The file at this path from the table's folder. It may lie outside the site's folder."""
        if cell in self.images and "/" not in table:
            return cell
        name = os.path.normpath(os.path.join(os.path.dirname(table), cell.replace("\\", "/")))
        if name not in self.images:
            try:
                status = os.stat(os.path.join(self.folder, name))
            except (OSError, ValueError):
                return None
            if not stat.S_ISREG(status.st_mode) or is_note(name):
                return None
            if (
                os.path.isabs(name)
                and (inside := os.path.relpath(name, self.folder)) in self.images
            ):
                return inside
            self.images[name] = stamp_of(name, status)
        return name

    def named(self, cell: str, table: str, hints: Iterable[str] = ()) -> list[str]:
        """The images that a cell may mean, with or without their folder and extension.

        `hints` are the row's label and side, which tell apart files of one name.
        """
        if ("." in cell or "/" in cell) and (name := self.at_path(cell, table)):
            return [name]
        found = self._by_ending(_key(cell), self._images_by_ending)
        found = found or self._images_by_number.get(_without_zeros(cell), [])
        if len(found) < 2:
            return found
        beside, suffix = os.path.dirname(table) + "/", os.path.splitext(cell)[1].lower()
        found = [name for name in found if name.startswith(beside)] or found
        found = [name for name in found if name.lower().endswith(suffix)] or found
        for hint in filter(None, hints):
            found = [name for name in found if _in_folder(name, hint)] or found
        return found

    def of_case(self, cell: str) -> list[str]:
        """The images in a folder of this name, whose names begin with it, or of this patient."""
        key = _key(cell)
        return (
            self._by_ending(key, self._images_by_folder)
            or self._images_by_folder.get(_without_zeros(key), [])
            or self._images_by_start.get(key, [])
            or list(self.of_patient.get(cell.casefold(), ()))
        )

    def with_patient_id(self, cell: str) -> list[str]:
        """The DICOM images with this PatientID. The first call reads every header."""
        return self._images_by_patient_id.get(patient_key(cell), [])

    @cached_property
    def _images_by_patient_id(self) -> dict[int, list[str]]:
        index = defaultdict(list)
        for name, stamp in self.images.items():
            index[owner_of(self.folder, name, stamp).patient].append(name)
        index.pop(NO_PATIENT, None)
        return dict(index)

    def _by_ending(self, key: str, index: dict[str, list[str]]) -> list[str]:
        """A table's paths often begin with folders of the machine that wrote it."""
        while key not in index:
            first, _, key = key.partition("/")
            if not key or first in self.folder_names:
                return []
        return index[key]

    @cached_property
    def folder_names(self) -> set[str]:
        return {ending for ending in self._images_by_folder if "/" not in ending}

    @cached_property
    def _images_by_ending(self) -> dict[str, list[str]]:
        return self._index(lambda name: _endings(_key(name)))

    @cached_property
    def _images_by_folder(self) -> dict[str, list[str]]:
        by_parent = defaultdict(list)
        index: dict[str, list[str]] = defaultdict(list)
        for name in self.images:
            by_parent[name.rpartition("/")[0]].append(name)
        for parent, names in by_parent.items():
            parts = _key(parent).split("/")
            above = ("/".join(parts[: end + 1]) for end in range(len(parts)))
            endings = {ending for folder in above for ending in _endings(folder)}
            numbers = {found[1] for part in parts if (found := LETTER_AND_ID.fullmatch(part))}
            for ending in endings | numbers | set(map(_without_zeros, parts)):
                index[ending] += names
        return dict(index)

    @cached_property
    def _images_by_number(self) -> dict[str, list[str]]:
        return self._index(lambda name: re.findall(r"(?:^|/)0*(\d+)(?:\.\w+)?$", name))

    @cached_property
    def _images_by_start(self) -> dict[str, list[str]]:
        def starts(name: str) -> list[str]:
            stem = _key(name).rpartition("/")[2]
            return [stem[: gap.start()] for gap in re.finditer("[-_ ]", stem)]

        return self._index(starts)

    def _index(self, keys_of: Callable[[str], list[str]]) -> dict[str, list[str]]:
        index = defaultdict(list)
        for name in self.images:
            for key in filter(None, keys_of(name)):
                index[key].append(name)
        return dict(index)


def stem_of(name: str) -> str:
    """The name without its folders and its image extension."""
    return _without_suffix(name.rpartition("/")[2])


def _without_suffix(name: str) -> str:
    return name.rpartition(".")[0] if name.lower().endswith(IMAGE_SUFFIXES) else name


def _key(path: str) -> str:
    text = unicodedata.normalize("NFC", path).replace("\\", "/").casefold()
    return _without_suffix(text.strip("/"))


def _without_zeros(text: str) -> str:
    """A spreadsheet turns the id 007 into 7."""
    return text.lstrip("0") or "0" if text.isdecimal() else text


def _endings(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _in_folder(name: str, hint: str) -> bool:
    folders = name.casefold().split("/")[:-1]
    if hint.casefold() in folders:
        return True
    return side_of(hint) is not None and side_of(hint) in map(side_of, name.split("/")[:-1])
