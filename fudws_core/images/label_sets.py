"""Several labels in one cell, as people write them."""

import re

from fudws_core.images.classes import class_key

NO_FINDING = "no finding"
WORDS_FOR_NONE = {NO_FINDING, "no findings", "no_finding", "none"}


def labels_in_cell(cell: str) -> list[str]:
    """From a|b, a;b, a, b or ['a', 'b']."""
    parts = (part.strip(" []'\"") for part in re.split("[|;,]", cell))
    return [part for part in parts if part and class_key(part) not in WORDS_FOR_NONE]


def joined_labels(cell: str) -> str:
    return "|".join(dict.fromkeys(labels_in_cell(cell)))
