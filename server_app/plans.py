"""What a round is to do."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from fudws_core.methods.base import Combine, Model
from fudws_core.protocol import Job
from fudws_core.settings import Settings
from server_app.events import MAIN
from server_app.history import STANDBY, local_key
from server_app.workspace import Workspace


@dataclass(frozen=True)
class Plan:
    """One job for some silos. Several plans can share a round's messages."""

    track: str
    model: Model
    silos: Sequence[str]
    job: Job
    send: Mapping[str, Model] = field(default_factory=dict)
    combine: Combine | None = None
    needs_every_domain: bool = False

    @property
    def arrays(self) -> dict[str, tuple[str, Model]]:
        """Role -> the name of its array, and the model."""
        suffix = "-half" if self.job.half else ""
        models = {"model": self.model, **self.send}
        return {role: (model.hash + suffix, model) for role, model in models.items()}


def lineage_for(workspace: Workspace, track: str, model: Model) -> int:
    """Training the origin starts a new lineage."""
    return model.lineage or zlib.crc32(f"{workspace.ledger.head}/{track}".encode()) + 1


def ordinary_round(
    workspace: Workspace, settings: Settings, track: str, model: Model, silos: Sequence[str]
) -> Plan:
    """The one recipe behind training, retraining and standbys."""
    job = Job(
        action="train",
        lineage=lineage_for(workspace, track, model),
        number=model.rounds + 1,
        half=settings.half_traffic,
        keep_as=local_key(model) if track == MAIN else None,
    )
    return Plan(track, model, silos, job)


def standby_silos(workspace: Workspace, name: str) -> list[str]:
    history = workspace.history
    return sorted(set(history.remaining) - set(history.silos_named(name)))


def standby_rounds(
    workspace: Workspace, settings: Settings, names: Sequence[str], rounds: int
) -> list[Plan]:
    """The next round of each of these standbys that has had fewer than `rounds`."""
    history, plans = workspace.history, []
    for name in names:
        model, silos = history.standby_start(name), standby_silos(workspace, name)
        if model.rounds < rounds and 0 < len(silos) < len(history.remaining):
            plans.append(ordinary_round(workspace, settings, STANDBY + name, model, silos))
    return plans


def evaluation(track: str, model: Model, silos: Sequence[str], **job: object) -> Plan:
    details = {"action": "evaluate", "lineage": model.lineage, **job}
    return Plan(track, model, silos, Job.model_validate(details))
