"""The end of a training: the silos agree on a head, which serves small sites and rare classes."""

from collections.abc import Sequence

from fudws_core.methods.base import ModelVersion
from server_app.rounds.head import agree_on_head
from server_app.strategy import UnlearningStrategy, log
from server_app.workspace import Workspace, events
from server_app.workspace.classes import classes_held_by


def head_is_due(workspace: Workspace, model: ModelVersion, silos: Sequence[str]) -> bool:
    """After an ordinary round, and once a silo or a class has come that the head does not know."""
    made = workspace.ledger.entries[model.number].event
    if not (isinstance(made, events.Round) and silos):
        return False
    is_stale = bool(made.head_exchanges) and not made.silos.keys() >= set(silos)
    return (
        made.method is None
        or is_stale
        or model.number < max(workspace.history.additions, default=0)
    )


def finish_training(strategy: UnlearningStrategy, track: str, silos: Sequence[str]) -> None:
    workspace, history = strategy.workspace, strategy.history
    model = history.tracks[track][-1]
    if not (strategy.settings.fit_head and workspace.head and head_is_due(workspace, model, silos)):
        return
    # A head is fitted from nothing, so it would never give a class that it is not shown.
    away = sorted(set(silos) - strategy.silos.roster.online().keys())
    missed = classes_held_by(workspace, model.silos.intersection(away))
    if not missed <= classes_held_by(workspace, set(silos).difference(away)):
        text = (
            f"The last layer was not fitted, as a class would be lost without {', '.join(away)}. "
            "Run the command again when they are back."
        )
        log.info("%s", text)
        workspace.record(events.Note(track=track, text=text))
        return
    agree_on_head(strategy, track, history.body_of(model), events.HEAD, silos=silos)
