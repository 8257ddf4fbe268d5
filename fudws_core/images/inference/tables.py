"""Which tables name the images, and what each says of them."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice

from fudws_core.images.classes import class_key
from fudws_core.images.description import LabelTable
from fudws_core.images.inference.column_names import (
    FILE_HEADERS,
    LABEL_HEADERS,
    group_rank,
    is_known,
    names_files,
    squeezed,
)
from fudws_core.images.inference.columns import (
    are_small_groups,
    label_choices,
    label_set_choices,
    mark_columns,
    patient_columns,
    possible_groups,
    split_column,
)
from fudws_core.images.inference.findings import Findings
from fudws_core.images.inference.folder_names import Role, could_be_ids, role_of
from fudws_core.images.problems import ImageRefused, Kind
from fudws_core.images.rows import names_cases, read_rows, sample_of
from fudws_core.images.sheets import JSON_SUFFIXES, TABLE_SUFFIXES, Columns, Sheet
from fudws_core.images.site_files import SiteFiles, stem_of
from fudws_core.images.words import SURELY_MASKS, letters_of, side_of, some, vocabulary

MOST_TITLE_ROWS = 20
# These name the images and say nothing true of them.
NOT_LABELS = vocabulary("submission readme license licence checksums sums md sha predictions")


@dataclass
class FoundTable:
    table: LabelTable  # with the first of the choices as its label
    columns: Columns
    label_choices: list[list[str]]
    held_out: list[str] = field(default_factory=list)
    possible_groups: list[str] = field(default_factory=list)

    @property
    def is_manifest(self) -> bool:
        """With the headers that the manual asks for, it is a list of just what to read."""
        label = squeezed("+".join(self.table.label))
        return squeezed(self.table.image) in FILE_HEADERS and label in LABEL_HEADERS


def find_tables(
    files: SiteFiles, images: Collection[str], findings: Findings, given: str = ""
) -> list[FoundTable]:
    """`given` is a table that the user named, and then the only one."""
    found, kept, rest = [], set(images), []
    for sheet in files.sheets(given) if given else _sheets(files):
        if table := _read_table(files, sheet, kept, findings):
            found.append(table)
        else:
            rest.append(sheet)
    # A table of diagnoses may name only the patients that another table gives.
    if rest and found and not findings.doubts and not any(table.label_choices for table in found):
        for table in found:
            with suppress(ImageRefused):  # it is reported when the rows are read in earnest
                list(read_rows(files, table.table, ()))
        found += [table for sheet in rest if (table := _read_table(files, sheet, kept, findings))]
    if given and not found and not findings.doubts:
        fault = files.sheets(given)[0].fault or "no column names the images beside it"
        findings.doubts.append(Kind.TABLE.at(given, fault))
    return [_like_the_longest(table, found) for table in found]


def _like_the_longest(own: FoundTable, found: list[FoundTable]) -> FoundTable:
    """Tables with one header mean the same by it, though a short one may not show that."""
    alike = [table for table in found if [*table.columns.values] == [*own.columns.values]]
    longest = max(alike, key=lambda table: len(table.columns.lines))
    if not any(any(own.columns[name]) for name in longest.table.label):
        return own
    roles = {"label": longest.table.label, "patient": longest.table.patient}
    return replace(longest, table=own.table.model_copy(update=roles), columns=own.columns)


def _sheets(files: SiteFiles) -> Iterator[Sheet]:
    tables = [name for name in files.others if name.lower().endswith(TABLE_SUFFIXES)]
    stems = {stem_of(name) for name in files.images} if tables else set()
    for name in tables:
        stem = name.rpartition("/")[2].rpartition(".")[0]
        # A file named after an image is a note on that one image.
        is_sidecar = stem in stems and name.lower().endswith((".txt", ".json"))
        if not is_sidecar and not letters_of(stem) & NOT_LABELS:
            yield from files.sheets(name)


def _read_table(
    files: SiteFiles, sheet: Sheet, images: set[str], findings: Findings
) -> FoundTable | None:
    columns = Columns.below(sheet, _header_line(files, sheet))
    image = _image_column(files, sheet, columns, images, findings)
    patient_id = _patient_id_column(files, sheet, columns, image)
    image = patient_id or image
    stem = sheet.file.rpartition("/")[2].rpartition(".")[0]
    is_unreadable = not sheet.rows and not sheet.file.lower().endswith((".txt", *JSON_SUFFIXES))
    if sheet.fault and (image or is_unreadable or stem.lower() in ("labels", "manifest")):
        findings.doubts.append(Kind.TABLE.at(sheet.file, sheet.fault))
        return None
    if not image:
        if not sheet.file.lower().endswith((".txt", *JSON_SUFFIXES)):
            lack = "no column that names the images" if columns.lines else "no rows"
            findings.tables_without_labels.append(f"{sheet} has {lack}")
        return None
    rest = {name: cells for name, cells in columns.values.items() if name != image}
    splits, held_out = split_column(rest)
    if len(splits) > 1:
        findings.doubt(sheet, f"the split could be any of the columns {some(splits)}. Set split")
    by_case = bool(patient_id) or names_cases(files, columns[image], sheet.file)
    has_sets = findings.task == "multilabel"
    marks = [name for name in mark_columns(rest) if name not in splits] if has_sets else []
    candidates = columns.values if group_rank(image) is not None else rest
    patients = patient_columns({n: cells for n, cells in candidates.items() if n not in marks})
    rest = {name: cells for name, cells in rest.items() if name not in splits + patients}
    # Codes that are also the names of folders above other images are classes.
    codes = [name for name in possible_groups(rest) if _are_class_folders(rest[name], files, sheet)]
    groups = [name for name in possible_groups(rest) if name not in codes]
    rest = {
        name: cells
        for name, cells in rest.items()
        if name in marks
        or (
            name not in groups and (group_rank(name) is None or not could_be_ids(set(cells) - {""}))
        )
    }
    choices = (label_set_choices if has_sets else label_choices)(rest, findings.classes)
    if has_sets and choices and len(choices[0]) > 1:
        _doubt_columns_of_findings(sheet, choices[0], marks, findings)
    if by_case and choices and not patients:
        patients = [image]
    if not choices:
        findings.tables_without_labels.append(f"{sheet} has no label column that holds classes")
    if not patients and len(groups) == 1 and are_small_groups(columns[groups[0]]):
        patients = groups
    if folds := [name for name in rest if letters_of(name) & {"fold", "kfold"}]:
        findings.notes.append(
            f"All folds of {sheet} are read together. To hold one out, give '{folds[0]}' as split "
            "and that fold as held-out in the description."
        )
    table = LabelTable(
        file=sheet.file,
        sheet=sheet.name if len(files.sheets(sheet.file)) > 1 else "",
        image=image,
        by_patient_id=bool(patient_id),
        label=choices[0] if choices else [],
        patient=patients,
        split=splits[0] if splits else "",
        side="" if splits else side_of(sheet.name) or side_of(stem) or "",
    )
    return FoundTable(table, columns, choices, held_out, groups)


def _doubt_columns_of_findings(
    sheet: Sheet, chosen: list[str], marks: list[str], findings: Findings
) -> None:
    if lacking := findings.classes - {*map(class_key, chosen)}:
        findings.doubt(
            sheet,
            f"it has no column for {some(sorted(lacking))}. Nobody may have looked for that here, "
            "and the model would learn that it is never there. Keep label only if no image has it",
        )
    if not findings.classes and (others := [name for name in marks if name not in chosen]):
        findings.doubt(
            sheet,
            f"the columns {some(others)} may be findings, or other facts. Name all findings with "
            "--classes, or as label",
        )


def _patient_id_column(files: SiteFiles, sheet: Sheet, columns: Columns, image: str) -> str:
    """The column that holds the PatientID of DICOM files, unless `image` surely names files."""
    # The patients 1, 2 and 3 are not the files 1.dcm, 2.dcm and 3.dcm.
    if image and (group_rank(image) is None or not all(map(str.isdecimal, columns[image]))):
        return ""
    for name in [image] if image else columns.values:
        is_id = group_rank(name) is not None or squeezed(name) == "id"
        if is_id and any(map(files.with_patient_id, columns[name])):
            return name
    return ""


def _are_class_folders(cells: list[str], files: SiteFiles, sheet: Sheet) -> bool:
    """As in a flat validation folder, whose table names the training side's folders."""
    return "/" in sheet.file and all(
        (found := files.of_case(cell)) and not found[0].startswith(os.path.dirname(sheet.file))
        for cell in set(cells)
    )


