"""What a model is for. The rest of the code asks a Task, and assumes nothing about targets."""

from fudws_core.protocol import Blueprint
from fudws_core.tasks.base import Task
from fudws_core.tasks.classification import Classification


def task_of(blueprint: Blueprint) -> Task:
    return Classification(blueprint.classes)
