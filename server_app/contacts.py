"""When each deployed silo last answered, and how. Too frequent and too slight for the ledger."""

from collections.abc import Mapping
from datetime import UTC, datetime

from pydantic import TypeAdapter

from fudws_core.files import write_atomically
from fudws_core.protocol import Record
from server_app.workspace import Workspace

NOT_APPROVED = "has not approved this app bundle (`fudws silo approve`)"


class Contact(Record):
    time: datetime
    # Why the answer was of no use, if it was not.
    problem: str | None


CONTACTS = TypeAdapter(dict[str, Contact])


def read_contacts(workspace: Workspace) -> dict[str, Contact]:
    path = workspace.folder / "contacts.json"
    return CONTACTS.validate_json(path.read_bytes()) if path.exists() else {}


def note_contacts(workspace: Workspace, problems: Mapping[str, str | None]) -> None:
    now = datetime.now(UTC)
    latest = {silo: Contact(time=now, problem=problem) for silo, problem in problems.items()}
    content = CONTACTS.dump_json(read_contacts(workspace) | latest)
    write_atomically(workspace.folder / "contacts.json", content)
