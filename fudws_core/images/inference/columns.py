"""Which columns of a table give the label, the patient and the split."""

import re
from collections.abc import Collection, Sequence

from fudws_core.images.classes import class_key
from fudws_core.images.inference.column_names import (
    DIAGNOSIS_HEADERS,
    GROUP_WORDS,
    ID_WORDS,
    LABEL_HEADERS,
    LABEL_WORDS,
    SPLIT_HEADERS,
    group_rank,
    is_other_fact,
    names_label,
    squeezed,
)
from fudws_core.images.label_sets import labels_in_cell
from fudws_core.images.rows import NO, YES
from fudws_core.images.words import letters_of, side_of, words_of

Values = dict[str, list[str]]
MOST_CLASSES = 50


def split_column(columns: Values) -> tuple[list[str], list[str]]:
    """The columns that could be the split, and for one like `is_test` the values held out."""
    found = [
        name
        for name, cells in columns.items()
        if squeezed(name) not in LABEL_HEADERS
        and (filled := set(cells) - {""})
        and (squeezed(name) in SPLIT_HEADERS or all(map(_is_side, filled)))
    ]
    if found:
        return [name for name in found if squeezed(name) == "split"] or found, []
    for name, cells in columns.items():
        if _is_side(name) and _is_binary(cells) and len(set(cells)) > 1:
            marks = YES if side_of(name) == "test" else NO
            return [name], sorted({cell for cell in cells if cell.lower() in marks})
    return [], []


def _is_side(text: str) -> bool:
    return side_of(text) is not None and len(letters_of(text) - {"is", "set", "out", "val"}) <= 1


def patient_columns(columns: Values) -> list[str]:
    """The widest group, and narrower ones for the rows in which it is blank."""
    ranks = {name: rank for name in columns if (rank := group_rank(name)) is not None}
    chosen = []
    for name in sorted(ranks, key=ranks.__getitem__):
        filled = set(columns[name]) - {""}
        # Without 'id', 'lesion' or 'group' may as well hold a diagnosis, and 'eye' left or right.
        is_patient = ranks[name] < GROUP_WORDS.index("case")
        is_id = letters_of(name) & ID_WORDS or squeezed(name).endswith("id")
        is_numbered = len(filled) > 2 and all(re.search(r"\d", cell) for cell in filled)
        # One id in every row of a long table is a placeholder.
        is_placeholder = len(filled) == 1 and len(columns[name]) > 10
        if filled and not is_placeholder and (is_patient or is_id or is_numbered):
            chosen.append(name)
            if all(columns[name]):
                break
    return chosen


def possible_groups(columns: Values) -> list[str]:
    """Columns of ids that repeat, under a header that does not say of what."""
    found = []
    for name, cells in columns.items():
        distinct = set(cells) - {""}
        if letters_of(name) & LABEL_WORDS or not 2 < len(distinct) < len(cells):
            continue
        coded = all(re.fullmatch(r"[^\W\d_]+[-_]?\d{2,}\w*|\d{4,}", cell) for cell in distinct)
        signs = coded, bool(ID_WORDS.intersection(words_of(name)[-1:]))
        # A 'hospital number' is a patient's if there are many, and a hospital's if there are few.
        if all(signs) and are_small_groups(cells) if is_other_fact(name) else any(signs):
            found.append(name)
    return found


def are_small_groups(cells: list[str]) -> bool:
    """Patients have few images each. Scanners and protocols have many."""
    return len(set(cells)) >= max(4, len(cells) / 20)


