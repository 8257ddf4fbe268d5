"""What every task must say."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from torch import Tensor

from fudws_core.evaluation import AnyEvaluation
from fudws_core.protocol import Scores
from fudws_core.settings import Settings

# From a batch's outputs and targets to one number.
Loss = Callable[[Tensor, Tensor], Tensor]


class Task(Protocol):
    def loss(self, targets: Tensor, settings: Settings) -> Loss:
        """The training loss of a silo that has these targets."""

    def loss_without_priors(self, targets: Tensor, settings: Settings) -> Loss:
        """A loss under which the model need not learn how common each target is at this silo."""

    def priors(self, targets: Tensor, settings: Settings) -> Tensor:
        """What that loss adds to the outputs, and what the model then lacks at this silo."""

    def importance(self, targets: Tensor, settings: Settings) -> Tensor:
        """How much each sample counts when the silos agree on a head."""

    def condense(self, outputs: Tensor, targets: Tensor, in_full: bool = False) -> Tensor:
        """A row for each sample of a batch, with all that the next three need of its outputs.

        `evaluation` needs them `in_full`.
        """

    def scores(self, rows: Tensor, labels: Tensor) -> Scores:
        """How good the outputs are."""

    def evaluation(self, rows: Tensor, labels: Tensor, groups: np.ndarray) -> AnyEvaluation | None:
        """The same in full, with each figure's variance over the patients in `groups`."""

    def membership_scores(self, rows: Tensor, labels: Tensor) -> Tensor:
        """One number a sample, which is higher if the model has memorised it."""
