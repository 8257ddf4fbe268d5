"""CSV files in which users' text stays text."""

import csv
import io
from collections.abc import Iterable, Sequence


def as_text(cell: object) -> object:
    """A spreadsheet would run a cell that begins like a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell


def as_csv(rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(map(as_text, row) for row in rows)
    return text.getvalue().encode(errors="replace")
