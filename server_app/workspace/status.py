"""What `fudws status` knows. It only reads, and does not import torch."""

from contextlib import suppress

from fudws_core.errors import FudwsError
from fudws_core.protocol import Scores
from fudws_core.records import Record
from fudws_core.settings import TaskName
from server_app.workspace import Workspace
from server_app.workspace.history import Forgotten
from server_app.workspace.plan import quickest_rebuild
from server_app.workspace.requests import simulated_withdrawals, unfinished
from server_app.workspace.solo_models import rounds_lacking
from server_app.workspace.summary import by_domain


class Standby(Record):
    name: str
    rounds_behind: int
    # It cannot take over until `prepare` has trained it again.
    holds_removed_images: bool


class Status(Record):
    model: str
    rounds: int
    contributors: list[str]
    forgotten: list[Forgotten]
    # Asked to be forgotten, and still in the model. "" stands for a retraining.
    pending: list[str]
    # Who may still hold a model from before the last erasure.
    outstanding_deletions: list[str]
    # Silo -> images that it no longer has and that remain in the model.
    vanished_images: dict[str, int]
    # Others, which their silo has said may stay in it.
    archived_images: dict[str, int]
    standbys: list[Standby]
    # Remaining silos that would have to train their solo model before an erasure could end.
    without_solo_model: list[str]
    accuracy: dict[str, Scores]
    classes: list[str]
    task: TaskName
    # What `accuracy` holds: "Accuracy", "AUROC", "Dice", or the "Score" of the user's own task.
    measure: str


def without_solo_model(workspace: Workspace) -> list[str]:
    history = workspace.history
    if quickest_rebuild(history) != "solo":
        return []
    with suppress(FudwsError):  # a slip in fudws.toml must not hide the rest
        return list(rounds_lacking(workspace, workspace.read_settings(), history.remaining))
    return []


def read_status(workspace: Workspace) -> Status:
    waiting, history = unfinished(workspace), workspace.history
    current = history.current
    coordinator = ["coordinator"] if history.deleted_through < history.last_erasure else []
    present = history.silos.keys() - history.erased_silos
    scores = {silo: s for silo, s in history.scores[current.number].items() if silo in present}
    asked = [name for request in waiting for name in request.names or [""]]
    leaving = {silo for request in waiting for silo in request.silos}
    withdrawn = [silo for silo in simulated_withdrawals(workspace) if silo not in leaving]
    absent = sorted(current.silos.intersection(history.absent_trainers) - history.erased_silos)
    return Status(
        model=current.hash,
        rounds=current.rounds,
        contributors=history.domains_of(current.silos & present) + absent,
        forgotten=list(history.forgotten.values()),
        pending=asked + withdrawn,
        outstanding_deletions=coordinator + history.unconfirmed,
        vanished_images=history.removed_from(current),
        archived_images=history.removed_from(current, archived=True),
        standbys=[
            Standby(
                name=name,
                rounds_behind=current.rounds - model.rounds,
                holds_removed_images=bool(history.removed_from(model)),
            )
            for name, model in sorted(history.standbys.items())
        ],
        without_solo_model=without_solo_model(workspace),
        accuracy=by_domain(history, scores),
        classes=workspace.blueprint.classes,
        task=workspace.blueprint.task,
        measure=workspace.blueprint.measure,
    )
