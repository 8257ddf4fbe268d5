"""`fudws serve`, `health` and `renew`, and `fudws silo add`, `revoke` and `list`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import fudws
from fudws.cli.arguments import Json, WorkspaceFolder
from fudws.cli.terminal import say, show_log, show_table
from fudws_core.errors import FudwsError


def serve(
    folder: WorkspaceFolder,
    contact_every: Annotated[
        int, Option(min=1, help="Seconds between asking the silos about withdrawals.")
    ] = 300,
) -> None:
    """Keep the silos of a deployed federation connected, until stopped."""
    from fudws.runtime.coordinator.deployment import Deployment
    from fudws.runtime.coordinator.service import Service
    from server_app.workspace import Workspace

    workspace = Workspace(folder)
    Deployment.of(workspace)
    show_log()
    Service(workspace, contact_every).run()


def health(folder: WorkspaceFolder) -> None:
    """Exit with 1 unless the coordinator could hear a withdrawal and carry it out."""
    from fudws.runtime.monitoring.health import health_problems
    from server_app.workspace import Workspace

    if problems := health_problems(Workspace(folder)):
        raise FudwsError("\n  ".join(["The coordinator is not healthy.", *problems]))
    say("The coordinator is healthy.", "green")


def renew(
    folder: WorkspaceFolder,
    address: Annotated[
        list[str] | None, Option(metavar="HOST[:PORT]", help="Another name to carry. Repeatable.")
    ] = None,
) -> None:
    """Give the coordinator a new certificate. No silo needs to do anything."""
    from fudws.runtime.coordinator.certificates import Certificates
    from fudws.runtime.coordinator.deployment import Deployment
    from server_app.workspace import Workspace

    workspace = Workspace(folder)
    deployment, certificates = Deployment.of(workspace), Certificates(workspace.folder)
    deployment = deployment.changed({"addresses": deployment.addresses + (address or [])})
    deployment.save(workspace)
    certificates.issue(deployment.dialled)
    hosts = ", ".join(dict.fromkeys(address.host for address in deployment.dialled))
    say(f"The certificate for {hosts} lasts until {certificates.expiry:%Y-%m-%d}.")
    say("`fudws serve` takes it up when no command is running.")


def add(
    folder: WorkspaceFolder,
    name: str,
    domain: Annotated[str | None, Option(help="Default: the silo's name.")] = None,
    public_key: Annotated[
        Path | None, Option(help="The silo.pub that the silo sent. Replaces any earlier key.")
    ] = None,
    out: Annotated[
        Path | None, Option(help="Where the kit goes. Default: WORKSPACE/kits/NAME.")
    ] = None,
    data: Annotated[Path | None, Option(help="Simulation: the silo's images.")] = None,
) -> None:
    """Write a silo's kit and enrol its key, or add a simulated silo."""
    added = fudws.add_silo(folder, name, domain=domain, public_key=public_key, out=out, data=data)
    if not added.kit:
        say(f"Silo '{name}' takes part from the next round.")
        return
    say(f"The kit of silo '{name}', in domain '{added.domain}', is {added.kit}.")
    if added.key:
        replaced = " Its former key is revoked." if added.replaced_a_key else ""
        say(f"Enrolled key {added.key}. Check that with the silo.{replaced}")
    elif not added.was_enrolled:
        say("Send it to the silo. When its silo.pub comes back, run this again with --public-key.")


def revoke(folder: WorkspaceFolder, name: str) -> None:
    """Shut a silo out until it has a new key, or take back its invitation. It forgets nothing."""
    fudws.revoke_silo(folder, name)
    say(f"Silo '{name}' cannot connect until `fudws silo add --public-key` enrols a new key.")
    say("Whatever the model learned from it is still there. `fudws forget` takes it out.", "yellow")


def list_silos(folder: WorkspaceFolder, json_output: Json = False) -> None:
    """Show each silo's last contact and approval, and the certificate's expiry."""
    from fudws.runtime.coordinator.listing import read_listing
    from server_app.workspace import Workspace

    listing = read_listing(Workspace(folder))
    if json_output:
        print(listing.model_dump_json(indent=2))
        return
    words = {True: "yes", False: "no", None: "-"}
    rows = [
        [
            *(silo.name, silo.domain, silo.state, words[silo.online]),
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
