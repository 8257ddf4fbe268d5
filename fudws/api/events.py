"""What a long call tells its caller: the ledger's news, as it comes."""

from collections.abc import Callable
from dataclasses import dataclass

from fudws.runtime.monitoring.alerts import recent_alerts
from fudws.runtime.monitoring.settings import Monitoring
from fudws.runtime.monitoring.webhook import deliver
from fudws_core.errors import FudwsError, explain
from server_app.workspace import Workspace, events
from server_app.workspace.progress import Progress, progress_at


@dataclass(frozen=True)
class Remark:
    """Something that the operator should read."""

    text: str

    def __str__(self) -> str:
        return self.text


Event = Progress | Remark
Listener = Callable[[Event], object]


def ignore(event: Event) -> None:
    """The default listener."""


class LedgerNews:
    def __init__(self, workspace: Workspace, on_event: Listener) -> None:
        self.workspace, self.on_event = workspace, on_event
        self.seen = len(workspace.ledger.entries)

    def deliver(self) -> None:
        self.workspace.refresh()
        for entry in self.workspace.ledger.entries[self.seen :]:
            self.seen += 1
            if progress := progress_at(self.workspace, entry.number):
                self.on_event(progress)
            elif isinstance(entry.event, events.Note | events.GaveUp):
                self.on_event(Remark(entry.event.text))
            elif isinstance(entry.event, events.Request):
                what = ", ".join(entry.event.names) or "removed images"
                self.on_event(Remark(f"Taking up the request to forget {what}."))

    def tell_webhook(self) -> None:
        """A webhook that fails must not keep anyone from being forgotten."""
        try:
            if url := Monitoring.of(self.workspace).webhook:
                deliver(self.workspace, url, recent_alerts(self.workspace))
        except (FudwsError, OSError) as error:
            self.on_event(Remark(f"Alerts are kept for the next try. {explain(error)}"))
