"""Finding the files under a folder."""

import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from fudws_core.images.problems import ImageProblems, Kind, Problem
from fudws_core.images.words import vocabulary

CLUTTER = {"thumbs.db", "desktop.ini", "__macosx", "@eadir", "lost+found", "dicomdir", "icon\r"}
# Anything else among the images is decoded, and so is reported if it is not an image.
NOTE_SUFFIXES = tuple(
    f".{suffix}"
    for suffix in vocabulary(
        "txt md rst rtf csv tsv xls xlsx xlsm ods json jsonl geojson xml yaml yml toml log pdf doc "
        "docx htm html css js chm inf ini cfg db exe dll bat cmd sh jar ico lnk py ipynb m r md5 "
        "sha256 bib zip tar tgz 7z rar"
    )
)
NOTE_NAMES = {"readme", "license", "licence", "version", "lockfile", "records", "makefile"}


def is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in CLUTTER


def is_note(name: str) -> bool:
    name = name.lower()
    return name.endswith(NOTE_SUFFIXES) or name.rpartition("/")[2] in NOTE_NAMES


def is_readme(name: str) -> bool:
    return name.lower().endswith(".md") or name.lower().partition(".")[0] in NOTE_NAMES


def walk(
    folder: str | Path, problems: list[Problem], prefix: str = "", parents: tuple[str, ...] = ()
) -> Iterator[tuple[str, os.stat_result]]:
    """Every visible file by relative path, following links. Adds what it cannot to `problems`."""
    if (real := os.path.realpath(folder)) in parents:  # a link back to a folder above
        return
    try:
        names = sorted(name for name in os.listdir(folder) if not is_hidden(name))
    except OSError as error:
        problems.append(Kind.NO_ACCESS.at(prefix or folder, error.strerror or ""))
        return
    for name in names:
        path = f"{folder}/{name}"
        try:
            status = os.stat(path)
        except OSError as error:
            problems.append(Kind.NO_ACCESS.at(prefix + name, error.strerror or ""))
            continue
        if stat.S_ISDIR(status.st_mode):
            yield from walk(path, problems, f"{prefix}{name}/", (*parents, real))
        elif stat.S_ISREG(status.st_mode):
            yield prefix + name, status
        else:
            problems.append(Kind.UNREADABLE.at(prefix + name, "not a regular file"))


def image_files(paths: str | Path | Iterable[str | Path]) -> list[Path]:
    """Files as given, and the images under each folder."""
    files: list[Path] = []
    problems: list[Problem] = []
    for path in map(Path, [paths] if isinstance(paths, str | Path) else paths):
        if os.path.isfile(path):
            files.append(path)
            continue
        found = [path / name for name, _ in walk(path, problems) if not is_note(name)]
        if not found and os.path.isdir(path):
            problems.append(Kind.NO_IMAGES.at(path))
        files += found
    if problems:
        raise ImageProblems(problems)
    return files
