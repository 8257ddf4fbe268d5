"""Several labels in one cell, as people write them."""

import re
from collections.abc import Sequence

from fudws_core.images.classes import class_key
from fudws_core.images.problems import ImageRefused, Kind
from fudws_core.images.rows import TableRow

NO_FINDING = "no finding"
WORDS_FOR_NONE = {NO_FINDING, "no findings", "no_finding", "none"}


def labels_in_cell(cell: str, marks: str = "[|;,]") -> list[str]:
    """From a|b, a;b, a, b or ['a', 'b']."""
    parts = (part.strip(" []'\"") for part in re.split(marks, cell))
    return [part for part in parts if part and class_key(part) not in WORDS_FOR_NONE]


def label_set_of(rows: Sequence[TableRow]) -> str:
    """One image's labels, joined by bars."""
    sets = [
        labels_in_cell(r.label, "[|]" if r.has_column_for_each_class else "[|;,]") for r in rows
    ]
    if any(len(own) > 2 and {*own} <= {"0", "1"} for own in sets):
        raise ImageRefused(Kind.TABLE, "it has a list of 0 and 1. Give each finding a column")
    # A row for each finding adds up. A row for each reader or visit must not.
    is_one_finding = (len(r.images) == 1 and not r.has_column_for_each_class for r in rows)
    adds_up = all(is_one_finding) and all(len(own) == 1 for own in sets)
    if not adds_up and len({frozenset(map(class_key, own)) for own in sets}) > 1:
        raise ImageRefused(Kind.TWO_LABELS, f"its labels differ from those in {rows[0].place}")
    return "|".join(dict.fromkeys(name for own in sets for name in own)) or NO_FINDING
