"""Patients in file names."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import pairwise, takewhile

from fudws_core.images.inference.findings import Findings
from fudws_core.images.inference.folder_names import PATIENT_WORDS, STUDY_WORDS, Role
from fudws_core.images.inference.folders import Folder
from fudws_core.images.words import Side, letters_of, side_of

Names = list[tuple[str, Side | None]]  # each file's name and side

FEW_IDS_A_CLASS, MANY_IMAGES = 4, 25
TOO_FEW_IDS = (
    "File names share a few codes, each on many images. They look like codes of classes or "
    "sources, so they are not taken for patients. If they are, say so in a description."
)

GAP = re.compile("[-_ ]")
# x101 is a tile's place.
LONG_ID = re.compile(r"(?![xy]\d)\D*\d{3,}.*", re.IGNORECASE)
CODE = re.compile(r"(?![xy]\d)[a-z]+\d+[a-z]+\d[a-z\d]*", re.IGNORECASE)
FRAME = re.compile(r"(frame|slice)\d", re.IGNORECASE)
ID_BEFORE_SIDE = re.compile(r"(?P<id>\D*\d+)(?P<side>L|R|OD|OS)\.\w+")
# An id with one number, a gap, and the rest of the name.
ID_AT_START = re.compile(
    r"(?P<id>[^/\d]*\d+)(?P<gap>[-_ ])(?P<rest>[^/]+)\.(?!dcm$)\w+", re.IGNORECASE
)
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
    names = [
        (image.rpartition("/")[2], side_of(folder.name_of(Role.SIDE)))
        for folder in folders
        for image in folder.images
    ]
    found = _id_at_start(names, classes, findings) or _id_in_a_field(names, classes, findings)
    found = found or _id_before_side(names, classes, findings) or _id_after_a_word(names, findings)
    return found or _code_at_start(names, classes, findings) or ["*"]


def _could_be_patients(ids: Iterable[str], names: Names, classes: int, findings: Findings) -> bool:
    """Without a word for it, a number may as well be the class, or start again on each side."""
    placed = set(zip(ids, (side for _, side in names), strict=True))
    count = len({own for own, _ in placed})
    # A code such as C100P61 is hardly a class's number, so fewer of them will do.
    fewest = classes + 1 if all(CODE.fullmatch(own) for own, _ in placed) else 2 * classes
    if not (max(fewest, 3) <= count < len(names) and count == len(placed)):
        return False
    # Taken for patients, codes of the classes' sources would put whole classes on one side.
    are_source_codes = count < FEW_IDS_A_CLASS * classes and len(names) >= MANY_IMAGES * count
    if are_source_codes and TOO_FEW_IDS not in findings.notes:
        findings.notes.append(TOO_FEW_IDS)
    return not are_source_codes


def _all_matches(form: re.Pattern[str], names: Names) -> list[re.Match[str]]:
    """None at all, unless every name has this form."""
    matches = list(takewhile(bool, (form.fullmatch(name) for name, _ in names)))
    return [match for match in matches if match] if len(matches) == len(names) else []


def _id_at_start(names: Names, classes: int, findings: Findings) -> list[str]:
    """patient12_slice3.png, 10_left.jpeg or CNV-1016042-1.jpeg."""
    matches = _all_matches(ID_AT_START, names)
    if len({match["gap"] for match in matches}) != 1:
        return []
    ids = [match["id"] for match in matches]
    says_so = all(letters_of(own) & (PATIENT_WORDS | STUDY_WORDS) for own in ids)
    is_counted = all(ONE_OF_SEVERAL.fullmatch(match["rest"]) for match in matches)
    if says_so or (is_counted and _could_be_patients(ids, names, classes, findings)):
        return [f"{{patient}}{matches[0]['gap']}*"]
    return []


def _id_in_a_field(names: Names, classes: int, findings: Findings) -> list[str]:
    """OAS1_0042_MR1_100.jpg or clip7_frame3.jpg, where every name has the same gaps."""
    gaps = GAP.findall(names[0][0]) if names else []
    if not gaps or any(GAP.findall(name) != gaps or name.endswith(".dcm") for name, _ in names):
        return []
    fields = list(zip(*(GAP.split(name) for name, _ in names), strict=True))
    for at, (own, following) in enumerate(pairwise(fields)):
        is_id = all(map(LONG_ID.fullmatch, set(own))) or all(map(FRAME.match, following))
        if is_id and _could_be_patients(own, names, classes, findings):
            parts = ["{patient}" if place == at else "*" for place in range(len(fields))]
            return ["".join(map(str.__add__, parts, [*gaps, ""]))]
    return []


def _code_at_start(names: Names, classes: int, findings: Findings) -> list[str]:
    """C100P61ThinF_IMG_cell_3.png, where the rest of the name varies and a few do not fit."""
    plain = [(name, side) for name, side in names if not name.endswith(".dcm")]
    for gap in "_- ":
        coded = [(name, side) for name, side in plain if _is_id(name.partition(gap)[0], name)]
        ids = [name.partition(gap)[0] for name, _ in coded]
        repeat = len(set(ids)) <= 0.75 * len(ids)
        if (
            len(coded) >= 0.8 * len(names)
            and repeat
            and _could_be_patients(ids, coded, classes, findings)
        ):
            return [f"{{patient}}{gap}*", "*"]
    return []


def _is_id(start: str, name: str) -> bool:
    return start != name and bool(CODE.fullmatch(start) or LONG_ID.fullmatch(start))


def _id_before_side(names: Names, classes: int, findings: Findings) -> list[str]:
    """9001104L.png and 9001104R.png."""
    matches = _all_matches(ID_BEFORE_SIDE, names)
    if matches and _could_be_patients((match["id"] for match in matches), names, classes, findings):
        return [f"{{patient}}{side}.*" for side in sorted({match["side"] for match in matches})]
    return []


def _id_after_a_word(names: Names, findings: Findings) -> list[str]:
    """person12_virus_3.jpeg, among names of other forms."""
    sides: dict[tuple[str, str], dict[str, set[str | None]]] = defaultdict(dict)
    counts = Counter[tuple[str, str]]()
    for name, side in names:
        if match := WORD_AND_NUMBER.search(name):
            counts[form := (match["word"], match["gap"])] += 1
            sides[form].setdefault(match["number"], set()).add(side)
    for (word, gap), count in counts.most_common(1):
        if any(len(own) > 1 for own in sides[word, gap].values()):
            findings.notes.append(
                f"The numbers after '{word}' in file names occur on both sides of the split, so "
                "they are not taken for patients. If they are patients, the split leaks."
            )
        elif count > len(sides[word, gap]):
            return [f"*{word}{{patient}}{gap}*", "*"]
    return []
