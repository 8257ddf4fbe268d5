"""Who was given each export. That can name a person, so it lies beside the ledger, like a case."""

from pathlib import Path

from pydantic import TypeAdapter

from fudws_core.files import write_atomically
from fudws_core.records import Record, read_json
from server_app.workspace import Workspace, events


class Handover(Record):
    file: str
    recipient: str


# By the count of exports before it, which is known before the export is made.
Handovers = dict[int, Handover]


def exports_in(workspace: Workspace) -> list[tuple[int, events.Exported]]:
    entries = workspace.ledger.entries
    return [(e.number, e.event) for e in entries if isinstance(e.event, events.Exported)]


def read_handovers(workspace: Workspace) -> Handovers:
    path = workspace.folder / "recipients.json"
    remedy = "Restore it from a backup, or delete it and lose the names of the recipients."
    return read_json(path, Handovers, remedy) if path.exists() else {}


def note_next_recipient(workspace: Workspace, out: Path, recipient: str) -> None:
    """Before the export, so that no copy exists without it. The caller is `commanding`."""
    workspace.refresh()
    handover = Handover(file=str(out.resolve()), recipient=recipient)
    handovers = read_handovers(workspace) | {len(exports_in(workspace)): handover}
    content = TypeAdapter(Handovers).dump_json(handovers, indent=2)
    write_atomically(workspace.folder / "recipients.json", content)


def read_recipients(workspace: Workspace) -> dict[int, str]:
    """The ledger's number for an export -> its recipient, if one was named."""
    handovers = read_handovers(workspace)
    return {
        number: handover.recipient
        for count, (number, export) in enumerate(exports_in(workspace))
        if (handover := handovers.get(count))
        and handover.file == export.file
        and handover.recipient
    }
