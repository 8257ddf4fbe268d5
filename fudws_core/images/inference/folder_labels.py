"""Classes from folders, for the images that no table labels."""

from collections.abc import Collection

from fudws_core.images.classes import class_key
from fudws_core.images.inference.findings import Findings
from fudws_core.images.inference.folder_names import Role
from fudws_core.images.inference.folders import (
    Folder,
    doubt_class_folders,
    read_folders,
)
from fudws_core.images.inference.masks import (
    doubt_companions,
)
from fudws_core.images.site_files import stem_of
from fudws_core.images.words import side_of, some


def label_by_folders(
    images: list[str], labels: dict[str, str], classes: Collection[str], findings: Findings
) -> list[Folder]:
    """The folders that give a class to images that no table labels."""
    if not images:
        return []
    guess = Findings(findings.classes)
    folders = read_folders(images, classes, guess)
    labelled = [folder for folder in folders if Role.LABEL in folder.roles]
    if labels and not any(class_key(f.name_of(Role.LABEL)) in classes for f in labelled):
        labelled = []
    elif labelled:
        findings.doubts += guess.doubts
        doubt_class_folders(labelled, findings)
        doubt_companions([name for folder in labelled for name in folder.images], findings)
    have_class = [*labels, *(name for folder in labelled for name in folder.images)]
    paths = {folder.path for folder in labelled}
    rest = [folder for folder in folders if folder.path not in paths]
    if rest and have_class:
        _leave_out_unlabelled(rest, have_class, bool(labels), findings)
    elif rest and not findings.doubts:
        _doubt_no_classes(rest, findings)
    return labelled


def _leave_out_unlabelled(
    folders: list[Folder], have_class: list[str], by_table: bool, findings: Findings
) -> None:
    """A challenge's test images come without labels. Others that have none stay a problem."""
    labelled_folders = {name.rpartition("/")[0] + "/" for name in have_class}
    stems = {stem_of(name) for name in have_class} if by_table else set()
    has_class_folders = len({folder.name_of(Role.LABEL) for folder in folders} - {""}) > 1
    patterns: dict[str, str] = {}
    for folder in folders:
        sides = [at for at, name in enumerate(folder.names) if side_of(name) == "test"]
        if sides and not has_class_folders:
            top, reason = (
                "/".join(folder.names[: sides[-1] + 1]),
                "These test images have no labels.",
            )
        elif folder.path and all(stem_of(name) in stems for name in folder.images):
            top, reason = folder.path, "They repeat the names of the listed images."
        else:
            continue
        if top not in patterns:
            is_used = any(path.startswith(f"{top}/") for path in labelled_folders)
            patterns[top] = "" if is_used else reason
    for top, reason in patterns.items():
        if reason:
            findings.leave_out[f"{top}/**"] = reason


def _doubt_no_classes(folders: list[Folder], findings: Findings) -> None:
    reasons = [*dict.fromkeys(findings.tables_without_labels)][:3] or [
        "there is no table of labels"
    ]
    if paths := [folder.path for folder in folders if folder.path]:
        reasons.append(f"the folders {some(paths)} look like patients or mere containers")
    findings.doubt(
        folders[0].images[0],
        f"nothing gives the images a class: {', and '.join(reasons)}. Name a table's label column, "
        'or say where a path has the class, as in paths = ["{label}/**"] or ["**/{label}_*"]',
    )
