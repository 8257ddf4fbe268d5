"""The lineage: every model, who shaped it, whether it is deleted, and who was given it."""

from collections import defaultdict

from fastapi import APIRouter, Request, Response

from fudws.console.desk import AtDesk
from fudws.console.responses import page
from fudws.console.stages import read_branches
from fudws.console.standings import request_rows
from fudws.report.recall import exports_to_recall
from fudws_core.errors import FudwsError, suggest
from server_app.workspace.recipients import read_recipients

router = APIRouter()


@router.get("/lineage")
def lineage(request: Request, desk: AtDesk, silo: str = "") -> Response:
    with desk.reading() as workspace:
        requests = request_rows(desk, workspace)
        timeline, recipients = desk.timeline(workspace), read_recipients(workspace)
        history = timeline.history
        names = sorted(history.shapers_of(history.models).union(history.silos))
        if silo and silo not in names:
            raise FudwsError(f"There is no silo '{silo}'. {suggest(silo, names)}")
        # An export's number -> the requests of which its recipient must be told.
        to_tell = defaultdict(list)
        for row in requests:
            for export in exports_to_recall(timeline, row.request, recipients):
                to_tell[export.entry].append(row)
        return page(
            request,
            "lineage.html",
            branches=read_branches(timeline),
            history=history,
            names=names,
            chosen=silo,
            leavers={name for row in requests for name in row.request.silos},
            recipients=recipients,
            to_tell=to_tell,
            time_of=timeline.time,
        )
