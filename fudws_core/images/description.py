"""A site's description: where its classes, patients and split come from. See docs/layouts.md."""

import os
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, ConfigDict, field_validator

from fudws_core.errors import FudwsError
from fudws_core.images.patterns import compile_pattern
from fudws_core.images.problems import printable
from fudws_core.settings import GreyRule, Options, read_toml, setting

DESCRIPTION_FILE = "images.toml"

# People write label = "dx" as readily as label = ["dx"].
Texts = Annotated[
    list[str],
    BeforeValidator(lambda given: [] if given == "" else given if type(given) is list else [given]),
]


class LabelTable(Options):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    file: str = setting(..., "A CSV, TSV or Excel table.")
    sheet: str = setting("", "The sheet of a workbook. Empty is the first.")
    image: str = setting(
        ..., 'The column that names an image, a folder or a patient. With no header: "column 1".'
    )
    by_patient_id: bool = setting(False, "Whether that column holds the files' DICOM PatientID.")
    label: Texts = setting([], "The column of the class, or one column of 0 and 1 for each class.")
    patient: Texts = setting([], "The column of the patient. Of several, the first filled counts.")
    split: str = setting("", "The column that says train or test.")
    side: Literal["", "train", "test"] = setting("", '"train" or "test", if all its rows are.')

    def __str__(self) -> str:
        return f"{self.file}, sheet {self.sheet}" if self.sheet else self.file


class Description(Options):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    folder: str = setting(".", "Where the images are, from this file. Other paths start there.")
    archive: str = setting("", "An .npz file that holds the images, if they are not files.")
    paths: Texts = setting(
        [],
        'What an image\'s path says, as in "{split}/{label}/{patient}/*". * stands for any part of '
        "a name, and ** for any folders. The first pattern that fits counts. Tables override it.",
    )
    held_out: Texts = setting(
        [], "The split values to hold out, such as one fold. Empty: test, val and the like."
    )
    leave_out: Texts = setting([], 'Files that are not to be read, as in "**/*_mask.png".')
    leave_out_labels: Texts = setting(
        [], 'Labels whose images are not read, as in ["-1", "*|*"]. "" is a blank cell.'
    )
    unlisted: Literal["problem", "leave-out"] = setting(
        "problem", 'An image that no row or path gives a class is a "problem", or to "leave-out".'
    )
    missing: Literal["problem", "leave-out"] = setting(
        "problem", 'A row whose image is not here is a "problem", or is one to "leave-out".'
    )
    grey: GreyRule = setting(
        "auto",
        'The values shown as black and white in images of over 8 bits, as in "0..4095". '
        '"auto" follows the federation.',
    )
    masks: Texts = setting(
        [], 'Segmentation: the files that are masks, as in "**/*_mask.png". Each fits one image.'
    )
    mask_values: dict[str, str] = setting(
        {},
        'Segmentation: the class of each value or colour, as in { "255" = "lesion" }. Empty takes '
        "a value for a position in the class list, or white for the only class but the background.",
    )
    tables: list[LabelTable] = setting([], "")

    @field_validator("paths", "leave_out", "masks")
    @classmethod
    def must_be_patterns(cls, patterns: list[str]) -> list[str]:
        for pattern in patterns:
            compile_pattern(pattern)
        return patterns


def read_description(path: Path) -> Description:
    values = read_toml(path)
    if isinstance(tables := values.get("tables"), list):
        # One by one, so that a misspelt key is compared with a table's keys.
        values["tables"] = [
            LabelTable.parse(table, f"[[tables]] of {path}") if isinstance(table, dict) else table
            for table in tables
        ]
    return Description.parse(values, path)


def grey_rule_of(folder: Path) -> str | None:
    """The rule of the site that this folder lies in, if its description has one."""
    folder = folder.absolute()
    for place in (folder, *folder.parents):
        if os.path.isfile(path := place / DESCRIPTION_FILE):
            rule = read_description(path).grey
            return None if rule == "auto" else rule
    return None


def write_description(description: Description, doubts: Sequence[str], path: Path) -> None:
    if path.suffix != ".toml" or path.exists():
        raise FudwsError(
            f"{path} exists already, or does not end in .toml. Edit it, or give another name."
        )
    comments = ["How fudws reads these images. After a change, run `fudws check` again."]
    comments += [f"TO DECIDE: {printable(doubt)}" for doubt in doubts]
    blocks = ["".join(f"# {line}\n" for line in textwrap.wrap(text, 96)) for text in comments]
    blocks.append(description.model_copy(update={"tables": None}).to_toml())
    blocks += ["[[tables]]\n" + table.to_toml() for table in description.tables]
    path.write_text("\n".join(blocks), encoding="utf-8", errors="replace")
