"""What `fudws silo list` shows."""

from datetime import datetime
from typing import Literal

from fudws.runtime.coordinator.certificates import Certificates
from fudws.runtime.coordinator.enrolment import invited
from fudws.runtime.coordinator.fleet import served_fleet
from fudws.runtime.flower.bundle import bundle_hash
from fudws_core.keys import fingerprint
from fudws_core.records import Record
from server_app.workspace import Workspace
from server_app.workspace.contacts import NOT_APPROVED, read_contacts
from server_app.workspace.requests import simulated_withdrawals, unfinished

State = Literal["invited", "enrolled", "leaving", "left", "revoked"]


class Silo(Record):
    name: str
    domain: str
    state: State
    key: str | None = None
    # Unknown unless `fudws serve` is running.
    online: bool | None = None
    last_contact: datetime | None = None
    # Of today's app bundle. Unknown until that has been sent to the silo.
    approved: bool | None = None
    # The app bundle that it last ran. Each release has its own.
    bundle: str | None = None
    problem: str | None = None


class SiloList(Record):
    silos: list[Silo]
    bundle: str | None = None
    certificate_expires: datetime | None = None


def read_listing(workspace: Workspace) -> SiloList:
    leaving = {silo for request in unfinished(workspace) for silo in request.silos}
    leaving.update(simulated_withdrawals(workspace))
    history, contacts = workspace.history, read_contacts(workspace)
    fleet = served_fleet(workspace) if workspace.deployed else None
    connected = fleet.online() if fleet else None
    keyless = [name for name, s in history.silos.items() if workspace.deployed and not s.public_key]
    states: dict[str, State] = {
        **dict.fromkeys(keyless, "revoked"),
        **dict.fromkeys(leaving, "leaving"),
        **dict.fromkeys(history.erased_silos, "left"),
        **dict.fromkeys(history.revoked, "revoked"),
    }
    silos = []
    for name, enrolled in sorted(history.silos.items()):
        contact = contacts.get(name)
        today = (bundle_hash(), enrolled.public_key) if contact and name not in states else None
        answer = contact if contact and (contact.bundle, contact.key) == today else None
        silos.append(
            Silo(
                name=name,
                domain=enrolled.domain,
                state=states.get(name, "enrolled"),
                key=enrolled.public_key and fingerprint(enrolled.public_key),
                online=None if connected is None else enrolled.public_key in connected,
                last_contact=contact.time if contact else None,
                approved=answer.problem != NOT_APPROVED if answer else None,
                bundle=contact.bundle if contact and contact.problem != NOT_APPROVED else None,
                problem=answer.problem if answer else None,
            )
        )
    if not workspace.deployed:
        return SiloList(silos=silos)
    silos += [Silo(name=n, domain=d, state="invited") for n, d in invited(workspace).items()]
    expiry = Certificates(workspace.folder).expiry
    return SiloList(silos=silos, bundle=bundle_hash(), certificate_expires=expiry)
