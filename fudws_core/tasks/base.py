"""What every task must say, and what it may leave as it is here."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from fudws_core.evaluation import AnyEvaluation
from fudws_core.protocol import Scores
from fudws_core.settings import Settings

# From a batch's outputs and targets to one number.
Loss = Callable[[Tensor, Tensor], Tensor]


class Task(ABC):
    @abstractmethod
    def loss(self, targets: Tensor, settings: Settings) -> Loss:
        """The training loss of a silo that has these targets."""

    def loss_without_priors(self, targets: Tensor, settings: Settings) -> Loss:
        """A loss under which the model need not learn how common each target is at this silo."""
        return self.loss(targets, settings)

    def priors(self, targets: Tensor, settings: Settings) -> Tensor:
        """What that loss adds to the outputs, and what the model then lacks at this silo."""
        return torch.zeros(())

    def importance(self, targets: Tensor, settings: Settings) -> Tensor:
        """How much each sample counts when the silos agree on a head."""
        return torch.ones(len(targets))

    def condense(self, outputs: Tensor, targets: Tensor, in_full: bool = False) -> Tensor:
        """A row for each sample of a batch, with all that the next three need of its outputs.

        It is finite if they are, and only then. `evaluation` needs the rows `in_full`.
        """
        return outputs

    @abstractmethod
    def scores(self, rows: Tensor, labels: Tensor) -> Scores:
        """How good the outputs are."""

    @abstractmethod
    def evaluation(self, rows: Tensor, labels: Tensor, groups: np.ndarray) -> AnyEvaluation | None:
        """The same in full, with each figure's variance over the patients in `groups`."""

    @abstractmethod
    def membership_scores(self, rows: Tensor, labels: Tensor) -> Tensor:
        """One number a sample, which is higher if the model has memorised it."""
