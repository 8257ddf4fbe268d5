"""When each deployed silo last answered, and how. Too frequent and too slight for the ledger."""

from collections.abc import Mapping
from datetime import UTC, datetime

from pydantic import TypeAdapter

from fudws_core.files import write_atomically
from fudws_core.records import Record, read_json
from server_app.workspace import Workspace

NOT_APPROVED = "has not approved this app bundle (`fudws silo approve`)"


class Contact(Record):
    time: datetime
    # Why the answer was of no use, if it was not.
    problem: str | None
    # An answer says nothing of another app bundle, or of the silo's next key.
    bundle: str | None = None
    key: str | None = None


def read_contacts(workspace: Workspace) -> dict[str, Contact]:
    path = workspace.folder / "contacts.json"
    remedy = "Delete it: the next contact writes it again."
    return read_json(path, dict[str, Contact], remedy) if path.exists() else {}


def note_contacts(workspace: Workspace, bundle: str, problems: Mapping[str, str | None]) -> None:
    now, silos = datetime.now(UTC), workspace.history.silos
    contacts = read_contacts(workspace) | {
        silo: Contact(time=now, problem=problem, bundle=bundle, key=silos[silo].public_key)
        for silo, problem in problems.items()
    }
    content = TypeAdapter(dict[str, Contact]).dump_json(contacts)
    write_atomically(workspace.folder / "contacts.json", content)
