"""What `fudws silo list` shows."""

from datetime import datetime
from typing import Literal

from fudws_cli.bundle import bundle_hash
from fudws_cli.coordinator.certificates import Certificates
from fudws_cli.coordinator.enrolment import invited
from fudws_cli.keys import fingerprint
from fudws_cli.terminal import say, show_table
from fudws_core.protocol import Record
from server_app.contacts import NOT_APPROVED, read_contacts
from server_app.requests import unfinished
from server_app.workspace import Workspace

State = Literal["invited", "enrolled", "leaving", "left", "revoked"]


class Silo(Record):
    name: str
    domain: str
    state: State
    key: str | None = None
    last_contact: datetime | None = None
    # Whether it had approved the app bundle of that contact.
    approved: bool | None = None
    problem: str | None = None


class Listing(Record):
    silos: list[Silo]
    bundle: str | None = None
    certificate_expires: datetime | None = None


def read_listing(workspace: Workspace) -> Listing:
    leaving = {silo for request in unfinished(workspace) for silo in request.silos}
    history, contacts = workspace.history, read_contacts(workspace)
    states: dict[str, State] = {
        **dict.fromkeys(leaving, "leaving"),
        **dict.fromkeys(history.erased_silos, "left"),
        **dict.fromkeys(history.revoked, "revoked"),
    }
    silos = []
    for name, enrolled in sorted(history.silos.items()):
        contact = contacts.get(name)
        silos.append(
            Silo(
                name=name,
                domain=enrolled.domain,
                state=states.get(name, "enrolled"),
                key=enrolled.public_key and fingerprint(enrolled.public_key),
                last_contact=contact.time if contact else None,
                approved=contact.problem != NOT_APPROVED if contact else None,
                problem=contact.problem if contact else None,
            )
        )
    if not workspace.deployed:
        return Listing(silos=silos)
    silos += [Silo(name=n, domain=d, state="invited") for n, d in invited(workspace).items()]
    expiry = Certificates(workspace.folder).expiry
    return Listing(silos=silos, bundle=bundle_hash(), certificate_expires=expiry)


def show_listing(listing: Listing) -> None:
    rows = [
        [
            silo.name,
            silo.domain,
            silo.state,
            f"{silo.last_contact:%Y-%m-%d %H:%M}" if silo.last_contact else "-",
            {True: "yes", False: "no", None: "-"}[silo.approved],
        ]
        for silo in listing.silos
    ]
    show_table("Silos", ["Silo", "Domain", "State", "Last contact (UTC)", "Approved"], rows)
    for silo in listing.silos:
        if silo.problem and silo.state == "enrolled":
            say(f"Silo '{silo.name}' {silo.problem}.", "yellow")
    if listing.certificate_expires:
        say(f"App bundle: {listing.bundle}")
        say(f"The certificate expires on {listing.certificate_expires:%Y-%m-%d}.")
