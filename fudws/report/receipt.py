"""The leaver's receipt: where one request stands. Unlike the report, it carries no ledger."""

from fudws.report.account import build_report
from fudws.report.facts import Receipt
from fudws.report.pages import render
from fudws.report.signing import HTML_ENDING, sign, signing_key
from fudws_core.errors import FudwsError
from server_app.workspace import Workspace
from server_app.workspace.cases import read_case


def signed_receipt(workspace: Workspace, name_or_id: str) -> tuple[Receipt, bytes]:
    """For the latest request that has this id, or names this domain or silo."""
    report = build_report(workspace)
    requests = [r for r in report.requests if name_or_id in (r.id, *r.names, *r.silos)]
    if not requests:
        known = ", ".join(f"{request.id} ({request.label})" for request in report.requests)
        raise FudwsError(
            f"No request names '{name_or_id}', or has that id. Requests: {known or 'none'}."
        )
    request = requests[-1]
    case = read_case(workspace, request.id)
    receipt = Receipt(
        written=report.written,
        key_fingerprint=report.key_fingerprint,
        request=request.id,
        label=request.label,
        asked_by=case.asked_by,
        case=case.reference,
        requested=request.requested,
        due=request.due,
        standing=request.standing,
        ledger_entries=len(report.ledger),
        ledger_head=report.ledger[-1]["hash"],
    )
    page = render(
        "fudws.report",
        "receipt.html",
        receipt=receipt,
        request=request,
        report=report,
        erasures={erasure.entry: erasure for erasure in report.erasures},
        data=receipt.model_dump(mode="json"),
    )
    content = page.encode(errors="replace") + b"\n"
    return receipt, sign(content, HTML_ENDING, signing_key(workspace.secret))
