"""Whether tables give the classes, where the folders could too."""

from collections import Counter, defaultdict

from fudws_core.images.classes import class_key
from fudws_core.images.inference.column_names import names_label
from fudws_core.images.inference.columns import same_classes
from fudws_core.images.inference.findings import Findings
from fudws_core.images.inference.folder_names import Role
from fudws_core.images.inference.folders import (
    read_folders,
)
from fudws_core.images.inference.tables import FoundTable
from fudws_core.images.rows import TableRow
from fudws_core.images.words import some


def labels_from_tables(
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
            f"it has several possible label columns: {names}. Give the right one as label",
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


def is_complete_manifest(
    found: list[FoundTable], rows: list[dict[str, TableRow]], labels: dict[str, str]
) -> bool:
    """One table on top, with the manual's headers and whole paths, is all there is to read."""
    labelling = [(t, own) for t, own in zip(found, rows, strict=True) if t.table.label]
    if len(labelling) != 1:
        return False
    table, own = labelling[0]
    is_whole = all(row.cell.replace("\\", "/").endswith(name) for name, row in own.items())
    return table.is_manifest and is_whole and "/" not in table.table.file and not table.table.side
