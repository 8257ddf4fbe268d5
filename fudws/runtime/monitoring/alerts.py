"""What is worth telling the operator, worked out from the workspace as it stands.

An alert goes to a service outside, so it holds no case details and no text of an error.
"""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Literal

from fudws.runtime.monitoring.last_run import failed_runs
from fudws_core.audit.verdict import MEANINGS
from fudws_core.records import Record
from server_app.workspace import Workspace, events
from server_app.workspace.contacts import read_contacts
from server_app.workspace.history import WEAKEST_FIRST
from server_app.workspace.requests import unfinished

# A webhook that is new, or was down for long, is not told the whole history.
NEWS_LASTS = timedelta(days=7)


class Alert(Record):
    # The same whenever this alert is sent again.
    id: str
    event: Literal["request", "erasure", "failure", "silo-away"]
    time: datetime
    names: list[str] = []
    text: str


def subject(names: list[str]) -> str:
    return ", ".join(names) or "removed images"


def request_alerts(workspace: Workspace) -> Iterator[Alert]:
    waiting = {request.id: request for request in unfinished(workspace)}
    for request in (workspace.history.requests | waiting).values():
        due = f" It is due on {request.due}." if request.due else ""
        text = f"A request to forget {subject(request.names)} was received.{due}"
        yield Alert(
            id=f"request/{request.id}",
            event="request",
            time=request.time,
            names=request.names,
            text=text,
        )


def erasure_alerts(workspace: Workspace) -> Iterator[Alert]:
    history = workspace.history
    for number, erasure in history.erasures.items():
        entry = workspace.ledger.entries[number]
        names = [name for notice in erasure.notices for name in notice.names]
        # A domain is no more forgotten than a silo that left it earlier.
        verdicts = [erasure.verdict, *(history.forgotten[name].verdict for name in names)]
        verdict = min(verdicts, key=WEAKEST_FIRST.index)
        text = f"The erasure of {subject(names)} ended `{verdict}`. {MEANINGS[verdict]}"
        yield Alert(
            id=f"erasure/{entry.hash}", event="erasure", time=entry.time, names=names, text=text
        )


def failure_alerts(workspace: Workspace) -> Iterator[Alert]:
    for run in failed_runs(workspace):
        text = f"The operation `{run.operation}` failed. The console says why."
        yield Alert(id=f"failure/{run.time.isoformat()}", event="failure", time=run.time, text=text)


def recent_alerts(workspace: Workspace) -> list[Alert]:
    alerts = [*request_alerts(workspace), *erasure_alerts(workspace), *failure_alerts(workspace)]
    oldest = datetime.now(UTC) - NEWS_LASTS
    return sorted((alert for alert in alerts if alert.time > oldest), key=lambda alert: alert.time)


def absence_alerts(workspace: Workspace, patience: timedelta) -> Iterator[Alert]:
    """One for each absence. They mean something only while `fudws serve` asks the silos."""
    history, now = workspace.history, datetime.now(UTC)
    heard = {silo: contact.time for silo, contact in read_contacts(workspace).items()}
    for entry in workspace.ledger.entries:
        if isinstance(entry.event, events.Enrolled):
            heard[entry.event.silo] = max(entry.time, heard.get(entry.event.silo, entry.time))
    for silo in history.remaining:
        if history.silos[silo].public_key and now - heard[silo] > patience:
            yield Alert(
                id=f"silo-away/{silo}/{heard[silo].isoformat()}",
                event="silo-away",
                time=now,
                names=[silo],
                text=f"Silo {silo} has not answered since {heard[silo]:%Y-%m-%d %H:%M} UTC.",
            )
