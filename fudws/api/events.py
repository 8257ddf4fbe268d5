"""What a long call tells its caller: the ledger's news, as it comes."""

from collections.abc import Callable
from dataclasses import dataclass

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
