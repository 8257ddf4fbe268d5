"""What a round is to do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from fudws_core.methods.base import Combine, ModelVersion
from fudws_core.protocol import Job
from fudws_core.settings import Settings
from server_app.workspace import Workspace
from server_app.workspace.events import MAIN
from server_app.workspace.history import STANDBY, local_key


@dataclass(frozen=True)
class Assignment:
    """One job for some silos. Several can share a round's messages."""

    # The line of models that it adds to: the main one, a standby's or an attempt's.
    track: str
    model: ModelVersion
    silos: Sequence[str]
    job: Job
    # Further models by role, such as "previous".
    send: Mapping[str, ModelVersion] = field(default_factory=dict)
    combine: Combine | None = None
    # The silos keep the model, and only patches travel.
    as_parcel: bool = False
    # With patches, the coordinator adds this share of the step that led from `previous`.
    momentum: float = 0
    previous: ModelVersion | None = None
    needs_every_domain: bool = False
    # The share of its silos that must answer, if not the setting's.
    quorum: float | None = None
    # Silos that shaped whatever else the method has looked at. `combine` may add to them.
    also_shaped_by: set[str] = field(default_factory=set)

    @property
    def models(self) -> dict[str, ModelVersion]:
        return {"model": self.model, **self.send}

    @property
    def returns_patches(self) -> bool:
        return self.as_parcel and self.job.subject != "head"


def lineage_for(workspace: Workspace, track: str, model: ModelVersion) -> int:
    """Training the origin starts a new lineage."""
    return model.lineage or workspace.new_lineage(track)


def ordinary_round(
    workspace: Workspace, settings: Settings, track: str, model: ModelVersion, silos: Sequence[str]
) -> Assignment:
    """The one recipe behind training, retraining and standbys."""
    model = workspace.history.body_of(model)
    joined = workspace.history.rounds_at_joining if track == MAIN else 0
    # At the schedule's last rates a newcomer would teach nothing, so it goes back to half-way.
    set_back = max(0, joined - settings.rounds // 2)
    job = Job(
        action="train",
        options={"set_back": set_back} if set_back else {},
        head=workspace.head,
        weighting=settings.site_weights,
        lineage=lineage_for(workspace, track, model),
        number=model.rounds + 1,
        half=settings.half_traffic,
        keep_as=local_key(model) if track == MAIN else None,
    )
    return Assignment(track, model, silos, job)


def standby_rounds(
    workspace: Workspace, settings: Settings, names: Sequence[str], rounds: int
) -> list[Assignment]:
    """The next round of each of these standbys that has had fewer than `rounds`."""
    history, assignments = workspace.history, []
    for name in names:
        model, silos = history.standby_start(name), history.standby_silos(name)
        if model.rounds < rounds and 0 < len(silos) < len(history.remaining):
            assignments.append(ordinary_round(workspace, settings, STANDBY + name, model, silos))
    return assignments


def evaluation(track: str, model: ModelVersion, silos: Sequence[str], **job: object) -> Assignment:
    details = {"action": "evaluate", "lineage": model.lineage, **job}
    return Assignment(track, model, silos, Job.model_validate(details))
