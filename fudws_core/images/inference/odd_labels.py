"""Doubts about the labels themselves, wherever they came from."""

from collections import Counter

from fudws_core.errors import count_of
from fudws_core.images.classes import class_key
from fudws_core.images.inference.findings import Findings
from fudws_core.images.inference.folder_names import Role
from fudws_core.images.inference.folders import (
    Folder,
)
from fudws_core.images.words import some

# Fewer images than this may well all be of one class.
ENOUGH_FOR_TWO_CLASSES = 10
NO_LABEL = {"unknown", "unlabeled", "unlabelled", "tbd", "todo", "missing", "-"}


def doubt_one_class(labels: dict[str, str], folders: list[Folder], findings: Findings) -> None:
    counts = Counter(labels.values())
    for folder in folders:
        counts[folder.name_of(Role.LABEL)] += len(folder.images)
    if len(counts) == 1 and counts.total() >= ENOUGH_FOR_TWO_CLASSES and not findings.classes:
        findings.doubt(
            next(iter(labels), None) or folders[0].path,
            f"all {count_of(counts.total(), 'image')} would have the one class {some(counts)}. If "
            "that is right, give the federation's classes with --classes. If not, name a table's "
            'label column, or say where a path has the class, as in paths = ["**/*_{label}.png"]',
        )


def doubt_labels(labels: dict[str, str], findings: Findings) -> None:
    examples = {label: name for name, label in labels.items() if label}
    names = [label for label in examples if class_key(label) not in findings.classes]
    if len(labels) >= ENOUGH_FOR_TWO_CLASSES and len(names) > 0.75 * len(labels):
        findings.doubt(
            examples[names[0]],
            f"nearly every image has a label of its own, as in {some(names)}. They may be classes, "
            "or measurements. Keep the label column, or give another",
        )
    words = [label for label in examples if any(map(str.isalpha, label))]
    keys = set(map(class_key, examples))
    for label in names:
        if (bare := class_key(label).rstrip(".,;:")) != class_key(label) and bare in keys:
            findings.doubt(
                examples[label],
                f"the label '{label}' may be a class of its own, or a slip for '{bare}' (correct "
                "it in that case)",
            )
        is_odd = words == [label] and len(examples) > 2  # one word among numbers
        if is_odd or class_key(label) in NO_LABEL or (label == "-1" and "0" in examples):
            findings.doubt(
                examples[label],
                f"the label '{label}' may be a class, or mean that the class is not known (add it "
                "to leave-out-labels)",
            )
