"""The words in the names of folders, files and columns, and those that name a side of the split."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal

Side = Literal["train", "test"]

TRAIN = {"train", "training", "trainval", "trainset", "trn"}
TEST = {"test", "testing", "testset", "holdout", "heldout"}
VALIDATION = {"val", "valid", "validation", "validate", "eval", "evaluation", "dev"}


def vocabulary(words: str) -> frozenset[str]:
    return frozenset(words.split())


SURELY_MASKS = vocabulary(
    "mask masks segmentation segmentations gt groundtruth truth annotation annotations overlay "
    "overlays superpixels"
)
# These also name classes and images, so they count only where each file has its image.
MASK_WORDS = SURELY_MASKS | vocabulary(
    "seg segs label labels lbl anno annot roi rois contour contours manual outline thumb thumbnail"
)
IMAGE_WORDS = vocabulary("image images img original orig raw")


@lru_cache(maxsize=4096)
def words_of(name: str) -> tuple[str, ...]:
    """'PatientID_2' -> ('patient', 'id', '2')."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return tuple(re.findall(r"[^\W\d_]+|\d+", spaced.casefold()))


def letters_of(name: str) -> frozenset[str]:
    """Its words without the numbers."""
    return frozenset(word for word in words_of(name) if not word.isdecimal())


@lru_cache(maxsize=4096)
def side_of(name: str) -> Side | None:
    """'train_val_list' trains and 'Validation_Input' is held out. 'train_test' is neither."""
    words = {*words_of(name), "".join(words_of(name))}
    if words & TRAIN:
        return None if words & TEST else "train"
    return "test" if words & (TEST | VALIDATION) else None


def without_decimal_zero(text: str) -> str:
    """Spreadsheets, pandas and numpy write the whole number 1 as 1.0 or 1.000000e+00."""
    if not (text[-1:].isdecimal() and text[0] in "-0123456789") or text.isdecimal():
        return text
    # 1.000 may be a thousand.
    if whole := re.fullmatch(r"(-?\d+)[.,](0|00|0{4,})", text):
        return whole[1]
    if re.fullmatch(r"-?\d([.,]\d+)?[eE][-+]0\d", text):
        number = float(text.replace(",", "."))
        return str(int(number)) if number.is_integer() else text
    return text


def some(names: Iterable[object], most: int = 4) -> str:
    """The first few, for a message."""
    quoted = [f"'{name}'" for name in names]
    more = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + more