def label_choices(columns: Values, classes: Collection[str]) -> list[list[str]]:
    """The fair readings of the label: each one column, or one column for each class."""
    for header in LABEL_HEADERS:
        if named := [
            name for name in columns if squeezed(re.sub(r" \(column.*", "", name)) == header
        ]:
            return _distinct_readings(named, columns)
    possible = [name for name, cells in columns.items() if _could_be_labels(name, cells)]
    # Several columns of bare numbers after a file's name are the corners of a box.
    numbers = [
        n for n in columns if n.startswith("column ") and all(map(str.isdecimal, columns[n]))
    ]
    if len(numbers) >= 4:
        possible = [name for name in possible if name not in numbers]
    if fitting := [n for n in possible if {class_key(c) for c in columns[n] if c} <= set(classes)]:
        possible = fitting
    elif any(map(names_label, possible)):
        possible = [name for name in possible if letters_of(name) & LABEL_WORDS]
    one_hot = _one_hot(columns)
    if one_hot and not any(names_label(name) for name in possible if name not in one_hot):
        others = [name for name in possible if name not in one_hot]
        return [one_hot, *([name] for name in others if letters_of(name) & LABEL_WORDS)]
    return _distinct_readings(possible, columns)


def label_set_choices(columns: Values, classes: Collection[str]) -> list[list[str]]:
    """Likewise, where an image may have several labels."""
    if len(named := [name for name in columns if class_key(name) in classes]) > 1:
        return [named]
    marks = mark_columns(columns)
    rest = {name: cells for name, cells in columns.items() if name not in marks}
    findings = [name for name in marks if not is_other_fact(name)]
    if len(findings) > 1 and not classes and not any(map(names_label, rest)):
        return [findings]
    # Combinations of labels are many, and their first labels few.
    firsts = {n: ["".join(labels_in_cell(c)[:1]) for c in cells] for n, cells in rest.items()}
    return label_choices(firsts, classes)


def mark_columns(columns: Values) -> list[str]:
    """Those of yes and no. Reading the table will name an odd cell, or a -1 for "uncertain"."""
    certain = {n: ["1" if c == "-1" else c for c in cells] for n, cells in columns.items()}
    return [name for name, cells in certain.items() if any(cells) and _is_mostly_binary(cells)]


def _distinct_readings(names: list[str], columns: Values) -> list[list[str]]:
    """A code and its name are one reading, and the name is the better."""
    readings: list[list[str]] = []
    for name in sorted(names, key=lambda name: all(map(str.isdecimal, columns[name]))):
        if not any(same_classes(columns[name], columns[other]) for (other,) in readings):
            readings.append([name])
    return readings


def same_classes(first: Sequence[str], second: Sequence[str]) -> bool:
    return len(set(zip(first, second, strict=True))) == len(set(first)) == len(set(second))


def _could_be_labels(name: str, cells: list[str]) -> bool:
    distinct = set(cells) - {""}
    if (
        not distinct
        or is_other_fact(name)
        or any(re.fullmatch(r"-?\d*[.,]\d+", c) for c in distinct)
    ):
        return False
    if squeezed(name) in DIAGNOSIS_HEADERS:
        return True
    repeats = len(distinct) <= min(MOST_CLASSES, 0.75 * len(cells))
    is_finding = distinct == {"1"} or bool(letters_of(name) & LABEL_WORDS)
    return repeats and (len(set(cells)) > 1 or is_finding)


def _is_binary(cells: list[str]) -> bool:
    return {cell.lower() for cell in set(cells)} <= YES | NO


def _is_mostly_binary(cells: list[str]) -> bool:
    """Reading the table will then name the odd cells."""
    return sum(cell.lower() in YES or cell.lower() in NO for cell in cells) >= 0.9 * len(cells)


def _one_hot(columns: Values) -> list[str]:
    """Columns of 0 and 1 of which nearly every row sets exactly one."""
    names = [n for n, cells in columns.items() if any(cells) and _is_mostly_binary(cells)]
    # A class may be called X or H, so the other facts go only if that is needed.
    for chosen in (names, [name for name in names if not is_other_fact(name)]):
        rows = zip(*(columns[name] for name in chosen), strict=True)
        ones = [sum(cell.lower() in YES for cell in row) for row in rows]
        is_facts = all(map(is_other_fact, chosen))
        if len(chosen) > 1 and not is_facts and ones.count(1) >= 0.9 * len(ones):
            return chosen
    return []
