"""The overview: what needs the operator, what is running, and how each site is doing."""

from fastapi import APIRouter, Request, Response

from fudws.console.activity import read_activity
from fudws.console.desk import AtDesk
from fudws.console.responses import page
from fudws.console.standings import request_rows, silo_rows, soonest_due_first
from fudws.runtime.coordinator.listing import read_listing
from fudws.runtime.coordinator.running import served_access
from fudws.runtime.monitoring.last_run import failed_runs
from fudws_core.audit.verdict import pooled_accuracy
from fudws_core.methods.base import ModelVersion
from fudws_core.protocol import Scores
from server_app.workspace import Workspace, events
from server_app.workspace.status import read_status
from server_app.workspace.summary import scores_in

router = APIRouter()


def latest_scores(workspace: Workspace) -> tuple[ModelVersion, dict[str, Scores]]:
    """During training the current model has none yet. Those from before an erasure never count."""
    history = workspace.history
    if scores := history.scores[history.current.number]:
        return history.current, scores
    for entry in reversed(workspace.ledger.entries[history.last_erasure :]):
        step = entry.event
        if isinstance(step, events.Step) and step.track == events.MAIN and scores_in(step.silos):
            return history.models[step.parent], scores_in(step.silos)
    return history.current, {}


@router.get("/")
def overview(request: Request, desk: AtDesk) -> Response:
    with desk.reading() as workspace:
        listing, requests = read_listing(workspace), request_rows(desk, workspace)
        scored, scores = latest_scores(workspace)
        erased = workspace.history.erased_silos
        scores = {silo: own for silo, own in scores.items() if silo not in erased}
        return page(
            request,
            "overview.html",
            state=read_status(workspace),
            removed_images=desk.removed_images(),
            silos=silo_rows(workspace, listing, requests),
            requests=requests,
            pending=soonest_due_first(requests),
            activity=read_activity(desk, workspace),
            failures=failed_runs(workspace),
            is_unserved=workspace.deployed and not served_access(workspace),
            measure=workspace.blueprint.measure,
            scored=scored,
            scores=scores,
            accuracy=pooled_accuracy(scores.values()),
        )
