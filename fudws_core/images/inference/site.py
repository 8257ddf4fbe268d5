"""One description from what the tables and the folders each say."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection

from fudws_core.errors import count_of
from fudws_core.images.classes import class_key
from fudws_core.images.description import Description
from fudws_core.images.inference.column_names import names_label
from fudws_core.images.inference.columns import same_classes
from fudws_core.images.inference.file_names import file_name_patterns
from fudws_core.images.inference.findings import Findings
from fudws_core.images.inference.folder_names import Role
from fudws_core.images.inference.folders import (
    Folder,
    doubt_class_folders,
    doubt_repeated_images,
    patterns_for,
    read_folders,
)
from fudws_core.images.inference.masks import (
    doubt_augmented,
    doubt_companions,
    leave_out_companions,
)
from fudws_core.images.inference.tables import FoundTable, find_tables
from fudws_core.images.patterns import matching, read_path
from fudws_core.images.problems import ImageRefused
from fudws_core.images.rows import TableRow, read_rows
from fudws_core.images.site_files import SiteFiles, stem_of
from fudws_core.images.words import side_of, some

# Fewer images than this may well all be of one class.
ENOUGH_FOR_TWO_CLASSES = 10
NO_LABEL = {"unknown", "unlabeled", "unlabelled", "tbd", "todo", "missing", "-"}


def infer_description(files: SiteFiles, findings: Findings, given_table: str = "") -> Description:
    images = leave_out_companions(files.images, findings)
    left_out = files.images.keys() - images
    found = find_tables(files, images, findings, given_table)
    rows = [_rows_by_image(files, table, left_out, findings) for table in found]
    # A table may name files outside the folder.
    images = [name for name in files.images if name not in left_out]
    labels = _labels_from_tables(found, rows, images, findings)
    listed_only = bool(given_table) or _is_complete_manifest(found, rows, labels)
    classes = findings.classes | {class_key(label) for label in set(labels.values())}

    listed = read_folders(labels, classes, Findings())
    unlisted = [] if listed_only else [name for name in images if name not in labels]
    by_folder = _label_by_folders(unlisted, labels, classes, findings)
    _doubt_one_class(labels, by_folder, findings)
    _doubt_labels(labels, findings)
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


def _rows_by_image(
    files: SiteFiles, found: FoundTable, left_out: Collection[str], findings: Findings
) -> dict[str, TableRow]:
    try:
        return {name: row for row in read_rows(files, found.table, left_out) for name in row.images}
    except ImageRefused as refused:
        findings.doubts.append(refused.at(found.table.file))
        return {}


def _labels_from_tables(
    found: list[FoundTable], rows: list[dict[str, TableRow]], images: list[str], findings: Findings
) -> dict[str, str]:
    """Image -> label. A table loses its label column where the class folders say the same."""
    if not any(table.label_choices for table in found):
        return {}
    guess = Findings()
    folders = read_folders(images, findings.classes, guess)
    by_folder = {name: folder.name_of(Role.LABEL) for folder in folders for name in folder.images}
    has_class_folders = len(set(by_folder.values()) - {""}) > 1
    # Beside a table that plainly gives the labels, others only add patients or sides.
    plainly_labelled = {
        name for table, own in zip(found, rows, strict=True) if _is_plain(table) for name in own
    }
    # The tables of both sides are judged as one.
    alike = defaultdict(list)
    for table, own in zip(found, rows, strict=True):
        if table.label_choices:
            alike[(*table.table.label,)].append((table, own))
    labels: dict[str, str] = {}
    for group in alike.values():
        first, own = group[0][0], {name: row for _, own in group for name, row in own.items()}
        in_folders = [by_folder[name] for name in own]
        competes = (
            has_class_folders and all(in_folders) and not _names_other_folders(own, in_folders)
        )
        if not _is_plain(first) and own and own.keys() <= plainly_labelled:
            gives_labels = False
        else:
            own_labels = [row.label for row in own.values()]
            gives_labels = not competes or _beats_folders(first, own_labels, in_folders, findings)
        if gives_labels:
            _doubt_several_columns(first, findings)
            labels |= {name: row.label for name, row in own.items()}
        for table, _ in [] if gives_labels else group:
            table.table = table.table.model_copy(update={"label": []})
    return labels


def _doubt_several_columns(table: FoundTable, findings: Findings) -> None:
    if len(table.label_choices) > 1:
        names = some((" + ".join(choice) for choice in table.label_choices), 20)
        findings.doubt(
            table.table.file,
            f"it has several possible label columns: {names}. An image has exactly one class, so "
            "give one of them as label",
        )


def _names_other_folders(rows: dict[str, TableRow], in_folders: list[str]) -> bool:
    """Whether each label is the name of another folder on the image's path."""
    return all(
        row.label != folder and row.label in name.split("/")
        for (name, row), folder in zip(rows.items(), in_folders, strict=True)
    )


