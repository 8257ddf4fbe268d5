"""What a model is for. The rest of the code asks a Task, and assumes nothing about targets."""

from fudws_core.protocol import Blueprint
from fudws_core.tasks.base import Task
from fudws_core.tasks.classification import Classification
from fudws_core.tasks.multilabel import Multilabel
from fudws_core.tasks.own import ScoredByItself, load_own_task


def task_of(blueprint: Blueprint) -> Task:
    if not blueprint.classifies:
        return ScoredByItself(load_own_task(blueprint.task, len(blueprint.classes)))
    if blueprint.task == "segmentation":
        from fudws_core.tasks.segmentation import Segmentation  # MONAI is slow to import

        return Segmentation(blueprint.classes)
    return (Multilabel if blueprint.task == "multilabel" else Classification)(blueprint.classes)
