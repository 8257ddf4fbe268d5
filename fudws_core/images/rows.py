"""What the rows of a described table say about the images."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from fudws_core.images.description import LabelTable
from fudws_core.images.problems import ImageRefused, Kind
from fudws_core.images.sheets import NOT_UTF_8, Columns, Sheet
from fudws_core.images.site_files import SiteFiles
from fudws_core.images.words import some

YES, NO = {"1", "true", "yes", "y", "x"}, {"0", "false", "no", "n", ""}
# What spreadsheets, R and pandas write into a cell that has no value.
NO_VALUE = {"na", "n/a", "nan", "inf", "null", "?"}
SPREADSHEET_ERRORS = {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}


class TableRow(NamedTuple):
    place: str  # for a message
    cell: str
    images: list[str]
    label: str
    patient: str
    split: str
    has_label_column: bool
    fault: ImageRefused | None
    has_column_for_each_class: bool = False


def read_rows(files: SiteFiles, table: LabelTable, left_out: Collection[str]) -> Iterator[TableRow]:
    """Without the rows of images that are left out."""
    sheet = _sheet(files, table)
    columns = Columns.with_column(sheet, table.image)
    blank = [""] * len(columns.lines)
    patients = [
        next(filter(_has_value, cells), "")
        for cells in zip(blank, *(columns[name] for name in table.patient), strict=True)
    ]
    splits = columns[table.split] if table.split else [table.side] * len(blank)
    cells, labels = columns[table.image], labels_in(columns, table.label)
    by_case = table.by_patient_id or names_cases(files, cells, table.file)
    of_case = files.with_patient_id if table.by_patient_id else files.of_case
    hint = table.file.rpartition("/")[2].rpartition(".")[0]
    for line, cell, label, patient, split in zip(
        columns.lines, cells, labels, patients, splits, strict=True
    ):
        if not (cell or label or patient):
            continue
        named = of_case(cell) if by_case else files.named(cell, table.file, (label, split, hint))
        images = [name for name in named if name not in left_out]
        if named and not images:
            continue
        fault = None
        if "\ufffd" in cell + label + patient + split:
            raise ImageRefused(Kind.TABLE, f"{NOT_UTF_8} (line {line})")
        if line in columns.too_long:
            fault = ImageRefused(Kind.TABLE, "the row has more cells than the header")
        elif not cell:
            fault = ImageRefused(Kind.TABLE, "the row names no file")
        elif len(images) > 1 and not by_case:
            fault = ImageRefused(Kind.TABLE, f"the row could mean {some(images)}")
        if patient and not by_case:
            files.of_patient.setdefault(patient.casefold(), {}).update(dict.fromkeys(images))
        place = f"{cell} ({sheet}, line {line})".strip()
        yield TableRow(
            place,
            cell,
            images,
            label,
            patient,
            split,
            bool(table.label),
            fault,
            len(table.label) > 1,
        )


def names_cases(files: SiteFiles, cells: list[str], table: str) -> bool:
    """Whether the cells name folders of images, or beginnings of names, and not single files."""
    sample = sample_of(cells)
    single = sum(bool(files.named(cell, table)) for cell in sample)
    return single < len(sample) and sum(bool(files.of_case(cell)) for cell in sample) > single


def sample_of(cells: list[str]) -> list[str]:
    distinct = [cell for cell in dict.fromkeys(cells) if cell]
    return distinct[:: 1 + len(distinct) // 2000]


def labels_in(columns: Columns, names: list[str]) -> list[str]:
    """Of one column for each class, the names of those that are set, joined by bars."""
    if not names:
        return [""] * len(columns.lines)
    if len(names) == 1:
        return [cell if _has_value(cell) else "" for cell in columns[names[0]]]
    for name in names:
        if odd := {cell.lower() for cell in columns[name]} - YES - NO:
            raise ImageRefused(Kind.TABLE, f"'{name}' should hold 0 or 1, not {some(sorted(odd))}")
    return [
        "|".join(name for name, cell in zip(names, cells, strict=True) if cell.lower() in YES)
        for cells in zip(*(columns[name] for name in names), strict=True)
    ]


def _has_value(cell: str) -> bool:
    return bool(cell) and cell.lower() not in NO_VALUE and cell.lower() not in SPREADSHEET_ERRORS


def _sheet(files: SiteFiles, table: LabelTable) -> Sheet:
    sheets = files.sheets(table.file.replace("\\", "/"))
    for sheet in sheets:
        if sheet.fault:
            raise ImageRefused(Kind.TABLE, sheet.fault)
        if table.sheet.casefold() in ("", sheet.name.casefold()):
            return sheet
    names = some(sheet.name for sheet in sheets)
    raise ImageRefused(Kind.TABLE, f"it has no sheet '{table.sheet}', only {names}")