def _is_plain(table: FoundTable) -> bool:
    """Whether it has one reading, and says in a header or in its name that this is the label."""
    if len(table.label_choices) != 1:
        return False
    columns = table.label_choices[0]
    return len(columns) > 1 or names_label(columns[0]) or "label" in table.table.file.lower()


def _beats_folders(
    table: FoundTable, labels: list[str], folders: list[str], findings: Findings
) -> bool:
    """Whether the table, and not the folders that its images lie in, gives their classes."""
    keys, folder_keys = [[class_key(name) for name in names] for names in (labels, folders)]
    if keys == folder_keys:
        return table.is_manifest
    is_renamed = same_classes(keys, folder_keys) and set(keys).isdisjoint(folder_keys)
    table_fits, folders_fit = (set(own) <= findings.classes for own in (keys, folder_keys))
    if table_fits != folders_fit:
        return table_fits
    if table.is_manifest and set(keys).isdisjoint(folder_keys):
        return True
    if is_renamed:
        return not all(map(str.isdecimal, keys))
    if _is_plain(table) and set(keys).isdisjoint(folder_keys) and _are_unrelated(keys, folder_keys):
        findings.notes.append(
            f"The folders {some(sorted(set(folders)))} are not taken for classes."
        )
        return True
    for choice in table.label_choices[1:]:  # one of the other columns may repeat the folders
        if {class_key(cell) for cell in table.columns[choice[0]]} == set(folder_keys):
            return False
    pairs = (pair for pair in zip(labels, folders, strict=True) if len({*map(class_key, pair)}) > 1)
    label, folder = next(pairs)
    findings.doubt(
        table.table.file,
        f"the classes could come from its column {some(table.table.label)} or from the folders "
        f"{some(sorted(set(folders)))}: an image in '{folder}' has the label '{label}'. Keep label "
        "for the first, or empty it and put {label} in paths for the second",
    )
    return True


def _are_unrelated(labels: list[str], folders: list[str]) -> bool:
    """Folders of sources or body parts hold a mix of labels, each of which is in several."""
    pairs = Counter(zip(labels, folders, strict=True))
    in_main_folder = Counter[str]()
    for (label, _), count in pairs.items():
        in_main_folder[label] = max(in_main_folder[label], count)
    return in_main_folder.total() < 0.75 * len(labels)


def _is_complete_manifest(
    found: list[FoundTable], rows: list[dict[str, TableRow]], labels: dict[str, str]
) -> bool:
    """One table on top, with the manual's headers and whole paths, is all there is to read."""
    labelling = [(t, own) for t, own in zip(found, rows, strict=True) if t.table.label]
    if len(labelling) != 1:
        return False
    table, own = labelling[0]
    is_whole = all(row.cell.replace("\\", "/").endswith(name) for name, row in own.items())
    return table.is_manifest and is_whole and "/" not in table.table.file and not table.table.side


def _label_by_folders(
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


def _doubt_one_class(labels: dict[str, str], folders: list[Folder], findings: Findings) -> None:
    counts = Counter(labels.values())
    for folder in folders:
        counts[folder.name_of(Role.LABEL)] += len(folder.images)
    if len(counts) == 1 and counts.total() >= ENOUGH_FOR_TWO_CLASSES and not findings.classes:
        findings.doubt(
            next(iter(labels), None) or folders[0].path,
            f"all {count_of(counts.total(), 'image')} would have the one class {some(counts)}. If "
            "that is right, give the federation's classes with --classes. If not, name a table's "
            'label column, or say where a path has the class, as in paths = ["**/*_{label}.png"]',
        )


def _doubt_labels(labels: dict[str, str], findings: Findings) -> None:
    examples = {label: name for name, label in labels.items() if label}
    names = [label for label in examples if class_key(label) not in findings.classes]
    if len(labels) >= ENOUGH_FOR_TWO_CLASSES and len(names) > 0.75 * len(labels):
        findings.doubt(
            examples[names[0]],
            f"nearly every image has a label of its own, as in {some(names)}. They may be classes, "
            "or measurements. Keep the label column, or give another",
        )
    words = [label for label in examples if any(map(str.isalpha, label))]
    keys = set(map(class_key, examples))
    for label in names:
        if (bare := class_key(label).rstrip(".,;:")) != class_key(label) and bare in keys:
            findings.doubt(
                examples[label],
                f"the label '{label}' may be a class of its own, or a slip for '{bare}' (correct "
                "it in that case)",
            )
        is_odd = words == [label] and len(examples) > 2  # one word among numbers
        if is_odd or class_key(label) in NO_LABEL or (label == "-1" and "0" in examples):
            findings.doubt(
                examples[label],
                f"the label '{label}' may be a class, or mean that the class is not known (add it "
                "to leave-out-labels)",
            )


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
