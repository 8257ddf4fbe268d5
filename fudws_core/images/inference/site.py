"""One description from what the tables and the folders each say."""

import re
from collections.abc import Collection

from fudws_core.images.classes import class_key
from fudws_core.images.description import Description
from fudws_core.images.inference.file_names import file_name_patterns
from fudws_core.images.inference.findings import Findings
from fudws_core.images.inference.folder_labels import label_by_folders
from fudws_core.images.inference.folder_names import Role
from fudws_core.images.inference.folders import (
    Folder,
    doubt_repeated_images,
    patterns_for,
    read_folders,
)
from fudws_core.images.inference.masks import (
    doubt_augmented,
    leave_out_companions,
)
from fudws_core.images.inference.odd_labels import doubt_labels, doubt_one_class
from fudws_core.images.inference.table_labels import is_complete_manifest, labels_from_tables
from fudws_core.images.inference.tables import FoundTable, find_tables
from fudws_core.images.patterns import matching, read_path
from fudws_core.images.problems import ImageRefused
from fudws_core.images.rows import TableRow, read_rows
from fudws_core.images.site_files import SiteFiles
from fudws_core.images.words import some


def infer_description(files: SiteFiles, findings: Findings, given_table: str = "") -> Description:
    images = leave_out_companions(files.images, findings)
    left_out = files.images.keys() - images
    found = find_tables(files, images, findings, given_table)
    rows = [_rows_by_image(files, table, left_out, findings) for table in found]
    # A table may name files outside the folder.
    images = [name for name in files.images if name not in left_out]
    labels = labels_from_tables(found, rows, images, findings)
    listed_only = bool(given_table) or is_complete_manifest(found, rows, labels)
    classes = findings.classes | {class_key(label) for label in set(labels.values())}

    listed = read_folders(labels, classes, Findings())
    unlisted = [] if listed_only else [name for name in images if name not in labels]
    by_folder = label_by_folders(unlisted, labels, classes, findings)
    doubt_one_class(labels, by_folder, findings)
    if findings.task != "multilabel":
        doubt_labels(labels, findings)
    elif len({(*table.table.label,) for table in found} - {()}) > 1 and not findings.classes:
        question = "several tables could give labels. Name the findings with --classes, or as label"
        findings.doubt(found[0].table.file, question)
    doubt_repeated_images(listed + by_folder, findings if not listed_only else Findings())
    tables = _tables_to_use(found, rows, len(images), findings)
    has_patients = any(table.table.patient for table in tables)
    paths = _paths(images, labels, by_folder, classes, has_patients, listed_only, findings)
    has_split = any(table.table.split or table.table.side for table in tables)
    if not (has_patients or has_split or re.search("{patient}|{split}", "".join(paths))):
        doubt_augmented([*labels, *(name for f in by_folder for name in f.images)], findings)
    return Description(
        paths=paths,
        held_out=next((table.held_out for table in tables if table.held_out), []),
        leave_out=[*findings.leave_out],
        unlisted="leave-out" if listed_only else "problem",
        tables=[table.table for table in tables],
    )


def patients_and_sides(files: SiteFiles, images: list[str], findings: Findings) -> Description:
    """For images that need no class."""
    found, others = find_tables(files, images, findings), files.images.keys() - images
    rows = [_rows_by_image(files, table, others, findings) for table in found]
    for table in found:
        table.table = table.table.model_copy(update={"label": []})
    tables = _tables_to_use(found, rows, len(images), findings)
    has_patients = any(table.table.patient for table in tables)
    return Description(
        paths=_paths(images, dict.fromkeys(images, ""), [], (), has_patients, True, findings),
        held_out=next((table.held_out for table in tables if table.held_out), []),
        tables=[table.table for table in tables],
    )


def _rows_by_image(
    files: SiteFiles, found: FoundTable, left_out: Collection[str], findings: Findings
) -> dict[str, TableRow]:
    try:
        return {name: row for row in read_rows(files, found.table, left_out) for name in row.images}
    except ImageRefused as refused:
        findings.doubts.append(refused.at(found.table.file))
        return {}


def _tables_to_use(
    found: list[FoundTable], rows: list[dict[str, TableRow]], images: int, findings: Findings
) -> list[FoundTable]:
    """Those that say something. It is a doubt if one may say more than is understood."""
    used = []
    has_patients = any(table.table.patient for table in found)
    sides = {table.table.side for table in found}
    for table, own in zip(found, rows, strict=True):
        entry = table.table
        # Alone, a test table that names every image is just the site's table.
        if entry.side and len(own) == images and len(sides) == 1:
            entry = table.table = entry.model_copy(update={"side": ""})
        if table.possible_groups and not has_patients:
            findings.doubt(
                entry.file,
                f"the ids in {some(table.possible_groups)} repeat. If they mark one patient's "
                "images, give that column as patient. If not, leave patient empty",
            )
        if entry.label or entry.patient or entry.split or entry.side:
            used.append(table)
            taken = {entry.image, entry.split, *entry.label, *entry.patient}
            if unused := [name for name in table.columns.values if name not in taken]:
                findings.notes.append(f"Columns of {entry.file} not used: {some(unused, 12)}.")
        elif len(table.columns.values) == 1 and 0 < len(own) < images:
            findings.doubt(
                entry.file,
                f"it lists {len(own):,} of the images and does not say why. They may be the test "
                'images (add it to tables with side = "test"), images to leave-out, or neither',
            )
        else:
            findings.notes.append(
                f"{entry.file} names images, but adds no class, patient or split."
            )
    return used


def _paths(
    images: list[str],
    labels: dict[str, str],
    by_folder: list[Folder],
    classes: Collection[str],
    has_patients: bool,
    listed_only: bool,
    findings: Findings,
) -> list[str]:
    if labels:
        # Read together, so that a side with a table and a side with class folders are both seen.
        left_out = matching([*findings.leave_out], images)
        names = labels if listed_only else [name for name in images if name not in left_out]
        folders = read_folders(names, classes, Findings())
    else:
        folders = by_folder
    for folder in folders if has_patients else []:
        folder.roles = [Role.WRAPPER if role is Role.PATIENT else role for role in folder.roles]
    file_names = ["*"]
    if not has_patients and not any(Role.PATIENT in folder.roles for folder in folders):
        count = len({*labels.values(), *(folder.name_of(Role.LABEL) for folder in by_folder)})
        file_names = file_name_patterns(folders, count, findings)
    patterns = patterns_for(folders, file_names, with_labels=bool(by_folder))
    for folder in by_folder:
        if read_path(patterns, folder.images[0]).get("label") != folder.name_of(Role.LABEL):
            findings.doubt(
                folder.path, "it lies unlike the other folders. Give its pattern in paths"
            )
            break
    return patterns if any("{" in pattern for pattern in patterns) else []
