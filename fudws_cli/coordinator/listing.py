"""What `fudws silo list` shows."""

from datetime import datetime
from typing import Literal

from fudws_cli.bundle import bundle_hash
from fudws_cli.coordinator.certificates import Certificates
from fudws_cli.coordinator.enrolment import invited
from fudws_cli.coordinator.fleet import served_fleet
from fudws_cli.keys import fingerprint
from fudws_cli.terminal import say, show_table
from fudws_core.protocol import Record
from server_app.contacts import NOT_APPROVED, read_contacts
from server_app.requests import simulated_withdrawals, unfinished
from server_app.workspace import Workspace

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
    problem: str | None = None


class Listing(Record):
    silos: list[Silo]
    bundle: str | None = None
    certificate_expires: datetime | None = None


def read_listing(workspace: Workspace) -> Listing:
    leaving = {silo for request in unfinished(workspace) for silo in request.silos}
    leaving.update(simulated_withdrawals(workspace))
    history, contacts = workspace.history, read_contacts(workspace)
    fleet = served_fleet(workspace) if workspace.deployed else None
    connected = fleet.online() if fleet else None
    states: dict[str, State] = {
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
                problem=answer.problem if answer else None,
            )
        )
    if not workspace.deployed:
        return Listing(silos=silos)
    silos += [Silo(name=n, domain=d, state="invited") for n, d in invited(workspace).items()]
    expiry = Certificates(workspace.folder).expiry
    return Listing(silos=silos, bundle=bundle_hash(), certificate_expires=expiry)


def show_listing(listing: Listing) -> None:
    words = {True: "yes", False: "no", None: "-"}
    rows = [
        [
            silo.name,
            silo.domain,
            silo.state,
            words[silo.online],
            f"{silo.last_contact:%Y-%m-%d %H:%M}" if silo.last_contact else "-",
            words[silo.approved],
        ]
        for silo in listing.silos
    ]
    headings = ["Silo", "Domain", "State", "Online", "Last contact (UTC)", "Approved"]
    show_table("Silos", headings, rows)
    for silo in listing.silos:
        if silo.problem:
            say(f"Silo '{silo.name}' {silo.problem}.", "yellow")
    if listing.certificate_expires:
        say(f"App bundle: {listing.bundle}")
        say(f"The certificate expires on {listing.certificate_expires:%Y-%m-%d}.")
