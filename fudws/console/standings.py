"""Where each request and each silo stands. Verdicts come from the report's own reading."""

from dataclasses import dataclass
from datetime import UTC, date, datetime

from fudws.console.desk import Desk
from fudws.report.facts import Standing
from fudws.report.timeline import label_of
from fudws.runtime.coordinator.listing import Silo, SiloList
from server_app.workspace import Workspace, events
from server_app.workspace.cases import CaseDetails, read_case
from server_app.workspace.requests import unfinished


@dataclass(frozen=True)
class RequestRow:
    request: events.Request
    label: str
    case: CaseDetails
    standing: Standing
    done: datetime | None

    @property
    def days_left(self) -> int | None:
        """Until it is due: from today, or from the day on which it was done."""
        due, until = self.request.due, self.done or datetime.now(UTC)
        return (due - until.date()).days if due else None


@dataclass(frozen=True)
class SiloRow:
    silo: Silo
    shaped_the_model: bool
    # The latest that names it.
    request: RequestRow | None


def request_rows(desk: Desk, workspace: Workspace) -> list[RequestRow]:
    """Oldest first, with those that are still in the inbox."""
    waiting = {request.id: request for request in unfinished(workspace)}
    timeline, rows = desk.timeline(workspace), []
    for request in (timeline.history.requests | waiting).values():
        erasure = timeline.erasure_of(request)
        rows.append(
            RequestRow(
                request=request,
                label=label_of(request),
                case=read_case(workspace, request.id),
                standing=timeline.standing(request),
                done=timeline.time(erasure) if erasure else None,
            )
        )
    return rows


def soonest_due_first(rows: list[RequestRow]) -> list[RequestRow]:
    """The pending ones."""
    pending = (row for row in rows if row.standing == "pending")
    return sorted(pending, key=lambda row: row.request.due or date.min)


def silo_rows(workspace: Workspace, listing: SiloList, requests: list[RequestRow]) -> list[SiloRow]:
    latest = {silo: row for row in requests for silo in row.request.silos}
    shapers = workspace.history.current.silos
    return [SiloRow(silo, silo.name in shapers, latest.get(silo.name)) for silo in listing.silos]
