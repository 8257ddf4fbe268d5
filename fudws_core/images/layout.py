"""From a site's folder to its listing, and from a data folder to its domains."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from fudws_core.errors import FudwsError
from fudws_core.images.archive import list_archive
from fudws_core.images.classes import class_key
from fudws_core.images.description import DESCRIPTION_FILE, Description, read_description
from fudws_core.images.inference.findings import Findings
from fudws_core.images.inference.patient_classes import doubt_classes_that_are_patients
from fudws_core.images.inference.segmentation import PATIENT_KEYS, infer_for_segmentation
from fudws_core.images.inference.site import infer_description
from fudws_core.images.kept_listing import kept_or_listed
from fudws_core.images.listing import Listing
from fudws_core.images.pairing import LABEL_WORDS, SIDES
from fudws_core.images.pairs import list_pairs
from fudws_core.images.problems import ImageProblems, ImageRefused, Kind, Problem
from fudws_core.images.reading import list_files
from fudws_core.images.sheets import TABLE_SUFFIXES, WORKBOOK_SUFFIXES
from fudws_core.images.site_files import SiteFiles
from fudws_core.images.walk import is_hidden, is_note, is_readme, walk
from fudws_core.images.words import IMAGE_WORDS, letters_of, side_of, words_of
from fudws_core.importing import is_own_code
from fudws_core.settings import TaskName

# With one of these, a folder may be a site although it has no images or no sub-folders.
SITE_FILES = (".npz", ".csv", ".tsv", *WORKBOOK_SUFFIXES, DESCRIPTION_FILE)


def list_source(
    source: Path,
    classes: Sequence[str] = (),
    keep: Path | None = None,
    task: TaskName = "classification",
) -> Listing:
    """Lists the images without decoding any. Whatever is wrong goes into the listing.

    `keep` is a file that makes it quicker next time.
    """
    try:
        file = source if source.suffix.lower() == ".toml" else source / DESCRIPTION_FILE
        if is_own_code(task):
            from fudws_core.images.own_samples import list_samples

            listing = list_samples(source, classes, task)
        elif file.is_file():
            listing = _as_described(file, classes, keep, task)
        elif task == "segmentation":
            listing = _with_masks(source, classes, Description())
        else:
            listing = _as_inferred(source, classes, keep, task)
    except ImageRefused as refused:
        listing = Listing(problems=[refused.at(source)])
    except OSError as error:
        listing = Listing(problems=[Kind.NO_ACCESS.at(source, error.strerror or "")])
    listing.has_label_sets = task == "multilabel"
    if not listing.entries and not listing.problems:
        listing.problems.append(Kind.NO_IMAGES.at(source))
    return listing


def class_names(source: str | Path) -> list[str]:
    """The classes that have images here."""
    return classes_in(list_source(Path(source)))


def classes_in(listing: Listing) -> list[str]:
    names = listing.class_names
    # Whether a single class is right shows once the federation's classes are known.
    doubts = [problem for problem in listing.problems if problem.kind is Kind.UNCLEAR]
    if not names or (doubts and len(names) > 1):
        raise ImageProblems(doubts or listing.problems)
    return names


def find_domains(data: str | Path, task: TaskName = "classification") -> dict[str, Path]:
    """Each sub-folder or .npz file of `data`, by name."""
    data = Path(data)
    advice = "Give a folder with one sub-folder or .npz file per domain: <domain>/<class>/<file>."
    if is_own_code(task):
        advice = "Give a folder with one file or sub-folder per domain."
    elif task == "segmentation":
        advice = "Give a folder with one sub-folder per domain, each with images/ and masks/."
    is_part_of_a_domain = _is_for_images_or_masks if task == "segmentation" else _is_flat
    try:
        if is_own_code(task):
            paths, one_domain = [path for path in _visible(data) if not is_readme(path.name)], False
        else:
            paths = [path for path in _visible(data) if _is_domain(path)]
            one_domain = all(_is_side(path) or is_part_of_a_domain(path) for path in paths)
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


def _as_described(file: Path, classes: Sequence[str], keep: Path | None, task: TaskName) -> Listing:
    try:
        description = read_description(file)
    except FudwsError as error:
        reason = " ".join(str(error).replace(f" in {file}", "").replace(str(file), "it").split())
        return Listing(problems=[Kind.DESCRIPTION.at(file, reason)], described_in=file)
    folder = file.parent / description.folder.replace("\\", "/")
    if task == "segmentation":
        listing = _with_masks(folder, classes, description)
    elif description.archive:
        listing = list_archive(folder, description)
    else:
        files = SiteFiles.under(folder)
        list_anew = partial(list_files, files, description, task)
        listing = kept_or_listed(keep, files, classes, description, list_anew)
    listing.described_in = file
    listing.ignored = [name for name in listing.ignored if folder / name != file]
    return listing


def _as_inferred(
    source: Path, classes: Sequence[str], keep: Path | None, task: TaskName
) -> Listing:
    if archive := _archive_in(source):
        return list_archive(archive.parent, Description(archive=archive.name))
    table = source.name if source.is_file() else ""
    if table and not table.lower().endswith(TABLE_SUFFIXES):
        raise ImageRefused(Kind.NO_IMAGES, "this is no folder, table, description or .npz file")
    files = SiteFiles.beside(source) if table else SiteFiles.under(source)
    if len(files.images) == 1 and (only := min(files.images)).lower().endswith(".npz"):
        return list_archive(files.folder, Description(archive=only))
    list_anew = partial(_infer_and_list, files, classes, table, task)
    return list_anew() if table else kept_or_listed(keep, files, classes, None, list_anew)


def _infer_and_list(
    files: SiteFiles, classes: Sequence[str], table: str, task: TaskName
) -> Listing:
    findings = Findings(frozenset(map(class_key, classes)), task=task)
    listing = list_files(files, infer_description(files, findings, table), task)
    doubt_classes_that_are_patients(listing, findings)
    listing.notes, listing.reasons = findings.notes, findings.leave_out
    # A table that cannot be read explains everything else that is wrong.
    faults = [doubt for doubt in findings.doubts if doubt.kind is not Kind.UNCLEAR]
    listing.problems = faults or findings.doubts + listing.problems
    return listing


def _with_masks(folder: Path, classes: Sequence[str], given: Description) -> Listing:
    if not folder.is_dir() and folder.exists():
        raise ImageRefused(Kind.NO_IMAGES, "segmentation reads a folder, or a description")
    files, findings = SiteFiles.under(folder), Findings()
    listing = list_pairs(files, infer_for_segmentation(files, given, findings), classes)
    listing.patients_are_inferred = not PATIENT_KEYS & given.model_fields_set
    listing.notes, listing.reasons = findings.notes, findings.leave_out
    listing.problems = findings.doubts + listing.problems
    return listing


def _archive_in(source: Path) -> Path | None:
    """The source itself, or an .npz file with no sub-folder beside it."""
    paths = _visible(source) if source.is_dir() else [source]
    archives = [path for path in paths if path.suffix.lower() == ".npz"]
    if not archives or any(path.is_dir() for path in paths):
        return None
    if len(archives) > 1:
        raise ImageRefused(Kind.ARCHIVE, f"a silo has one, and this folder holds {len(archives)}")
    return archives[0]


def _is_side(path: Path) -> bool:
    return side_of(path.name) is not None and len(words_of(path.name)) == 1


def _visible(folder: Path) -> list[Path]:
    return [folder / name for name in sorted(os.listdir(folder)) if not is_hidden(name)]


def _is_domain(path: Path) -> bool:
    if path.is_file():
        return path.suffix.lower() == ".npz"
    problems: list[Problem] = []  # a domain that cannot be read must not vanish silently
    names = (name.lower() for name, _ in walk(path, problems))
    has_data = any(name.endswith(SITE_FILES) or not is_note(name) for name in names)
    return has_data or bool(problems)


def _is_for_images_or_masks(path: Path) -> bool:
    words = letters_of(path.name).difference(SIDES)
    return bool(words) and words <= IMAGE_WORDS | LABEL_WORDS


def _is_flat(path: Path) -> bool:
    """A folder of images with no class folders, table or .npz file: a class, not a domain."""
    return path.is_dir() and not any(
        child.is_dir() or child.name.lower().endswith(SITE_FILES) for child in path.iterdir()
    )
