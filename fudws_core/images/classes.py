"""Class names: one list for the federation, matched by name."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache

from fudws_core.images.words import without_decimal_zero


@lru_cache(maxsize=4096)
def class_key(name: str) -> str:
    """Equal for names that differ only in case, Unicode form or outer space, and for 1.0 and 1."""
    return without_decimal_zero(unicodedata.normalize("NFKC", name).casefold().strip())


def merge_classes(lists: Iterable[Sequence[str]]) -> list[str]:
    """Every class once, sorted by name with numbers in numeric order (2 before 10)."""
    names = {unicodedata.normalize("NFC", name).strip() for names in lists for name in names}
    # Sorted, so that the spelling that wins does not depend on which silo came first.
    spellings = {class_key(name): name for name in sorted(names)}
    return [spellings[key] for key in sorted(spellings, key=_natural_order)]


def _natural_order(key: str) -> tuple[list[str | int], str]:
    parts = re.split(r"(\d+)", key)
    return [int(part) if part.isdecimal() else part for part in parts], key
