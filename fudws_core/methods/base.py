"""What a method is, and what its two steps may use. Importing it does not import torch."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, Protocol

from fudws_core.audit.verdict import BySilo, CandidateTest, pooled_accuracy
from fudws_core.protocol import Blueprint, Result
from fudws_core.settings import MethodSettings, Settings, Weighting

if TYPE_CHECKING:
    from fudws_core.site import Site
    from fudws_core.weights import Weights


@dataclass(frozen=True)
class ModelVersion:
    """A global model, by its place in the ledger. Its weights stay on disk."""

    number: int
    hash: str
    # Ordinary rounds since the origin.
    rounds: int = 0
    # Names the run of training from the origin that it descends from.
    lineage: int = 0
    # Every silo that it or an ancestor learned from.
    silos: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Update:
    silo: str
    images: int
    weights: Weights


@dataclass(frozen=True)
class HeadFit:
    model: ModelVersion
    training_accuracy: float
    # Of the remaining silos that hold images out.
    scores: BySilo

    @property
    def accuracy(self) -> float:
        return pooled_accuracy(self.scores.values()) or 0

    @property
    def held_out_images(self) -> int:
        return sum(own.images for own in self.scores.values())


# Makes the next global model from the last one and the silos' updates, which come sorted by silo.
Combine = Callable[["Weights", Iterable[Update]], "Weights"]


class Federation(Protocol):
    """The federation as a method's server step sees it.

    After a crash the step runs again, and finished calls are answered from the ledger. It must
    therefore make the same calls in the same order. Only its last three models keep their weights,
    and the last two from `fit_head`.
    """

    settings: Settings
    blueprint: Blueprint
    origin: ModelVersion
    current: ModelVersion
    previous: ModelVersion | None
    standby: ModelVersion | None
    remaining: list[str]
    leavers: list[str]
    accept_unverified: bool
    # The current model was trained elsewhere, or descends from one that was.
    is_adopted: bool
    # From the plan: whether surgery is to be tested, and whether it may end `unverified`.
    is_tested: bool
    keeps_unverified: bool
    # The remaining silos' scores of the current model, if they are on record.
    scores_before: BySilo
    # Why no test in this attempt can earn `passed`, from the calls so far. Empty if one can.
    flaw_in_test: str

    @property
    def has_head(self) -> bool:
        """Whether the network ends in a plain Linear layer, which `fit_head` needs."""

    def train(self, model: ModelVersion) -> ModelVersion:
        """The ordinary round that follows `model`, on the remaining silos."""

    def round(
        self,
        model: ModelVersion,
        options: Mapping[str, float] | None = None,
        send: Mapping[str, ModelVersion | None] | None = None,
        silos: Sequence[str] | None = None,
        combine: Combine | None = None,
        weighting: Weighting | None = None,
    ) -> ModelVersion:
        """Run the method's silo step on `model`, then average. `send` adds further models.

        `combine` replaces the average, for a method that needs each silo's reply by itself.
        Without a `weighting`, silos count as the setting `site-weights` says.
        """

    def merge_solo_models(self) -> ModelVersion:
        """The mean of the remaining silos' solo models. A silo that has none trains it first."""

    def patch_round(
        self,
        model: ModelVersion,
        options: Mapping[str, float],
        previous: ModelVersion | None = None,
        momentum: float = 0,
        send: Mapping[str, ModelVersion | None] | None = None,
        weighting: Weighting = "root of images",
    ) -> ModelVersion:
        """As `round`, but only 4-bit changes travel, and what `send` adds travels in 16 bits.

        The coordinator adds `momentum` times the step that led from `previous` to `model`.
        """

    def fit_head(self, model: ModelVersion, without_probes: bool = False) -> HeadFit:
        """The model with a calibrated head that the silos have agreed on."""

    def edit(self, model: ModelVersion, change: Callable[[Weights], Weights]) -> ModelVersion:
        """Change the weights at the coordinator."""

    def ask(
        self,
        model: ModelVersion,
        options: Mapping[str, float] | None = None,
        silos: Sequence[str] | None = None,
    ) -> Mapping[str, Result]:
        """Run the method's silo step for the `measures` that it reports. No weights come back."""

    def probe(self, model: ModelVersion, when: Literal["before", "after"] | None) -> BySilo:
        """Each remaining silo's accuracy, and its probe test unless `when` is None."""

    def weights(self, model: ModelVersion) -> Weights: ...

    def note(self, text: str) -> None:
        """Tell the operator, on record."""


@dataclass(frozen=True)
class Outcome:
    model: ModelVersion
    # Every test that was made, in order. The last is of `model`.
    looks: list[CandidateTest] = field(default_factory=list)


class GiveUp(Exception):
    """Raised by a server step whose model must not be kept. An exact route then takes over."""

    def __init__(self, reason: str, looks: Sequence[CandidateTest] = ()) -> None:
        super().__init__(reason)
        self.looks = list(looks)


@dataclass(frozen=True)
class Method:
    server: Callable[[Federation], Outcome]
    # Changes `site.model` in place; its weights are then the reply.
    silo: Callable[[Site], None] | None = None
    settings: type[MethodSettings] | None = None
    needs_leaver: bool = False
    needs_history: bool = False
    # It ends in an exact or a tested model. Others can only be `unverified`.
    gives_evidence: bool = False


def finish(
    federation: Federation, model: ModelVersion, without_probes: bool = False
) -> ModelVersion:
    """End as training does."""
    if federation.settings.fit_head and federation.has_head:
        return federation.fit_head(model, without_probes).model
    return model


def catch_up(federation: Federation, model: ModelVersion) -> ModelVersion:
    """Train `model` until it has had as many rounds as the current one."""
    while model.rounds < federation.current.rounds:
        model = federation.train(model)
    return finish(federation, model)
