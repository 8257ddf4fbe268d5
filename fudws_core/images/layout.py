"""Recognising how a silo, or a data folder of domains, is laid out."""

import os
from pathlib import Path

from fudws_core.errors import FudwsError
from fudws_core.images.archive import list_archive
from fudws_core.images.classes import class_key, merge_classes
from fudws_core.images.folders import list_folders
from fudws_core.images.listing import IS_HELD_OUT, Listing
from fudws_core.images.manifest import is_manifest, list_manifest
from fudws_core.images.problems import ImageProblems, ImageRefused, Kind, Problem
from fudws_core.images.walk import is_hidden, is_note, walk

FILE_LAYOUTS = {".npz": list_archive, ".csv": list_manifest, ".tsv": list_manifest}


def list_source(source: Path) -> Listing:
    """Lists the images without decoding any. Whatever is wrong goes into the listing."""
    try:
        source = _deciding_file(source) or source
        listing = _list(source)
    except ImageRefused as refused:
        listing = Listing(problems=[refused.at(source)])
    except OSError as error:
        listing = Listing(problems=[Kind.NO_ACCESS.at(source, error.strerror or "")])
    listing.folder = source if source.is_dir() else source.parent
    if not listing.entries and not listing.problems:
        listing.problems.append(Kind.NO_IMAGES.at(source))
    return listing


def class_names(source: str | Path) -> list[str]:
    """The classes that have images here."""
    listing = list_source(Path(source))
    if not listing.entries:
        raise ImageProblems(listing.problems)
    return merge_classes([[entry.label for entry in listing.entries]])


def find_domains(data: str | Path) -> dict[str, Path]:
    """Each sub-folder or .npz file of `data`, by name."""
    data = Path(data)
    advice = "Give a folder with one sub-folder or .npz file per domain: <domain>/<class>/<file>."
    try:
        paths = [path for path in _visible(data) if _is_domain(path)]
        one_domain = all(path.name.lower() in IS_HELD_OUT or _is_flat(path) for path in paths)
    except OSError as error:
        raise FudwsError(f"Cannot read {error.filename}: {error.strerror}. {advice}") from error
    if not paths:
        raise FudwsError(f"{data} holds no domains. {advice}")
    if one_domain:
        raise FudwsError(f"{data} looks like the images of a single domain. {advice}")
    domains: dict[str, Path] = {}
    for path in paths:
        name = path.name if path.is_dir() else path.stem
        for other in domains:
            if class_key(other) == class_key(name):
                raise FudwsError(f"{domains[other]} and {path} name the same domain. Rename one.")
        domains[name] = path
    return domains


def _list(source: Path) -> Listing:
    if not source.is_file():
        return list_folders(source)
    if source.suffix.lower() not in FILE_LAYOUTS:
        raise ImageRefused(Kind.NO_IMAGES, "this is not a folder, a CSV manifest or an .npz file")
    return FILE_LAYOUTS[source.suffix.lower()](source)


def _deciding_file(folder: Path) -> Path | None:
    """The manifest in a folder, or an .npz file with no sub-folder beside it."""
    if not folder.is_dir():
        return None
    paths = _visible(folder)
    files = [path for path in paths if path.suffix.lower() in FILE_LAYOUTS and path.is_file()]
    archives = [path for path in files if path.suffix.lower() == ".npz"]
    manifests = [path for path in files if path not in archives and is_manifest(path)]
    if len(manifests) > 1:
        raise ImageRefused(Kind.MANIFEST, f"found {' and '.join(path.name for path in manifests)}")
    if manifests:
        return manifests[0]
    if not archives or any(path.is_dir() for path in paths):
        return None
    if len(archives) > 1:
        raise ImageRefused(Kind.ARCHIVE, f"a silo has one, and this folder holds {len(archives)}")
    return archives[0]


def _visible(folder: Path) -> list[Path]:
    return [folder / name for name in sorted(os.listdir(folder)) if not is_hidden(name)]


def _is_domain(path: Path) -> bool:
    if path.is_file():
        return path.suffix.lower() == ".npz"
    problems: list[Problem] = []  # a domain that cannot be read must not vanish silently
    names = (name.lower() for name, _ in walk(path, problems))
    has_data = any(name.endswith(tuple(FILE_LAYOUTS)) or not is_note(name) for name in names)
    return has_data or bool(problems)


def _is_flat(path: Path) -> bool:
    """A folder of images with no class folders, manifest or .npz file: a class, not a domain."""
    return path.is_dir() and not any(
        child.is_dir() or child.suffix.lower() in FILE_LAYOUTS for child in path.iterdir()
    )
