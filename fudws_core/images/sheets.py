"""CSV, TSV, Excel and JSON tables, as rows of text."""

import codecs
import csv
import io
import json
import re
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path

from fudws_core.images.problems import ImageRefused, Kind
from fudws_core.images.words import some, without_decimal_zero

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
JSON_SUFFIXES = (".json", ".jsonl")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", *JSON_SUFFIXES, *WORKBOOK_SUFFIXES)
DELIMITERS = "\t;,|"
# Some collections also come as vast tables with an image in each row, which are not worth reading.
MOST_NUMBERS = 150
NOT_UTF_8 = "it is not UTF-8 text. In Excel, save it as CSV UTF-8 or as a workbook"


@dataclass
class Sheet:
    file: str
    name: str = ""  # in its workbook
    rows: dict[int, list[str]] = field(default_factory=dict)  # by line, without the blank ones
    # It matters only if the table names the images: others may lie beside them in any state.
    fault: str = ""

    def add(self, line: int, cells: list[str]) -> None:
        if any(cells := [without_decimal_zero(cell.strip()) for cell in cells]):
            self.rows[line] = cells

    def __str__(self) -> str:
        return f"{self.file}, sheet {self.name}" if self.name else self.file


@dataclass(frozen=True)
class Columns:
    """The rows below a header."""

    lines: list[int]
    values: dict[str, list[str]]
    too_long: set[int]  # the lines with more cells than the header

    @classmethod
    def below(cls, sheet: Sheet, header_line: int) -> "Columns":
        """Line 0 stands for no header."""
        header = sheet.rows.get(header_line, [])
        rows = {n: row for n, row in sheet.rows.items() if n > header_line and row != header}
        width = len(header) or max(map(len, rows.values()), default=0)
        values: dict[str, list[str]] = {}
        for at in range(width):
            name = " ".join(header[at].split()) if header else ""
            name = f"{name} (column {at + 1})" if name in values else name or f"column {at + 1}"
            values[name] = [row[at] if at < len(row) else "" for row in rows.values()]
        return cls(list(rows), values, {n for n, row in rows.items() if any(row[width:])})

    @classmethod
    def with_column(cls, sheet: Sheet, name: str) -> "Columns":
        """The header is the first row that has this name."""
        wanted = _key(name)
        for line, row in sheet.rows.items():
            if wanted in map(_key, row):
                return cls.below(sheet, line)
        if re.fullmatch(r"column \d+", wanted):
            return cls.below(sheet, 0)
        first = next(iter(sheet.rows.values()), [])
        raise ImageRefused(Kind.TABLE, f"it has no column '{name}'. It begins {some(first, 12)}")

    def __getitem__(self, name: str) -> list[str]:
        for own, values in self.values.items():
            if _key(own) == _key(name):
                return values
        raise ImageRefused(Kind.TABLE, f"it has no column '{name}', only {some(self.values, 30)}")


def read_sheets(folder: Path, file: str) -> list[Sheet]:
    try:
        if file.lower().endswith(WORKBOOK_SUFFIXES):
            return _read_workbook(folder / file, file)
        text = _decode((folder / file).read_bytes())
        return [(_read_json if file.lower().endswith(JSON_SUFFIXES) else _read_text)(text, file)]
    except OSError as error:
        return [Sheet(file, fault=f"it cannot be read: {error.strerror or error}")]


def _decode(content: bytes) -> str:
    """Excel also saves UTF-16, and Western text in the Windows encoding."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16", errors="replace")
    text = content.decode("utf-8-sig", errors="replace")
    if "\ufffd" not in text or re.search(r"[^\x00-\x7f\ufffd]", text):
        return text
    # Other alphabets show as runs of accents, or as symbols, and must not pass for Western.
    western = content.decode("cp1252", errors="replace")
    runs = set(re.findall(r"[^\x00-\x7f]+", western))
    is_western = all(len(run) <= 2 and run.isalpha() for run in runs)
    return western if is_western and not re.search(r"\b[^\x00-\x7f]{2}", western) else text


def _read_workbook(path: Path, file: str) -> list[Sheet]:
    from python_calamine import CalamineError, CalamineWorkbook  # only a site with one needs it

    try:
        with CalamineWorkbook.from_path(path) as book:
            sheets = [Sheet(file, name) for name in book.sheet_names]
            for sheet in sheets:
                rows = book.get_sheet_by_name(sheet.name).to_python(skip_empty_area=False)
                for line, row in enumerate(rows, 1):
                    sheet.add(line, [str(cell) for cell in row])
    except CalamineError as error:
        return [Sheet(file, fault=f"it is damaged, or has a password ({error})")]
    return sheets


def _read_json(text: str, file: str) -> Sheet:
    """A list of records, or one on each line. Line 1 is made up of their keys."""
    sheet = Sheet(file)
    try:
        is_lines = file.lower().endswith("l")
        records = [*map(json.loads, text.strip().splitlines())] if is_lines else json.loads(text)
        keys = list(dict.fromkeys(key for record in records for key in record.keys()))  # noqa: SIM118
    except (ValueError, TypeError, AttributeError):
        # Its strings are kept, to see whether it speaks of the images.
        if re.search("label|class|categor|patient|subject|train|test", text + file, re.IGNORECASE):
            sheet.fault = "it is not a list of records. Save it as a table, or move it away"
            for line, string in enumerate(re.findall(r'"([^"]*\.[a-zA-Z]{3,4})"', text), 1):
                sheet.add(line, [string])
        return sheet
    sheet.add(1, keys)
    for line, record in enumerate(records, 2):
        sheet.add(line, ["" if record.get(key) is None else str(record[key]) for key in keys])
    return sheet


def _read_text(text: str, file: str) -> Sheet:
    sheet = Sheet(file, fault=f"it holds zero bytes, so {NOT_UTF_8}" if "\0" in text else "")
    text = text.replace("\0", "")
    delimiter = _delimiter(text, file)
    lines = io.StringIO(text, newline=None)
    reader, line = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1
    try:
        for cells in reader:
            if len(cells) > MOST_NUMBERS and "".join(cells).isdecimal():
                sheet.fault = f"line {line} holds pixel values, not facts about image files"
                break
            sheet.add(line, cells)
            if reader.line_num > line and _swallows_rows(cells, delimiter):
                raise csv.Error
            line = reader.line_num + 1
    except csv.Error:
        sheet.fault = f'line {line} opens a quotation that never closes. Remove its " or close it'
    return sheet


def _swallows_rows(cells: list[str], delimiter: str) -> bool:
    """A note may span lines, but those do not have the cells of a whole row."""
    later_lines = [line for cell in cells for line in cell.split("\n")[1:]]
    return any(line.count(delimiter) >= max(1, len(cells) - 1) for line in later_lines)


def _delimiter(text: str, file: str) -> str:
    """The one on the most lines. Lists of files in .txt use spaces."""
    lines = [re.sub(r'"[^"]*"', "", line) for line in text[:50_000].splitlines()[:200]]
    counts = {mark: sum(mark in line for line in lines) for mark in DELIMITERS}
    best = max(counts, key=counts.__getitem__)
    if file.lower().endswith(".txt") and 2 * counts[best] < len(lines):
        ends_in_a_file = any(re.search(r"^\S+ .*\.[a-zA-Z]{3,4}$", line) for line in lines)
        return "\t" if ends_in_a_file else " "
    return best


def _key(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())
