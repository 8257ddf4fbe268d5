"""What each task asks of the class list that the user gives."""

from collections.abc import Sequence

from fudws_core.errors import FudwsError
from fudws_core.images.classes import class_key
from fudws_core.images.label_sets import WORDS_FOR_NONE
from fudws_core.images.mask_files import MOST_CLASSES
from fudws_core.importing import is_own_code


def check_given_classes(task: str, classes: Sequence[str]) -> None:
    if task == "segmentation" and not 2 <= len(classes) <= MOST_CLASSES:
        raise FudwsError(
            f"Segmentation needs 2 to {MOST_CLASSES} classes, in the order of their values in the "
            "masks. Give them as --classes background,NAME,..."
        )
    if is_own_code(task) and not classes:
        raise FudwsError("Name the outputs of your task's network, in order, with --classes.")
    if task == "multilabel" and (none := [n for n in classes if class_key(n) in WORDS_FOR_NONE]):
        raise FudwsError(f"'{none[0]}' is no class, but the lack of every other. Leave it out.")
