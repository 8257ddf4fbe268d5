"""A task of the user's own: their samples, their network, and perhaps their loss and score."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch.nn.functional as F
from numpy.typing import ArrayLike
from torch import Tensor, nn

from fudws_core.errors import FudwsError
from fudws_core.importing import import_object
from fudws_core.protocol import Scores
from fudws_core.settings import Settings
from fudws_core.tasks.base import Loss, Task


@dataclass(frozen=True)
class Samples:
    """All of a site's, with a row for each."""

    inputs: ArrayLike
    # Positions in the class list, unless the task has its own loss.
    targets: ArrayLike
    # One patient's samples stay on one side of the split, and are withdrawn together.
    patients: ArrayLike | None = None
    # Without it, about one patient in five is held out.
    held_out: ArrayLike | None = None


class OwnTask(ABC):
    """Subclass it, and give the subclass as `--task module:Name`. See docs/own-task.md."""

    # Of one row of `Samples.inputs`.
    sample_shape: tuple[int, ...]

    def __init__(self, outputs: int) -> None:
        """`outputs` is the number of names in `--classes`."""
        self.outputs = outputs

    @abstractmethod
    def read(self, source: Path) -> Samples:
        """`source` is the file or folder that the silo's policy names."""

    @abstractmethod
    def network(self) -> nn.Module:
        """Untrained. It maps a batch of inputs to N x outputs."""

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """One for each sample of the batch."""
        return F.cross_entropy(outputs, targets, reduction="none")

    def score(self, outputs: Tensor, targets: Tensor) -> float:
        """Of all a site's held-out samples: from 0 to 1, and higher is better."""
        return (outputs.argmax(1) == targets).double().mean().item()

    @property
    def has_own_loss(self) -> bool:
        return type(self).losses is not OwnTask.losses

    @property
    def classifies(self) -> bool:
        """It then gets all that classification has: the agreed head, and the full evaluation."""
        return not self.has_own_loss and type(self).score is OwnTask.score


def load_own_task(name: str, outputs: int) -> OwnTask:
    if not isinstance(task := import_object(name)(outputs), OwnTask):
        raise FudwsError(f"'{name}' gives no task. Make it a subclass of fudws.OwnTask.")
    if task.has_own_loss and type(task).score is OwnTask.score:
        raise FudwsError(f"'{name}' has its own `losses`, so it needs its own `score` too.")
    return task


@dataclass(frozen=True)
class ScoredByItself(Task):
    """The Task of one that has its own loss or score."""

    own: OwnTask

    def loss(self, targets: Tensor, settings: Settings) -> Loss:
        return lambda outputs, wanted: self._losses(outputs, wanted).mean()

    def scores(self, rows: Tensor, labels: Tensor) -> Scores:
        if not 0 <= (score := float(self.own.score(rows, labels))) <= 1:
            raise FudwsError(f"The task's score must lie from 0 to 1, and was {score}.")
        return Scores(images=len(rows), accuracy=score, balanced_accuracy=score)

    def evaluation(self, rows: Tensor, labels: Tensor, groups: np.ndarray) -> None:
        return None

    def membership_scores(self, rows: Tensor, labels: Tensor) -> Tensor:
        return -self._losses(rows, labels)

    def _losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        if (losses := self.own.losses(outputs, targets)).shape != (len(outputs),):
            raise FudwsError(f"`losses` must give one number a sample, and gave {losses.shape}.")
        return losses
