"""A tiny federation for each task."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from federations import DOMAINS, operate
from labelled import FINDINGS, write_labelled_site
from own_tasks import write_table
from segmented import write_site

from fudws_core.settings import Settings
from server_app.workspace.create import create_from_data


@dataclass(frozen=True)
class TaskCase:
    classes: list[str]
    measure: str
    # Given a folder and a seed. It writes images/scan0.png and so on, or table.csv.
    write: Callable


def first_finding(own):
    return FINDINGS[own.argmax()] if own.any() else "healthy"


CASES = {
    "classification": TaskCase(
        [*FINDINGS, "healthy"], "Accuracy", partial(write_labelled_site, cells=first_finding)
    ),
    "multilabel": TaskCase(FINDINGS, "AUROC", write_labelled_site),
    "segmentation": TaskCase(
        ["background", "cup", "<disc>"], "Dice", partial(write_site, count=24, classes=3)
    ),
    "own_tasks:Sign": TaskCase(["<low>", "high"], "Accuracy", write_table),
    "own_tasks:Total": TaskCase(["total"], "Score", write_table),
}


def settings_for(task):
    return {"task": task, "image_size": 16, "rounds": 5, "threads": 1, "batch_size": 8}


def write_sites(folder, task):
    for seed, name in enumerate(DOMAINS):
        CASES[task].write(folder / "data" / name, seed)
    return folder


def train_on(folder, task):
    settings = Settings().changed(settings_for(task))
    workspace = create_from_data(folder / "ws", settings, folder / "data", CASES[task].classes)
    return operate(workspace, "train")