def _header_line(files: SiteFiles, sheet: Sheet) -> int:
    """The widest row above the first that names an image, or 0 if that is a row of values too."""
    above: dict[int, list[str]] = {}
    for line, row in islice(sheet.rows.items(), MOST_TITLE_ROWS + 1):
        if sum(map(is_known, row)) > 1:
            return line
        if any(files.named(cell, sheet.file) for cell in row if cell and not is_known(cell)):
            unlike = [n for n, other in above.items() if _shape(other) != _shape(row)]
            break
        above[line] = row
    else:
        unlike = list(above)
    # Rows of values begin with numbers or file names, and a header rarely has any.
    headers = [n for n in unlike if sum(map(_is_value, above[n])) <= _filled(above[n]) // 3]
    return max(headers, key=lambda line: (_filled(above[line]), -line), default=0)


def _shape(row: list[str]) -> list[str]:
    return [re.sub(r"\d+", "0", cell) for cell in row]


def _filled(row: list[str]) -> int:
    return sum(map(bool, row))


def _is_value(cell: str) -> bool:
    return bool(re.fullmatch(r"[-\d.,]+|.*\d{3}.*", cell)) or stem_of(cell) != cell.split("/")[-1]


def _image_column(
    files: SiteFiles, sheet: Sheet, columns: Columns, images: set[str], findings: Findings
) -> str:
    """The column whose cells name the most images."""
    for name, cells in columns.values.items():
        # The usual case, which needs no search among the files.
        if squeezed(name) == FILE_HEADERS[0] and cells and images.issuperset(cells):
            return name
    scores = {
        name: score
        for name in columns.values
        if (score := _score(files, sheet.file, name, columns[name], images))[1]
    }
    if not scores:
        # With these headers it is meant to name images, and its rows will say what is wrong.
        headers = {squeezed(name): name for name in columns.values}
        is_manifest = headers.keys() & {*LABEL_HEADERS} and columns.lines
        return next((headers[h] for h in FILE_HEADERS if h in headers and is_manifest), "")
    best, *others = sorted(scores, key=scores.__getitem__, reverse=True)
    for other in others:
        pairs = islice(zip(columns[best], columns[other], strict=True), 100)
        named = [[files.named(cell, sheet.file) for cell in pair] for pair in pairs]
        if scores[other][0] == scores[best][0] == 2 and any(a and b and a != b for a, b in named):
            findings.doubt(
                sheet,
                f"both '{best}' and '{other}' name images. Give one of them as image, or give the "
                "table twice, once with each",
            )
    return best


def _score(
    files: SiteFiles, table: str, header: str, cells: list[str], images: set[str]
) -> tuple[int, float, bool]:
    """How sure it is that the cells name images, how many do, and whether the header agrees."""
    sample = sample_of(cells)
    if not sample or squeezed(header) in LABEL_HEADERS or letters_of(header) & SURELY_MASKS:
        return 0, 0, False
    scale, says_so = len(set(cells) - {""}) / len(sample), names_files(header)
    if not names_cases(files, cells, table):
        hits = [cell for cell in sample if not images.isdisjoint(files.named(cell, table))]
        if not all(map(str.isdecimal, hits)):
            return 2, len(hits) * scale, says_so
        # Any count or age is the name of some file 3.png.
        is_key = len(set(cells)) == len(cells) and len(hits) * scale >= 0.5 * len(images)
        return 1, len(hits) * scale * (says_so or is_key), says_so
    hits = [cell for cell in sample if not images.isdisjoint(files.of_case(cell))]
    # A list of classes or sides names folders too, and says nothing of single cases.
    last_names = {cell.replace("\\", "/").rstrip("/").rpartition("/")[2] for cell in hits}
    numbered = could_be_ids(last_names) or all("/" in cell for cell in hits)
    says_so = says_so or all("/" in cell or role_of(cell) is Role.PATIENT for cell in hits)
    return 0, len(hits) * scale * (numbered and says_so and len(hits) > 1), says_so
