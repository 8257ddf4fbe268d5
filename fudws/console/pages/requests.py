"""The list of requests, each one's own page, and the signed documents."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, HTTPException, Request, Response

from fudws.api.workspaces import up_to_date
from fudws.console.activity import read_activity
from fudws.console.desk import AtDesk
from fudws.console.responses import download, go_to, page
from fudws.console.standings import RequestRow, request_rows, soonest_due_first
from fudws.report.account import build_report, origin_of, outside_copies, request_facts
from fudws.report.documents import as_html, as_json
from fudws.report.erasures import erasure_facts
from fudws.report.receipt import signed_receipt
from fudws.report.signing import fingerprint_of, signing_key
from fudws.runtime.monitoring.last_run import failed_runs
from server_app.workspace.cases import new_case, write_case
from server_app.workspace.recipients import read_recipients

router = APIRouter()
Text = Annotated[str, Form()]


def find(rows: list[RequestRow], request_id: str) -> RequestRow:
    for row in rows:
        if row.request.id == request_id:
            return row
    raise HTTPException(404, "There is no such request.")


@router.get("/requests")
def list_requests(request: Request, desk: AtDesk) -> Response:
    with desk.reading() as workspace:
        rows = request_rows(desk, workspace)
        return page(
            request,
            "requests.html",
            rows=soonest_due_first(rows) + [row for row in reversed(rows) if row.done],
            fingerprint=fingerprint_of(signing_key(workspace.secret).public_key()),
        )


@router.get("/requests/{request_id}")
def show_request(request: Request, desk: AtDesk, request_id: str) -> Response:
    with desk.reading() as workspace:
        # First: work that ends meanwhile must not look like a request that nobody is working on.
        activity = read_activity(desk, workspace)
        row = find(request_rows(desk, workspace), request_id)
        timeline = desk.timeline(workspace)
        facts = request_facts(timeline, row.request, read_recipients(workspace))
        erasures = filter(None, (facts.erasure, facts.made_exact_by))
        return page(
            request,
            "request.html",
            row=row,
            facts=facts,
            erasures={number: erasure_facts(timeline, number) for number in erasures},
            # As much of a report as its summary of one request reads.
            report={
                "deployed": workspace.deployed,
                "origin": origin_of(timeline.history),
                "adopted_from": timeline.history.trainers,
                "vanished_images": desk.removed_images(),
                "outside_copies": list(outside_copies(timeline, [row.request])),
            },
            activity=activity,
            failures=failed_runs(workspace),
        )


@router.post("/requests/{request_id}/case")
def change_case(
    request: Request, desk: AtDesk, request_id: str, asked_by: Text = "", case: Text = ""
) -> Response:
    with desk.reading() as workspace:
        known = find(request_rows(desk, workspace), request_id).request
        write_case(workspace, known.id, new_case(asked_by, case))
    return go_to(request, f"/requests/{known.id}")


@router.get("/requests/{request_id}/receipt")
def receipt(desk: AtDesk, request_id: str) -> Response:
    facts, content = signed_receipt(up_to_date(desk.folder), request_id)
    return download(content, f"receipt-{facts.request}.html")


@router.get("/report.{kind}")
def report(desk: AtDesk, kind: Literal["html", "json"]) -> Response:
    """What is signed comes from a fresh reading of the whole ledger."""
    workspace, write = up_to_date(desk.folder), as_html if kind == "html" else as_json
    return download(write(build_report(workspace), signing_key(workspace.secret)), f"report.{kind}")
