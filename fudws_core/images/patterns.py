"""Path patterns such as `{split}/{label}/{patient}/*`."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

PARTS = {
    "**/": "(?:.*/)?",
    "**": ".*",
    "*": "[^/]*",
    "{label}": "(?P<label>[^/]+?)",
    "{split}": "(?P<split>[^/]+?)",
    # It takes in a number if it can, so that {patient}_* finds case_12 in case_12_left.png.
    "{patient}": r"(?P<patient>[^/\d]*\d[^/]*?|[^/]+?)",
}


@lru_cache(maxsize=1024)
def compile_pattern(pattern: str) -> re.Pattern[str]:
    pieces = re.split(r"(\*\*/|\*\*|\*|\{[a-zA-Z]+\})", pattern.replace("\\", "/"))
    for field in pieces[1::2]:
        if field not in PARTS or (field.startswith("{") and pieces.count(field) > 1):
            raise ValueError(
                f"{field} is unknown or repeated. There are {{label}}, {{patient}} and {{split}}"
            )
    return re.compile("".join(PARTS.get(piece) or re.escape(piece) for piece in pieces), re.DOTALL)


def read_path(patterns: Sequence[str], name: str) -> dict[str, str]:
    """The label, patient and split in a path, by the first pattern that fits."""
    for pattern in patterns:
        if match := compile_pattern(pattern).fullmatch(name):
            return match.groupdict()
    return {}


def matching(patterns: Sequence[str], names: Iterable[str]) -> dict[str, str]:
    """Each name that a pattern fits, or that lies in a folder that it fits, with that pattern."""
    names, found = list(names), dict[str, str]()
    for pattern in reversed(patterns):
        whole = compile_pattern(pattern.removeprefix("./").rstrip("/\\")).pattern
        fits = re.compile(f"{whole}(?:/.*)?", re.DOTALL).fullmatch
        found |= dict.fromkeys(filter(fits, names), pattern)
    return found
