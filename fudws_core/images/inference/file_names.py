"""Patients in file names, as in patient12_slice3.png, 10_left.jpeg or CNV-1016042-1.jpeg."""

import re
from collections import Counter, defaultdict

from fudws_core.images.inference.findings import Findings
from fudws_core.images.inference.folder_names import PATIENT_WORDS, STUDY_WORDS, Role
from fudws_core.images.inference.folders import Folder
from fudws_core.images.words import letters_of, side_of

# An id with one number, a gap, and the rest of the name.
NAME = re.compile(r"(?P<id>[^/\d]*\d+)(?P<gap>[-_ ])(?P<rest>[^/]+)\.(?!dcm$)\w+", re.IGNORECASE)
WORD_AND_NUMBER = re.compile(
    r"(?<![a-z])(?P<word>(patient|person|subject|case|pat)[-_ ]?)(?P<number>\d+)(?P<gap>[-_ .])",
    re.IGNORECASE,
)
# What follows a patient's id where no word says that it is one.
ONE_OF_SEVERAL = re.compile(
    r"((slice|frame|img|image|view|patch|tile|z)[-_ ]?)?\d{1,4}|(left|right|l|r|od|os)([-_ ]\w+)?",
    re.IGNORECASE,
)


def file_name_patterns(folders: list[Folder], classes: int, findings: Findings) -> list[str]:
    """Patterns for the last part of a path, to be tried in order."""
    if (pattern := _for_all_names(folders, classes)) != "*":
        return [pattern]
    sides: dict[tuple[str, str], dict[str, set[str | None]]] = defaultdict(dict)
    counts = Counter[tuple[str, str]]()
    for folder in folders:
        for image in folder.images:
            if match := WORD_AND_NUMBER.search(image.rpartition("/")[2]):
                counts[form := (match["word"], match["gap"])] += 1
                own = sides[form].setdefault(match["number"], set())
                own.add(side_of(folder.name_of(Role.SIDE)))
    for (word, gap), count in counts.most_common(1):
        if any(len(own) > 1 for own in sides[word, gap].values()):
            findings.notes.append(
                f"The numbers after '{word}' in file names occur on both sides of the split, so "
                "they are not taken for patients. If they are patients, the split leaks."
            )
        elif count > len(sides[word, gap]):
            return [f"*{word}{{patient}}{gap}*", "*"]
    return ["*"]


def _for_all_names(folders: list[Folder], classes: int) -> str:
    """`{patient}_*` if every name begins with an id that several images share, or else `*`."""
    sides: dict[str, set[str | None]] = defaultdict(set)
    gaps, says_so, numbered, images = set(), True, True, 0
    for folder in folders:
        side = side_of(folder.name_of(Role.SIDE))
        for image in folder.images:
            if not (match := NAME.fullmatch(image.rpartition("/")[2])):
                return "*"
            if match["id"] not in sides:
                says_so &= bool(letters_of(match["id"]) & (PATIENT_WORDS | STUDY_WORDS))
            numbered &= bool(ONE_OF_SEVERAL.fullmatch(match["rest"]))
            sides[match["id"]].add(side)
            gaps.add(match["gap"])
            images += 1
    # Without a word for it, a number may as well stand for the class, or start again on each side.
    plausible = (
        numbered
        and classes < len(sides) < images
        and 2 * classes <= len(sides)
        and all(len(own) == 1 for own in sides.values())
    )
    return f"{{patient}}{gaps.pop()}*" if len(gaps) == 1 and (says_so or plausible) else "*"
