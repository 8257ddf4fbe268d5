"""`fudws serve`, `fudws renew`, `fudws silo add` and `fudws silo list`."""

from pathlib import Path
from typing import Annotated

from typer import Option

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
    from fudws.runtime.coordinator.enrolment import enrol, invite, settle_domain
    from fudws.runtime.coordinator.kit import write_kit
    from fudws.runtime.keys import fingerprint, read_public_key
    from server_app.workspace import Workspace
    from server_app.workspace.enrolment import enrol_simulated
    from server_app.workspace.requests import inbox_lock, take_in

    workspace = Workspace(folder)
    if workspace.deployed and data:
        raise FudwsError("A deployed silo says itself where its images are. Leave out --data.")
    if not workspace.deployed and (public_key or out or not data):
        raise FudwsError("A simulated silo has no key or kit. Give --data, and leave those out.")
    if out and out.exists() and any(out.iterdir()) and not (out / "silo.toml").exists():
        raise FudwsError(f"{out} holds other files. Give the kit a folder of its own.")
    key = public_key and read_public_key(public_key)
    with workspace.commanding(), workspace.writing(), inbox_lock(workspace):
        # A silo that joined a domain behind a request would stay in the model that "forgot" it.
        take_in(workspace)
        if data:
            enrol_simulated(workspace, name, name if domain is None else domain, data)
            say(f"Silo '{name}' takes part from the next round.")
            return
        domain = settle_domain(workspace, name, domain)
        former = workspace.history.silos.get(name)
        if key:
            enrol(workspace, name, domain, key)
        elif not former:
            invite(workspace, name, domain)
    write_kit(workspace, name, kit := out or workspace.folder / "kits" / name)
    say(f"The kit of silo '{name}', in domain '{domain}', is {kit}.")
    if key:
        replaced = " Its former key is revoked." if former and former.public_key != key else ""
        say(f"Enrolled key {fingerprint(key)}. Check that with the silo.{replaced}")
    elif not former:
        say("Send it to the silo. When its silo.pub comes back, run this again with --public-key.")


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
