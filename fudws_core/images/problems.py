"""What can be wrong with a silo's images, and how much of that may leave the silo."""

import re
from collections import Counter
from collections.abc import Sequence
from enum import Enum

from pydantic import BaseModel, Field

from fudws_core.errors import FudwsError

MOST_LISTED = 50


class Kind(Enum):
    """A summary and a remedy. Summaries reach the coordinator, so they are fixed text."""

    NO_IMAGES = "no images", "Put images in one sub-folder per class, or list them in a table."
    NO_ACCESS = "missing or not accessible", "Correct the path, or let this user read it."
    NOT_HERE = (
        "listed, but missing",
        'Add the image, take the row out, or set missing = "leave-out" in the description.',
    )
    NO_CLASS = (
        "image without a class",
        "Move it into its class's folder, give it a label, "
        'or set unlisted = "leave-out" in the description.',
    )
    BLANK_LABEL = (
        "row without a label",
        'Fill it in, with "none" if several labels are allowed and it has none. Or set '
        'leave-out-labels = [""] in the description.',
    )
    UNCLEAR = (
        "unclear layout",
        "Write the description with `fudws check DIR --describe DIR/images.toml`, and settle "
        "this in that file.",
    )
    DESCRIPTION = "faulty description", "Correct it, or delete it to have the layout worked out."
    SEVERAL_LABELS = (
        "several labels for one image",
        "For several labels, the federation needs --task multilabel. Otherwise give each row one "
        'label, or add these to leave-out-labels in the description, as in ["*|*"].',
    )
    TWO_CLASSES = "one image in two classes", "Take out the copy whose class is wrong."
    NO_MASK = (
        "image without a mask",
        "Add its mask, which is all background if there is nothing to mark. Or take the image out, "
        'or set unlisted = "leave-out" in the description.',
    )
    NO_IMAGE = (
        "mask without an image",
        'Add the image, take the mask out, or set missing = "leave-out" in the description.',
    )
    TWO_MASKS = (
        "one image with two masks",
        "Keep one mask that holds every class. Take the others out, or add them to leave-out in "
        "the description.",
    )
    MASK_SIZE = "mask of another size than its image", "Export the mask at the image's size."
    MASK_VALUE = (
        "unknown value in a mask",
        "Save each class as its position in the class list, from 0. Or name each value's class "
        'in the description, as in mask-values = { "255" = "lesion", "#ff0000" = "vessel" }.',
    )
    OWN_SAMPLES = "samples that the task cannot use", "Correct the data, or the task's `read`."
    REPORT = "this DICOM file holds no image", "Give an image instead."
    UNKNOWN_CLASS = (
        "unknown class",
        "Rename the class, take its images out, or have the operator run `fudws add-class`.",
    )
    TWO_LABELS = "listed with two labels", "Keep the one row that is right."
    UNREADABLE = (
        "unreadable image",
        "Export it again as JPEG, PNG, TIFF, BMP, WebP or DICOM, or take it out.",
    )
    COMPRESSION = (
        "DICOM pixels that cannot be decoded",
        "Export it again without compression, or take it out.",
    )
    VOLUME = "volume or multi-frame file", "Save each slice or frame as a file of its own."
    TOO_LARGE = "image too large", "Scale it down, or cut it into tiles."
    TABLE = "faulty table", "Correct the table, or what the description says of it."
    ARCHIVE = (
        "faulty .npz file",
        "Save it with numpy.savez: images (N x H x W x 3), labels (N whole numbers), "
        "classes (strings) and, if you like, test (N booleans).",
    )
    NO_SIDE = "neither train nor test", "Assign it to train or test, or take it out."
    BOTH_SIDES = (
        "one patient or image in both train and test",
        "Keep a patient's images on one side, or take the split out of the description to have "
        "one drawn by patient.",
    )
    WAS_TRAINING = (
        "test image that was on the training side",
        "Move it back to train, or take it out: the model may have seen it or its patient.",
    )
    NO_SHARE = "too few images for this many silos", "Add images, or lower silos-per-domain."
    SHARED = (
        "image that another silo has or had",
        "Take it out. An image can leave the model only if one silo alone has it.",
    )
    NO_TRAINING = "no training images", "Assign at least one image to train."
    CACHE = "image cache cannot be written", "Free some disk space, or let this user write there."
    SPLIT_RECORD = (
        "unreadable record of the split",
        "Restore it from a backup, or use the version of fudws that wrote it. "
        "Without it, an audit could take training images for held-out ones.",
    )
    WITHDRAWAL_RECORD = (
        "unreadable record of withdrawn patients",
        "Restore it from a backup. Without it, training would use their images again.",
    )

    def __init__(self, summary: str, remedy: str) -> None:
        self.summary = summary
        self.remedy = remedy

    def at(self, file: object, detail: str = "") -> "Problem":
        problem = f"{self.summary}: {detail}" if detail else self.summary
        return Problem(
            file=printable(str(file)), problem=printable(problem), remedy=self.remedy, kind=self
        )


class Problem(BaseModel):
    file: str
    problem: str
    remedy: str
    kind: Kind = Field(exclude=True)

    def __str__(self) -> str:
        return f"{self.file}: {self.problem.rstrip('.')}. {self.remedy}"


class ImageRefused(Exception):
    """Raised by code that reads a file; the caller knows the name to report it under."""

    def __init__(self, kind: Kind, detail: str = "") -> None:
        self.kind = kind
        self.detail = detail

    def at(self, file: object) -> Problem:
        return self.kind.at(file, self.detail)


class ImageProblems(FudwsError):
    """`str()` names files and stays at the silo. Only `public` may go to the coordinator."""

    def __init__(self, problems: Sequence[Problem]) -> None:
        super().__init__(problems)
        self.problems = problems

    def __str__(self) -> str:
        lines = [str(problem) for problem in self.problems[:MOST_LISTED]]
        if (unlisted := len(self.problems) - len(lines)) > 0:
            lines.append(f"... and {unlisted} more. Run `fudws check` on the images.")
        return "\n".join(lines)

    @property
    def public(self) -> str:
        counts = Counter(problem.kind.summary for problem in self.problems)
        kinds = ", ".join(f"{summary} ({count})" for summary, count in sorted(counts.items()))
        return (
            f"The silo's images have problems: {kinds}. "
            "Its operator finds the details in the silo's log, or with `fudws check`."
        )


def printable(name: str) -> str:
    """A file name may hold invalid UTF-8 or control codes, which JSON and terminals choke on."""
    text = name.encode(errors="surrogateescape").decode(errors="replace")
    return re.sub(r"[\x00-\x1f\x7f]", lambda match: repr(match[0])[1:-1], text)
