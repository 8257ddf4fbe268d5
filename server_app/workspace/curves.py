"""The course of training, read from the ledger."""

from datetime import datetime

from fudws_core.records import Record
from server_app.workspace import Workspace, events
from server_app.workspace.summary import scores_by_model


class CurvePoint(Record):
    """One silo in one round. The scores are of the global model that the round made."""

    round: int
    time: datetime
    silo: str
    training_loss: float | None
    accuracy: float | None
    balanced_accuracy: float | None


def read_curves(workspace: Workspace) -> list[CurvePoint]:
    entries, points = workspace.ledger.entries, []
    scores = scores_by_model(entries)
    steps = [(e, e.event) for e in entries if isinstance(e.event, events.Round)]
    if not workspace.history.has_frozen_backbone:
        # The head that ends a training counts as part of its last round.
        for entry, step in steps:
            if step.method == events.HEAD:
                scores[step.parent] = scores[entry.number]
        steps = [(entry, step) for entry, step in steps if step.method != events.HEAD]
    for entry, step in steps:
        if step.track != events.MAIN:
            continue
        for silo, part in step.silos.items():
            own, loss = scores[entry.number].get(silo), part.measures.get("loss")
            point = CurvePoint(
                round=workspace.history.models[entry.number].rounds,
                time=entry.time,
                silo=silo,
                training_loss=loss if isinstance(loss, float) else None,
                accuracy=own.accuracy if own else None,
                balanced_accuracy=own.balanced_accuracy if own else None,
            )
            points.append(point)
    return points
