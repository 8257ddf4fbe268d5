"""`fudws.add_silo`, `revoke_silo` and `add_classes`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fudws.api.errors import our_errors
from fudws.runtime.coordinator.deployment import Deployment
from fudws.runtime.coordinator.enrolment import enrol, invite, revoke, settle_domain
from fudws.runtime.coordinator.kit import write_kit
from fudws_core.errors import FudwsError
from fudws_core.keys import fingerprint, parse_public_key, read_public_key
from server_app.workspace import Workspace
from server_app.workspace.enrolment import enrol_simulated
from server_app.workspace.requests import inbox_lock, take_in


@dataclass(frozen=True)
class AddedSilo:
    domain: str
    # None in a simulation.
    kit: Path | None = None
    # The fingerprint of the key that was given.
    key: str | None = None
    was_enrolled: bool = False
    replaced_a_key: bool = False


@our_errors()
def add_silo(
    workspace: str | Path,
    name: str,
    *,
    domain: str | None = None,
    public_key: str | Path | bytes | None = None,
    out: str | Path | None = None,
    data: str | Path | None = None,
) -> AddedSilo:
    """Write a silo's kit and enrol its key, a file or its content, or add a simulated silo."""
    opened = Workspace(workspace)
    if opened.deployed and data:
        raise FudwsError("A deployed silo says itself where its images are. Leave out --data.")
    if not opened.deployed and (public_key or out or not data):
        raise FudwsError("A simulated silo has no key or kit. Give --data, and leave those out.")
    kit = Path(out or opened.folder / "kits" / name)
    if out and kit.exists() and any(kit.iterdir()) and not (kit / "silo.toml").exists():
        raise FudwsError(f"{out} holds other files. Give the kit a folder of its own.")
    if isinstance(public_key, bytes):
        key: str | None = parse_public_key(public_key, "That file")
    else:
        key = read_public_key(Path(public_key)) if public_key else None
    with opened.commanding(), opened.writing(), inbox_lock(opened):
        # A silo that joined a domain behind a request would stay in the model that "forgot" it.
        take_in(opened)
        if data:
            enrol_simulated(opened, name, domain := name if domain is None else domain, Path(data))
            return AddedSilo(domain)
        domain = settle_domain(opened, name, domain)
        former = opened.history.silos.get(name)
        if key:
            enrol(opened, name, domain, key)
        elif not former:
            invite(opened, name, domain)
    write_kit(opened, name, kit)
    replaced = bool(key and former and former.public_key not in (None, key))
    return AddedSilo(domain, kit, key and fingerprint(key), bool(former), replaced)


@our_errors()
def revoke_silo(workspace: str | Path, name: str) -> None:
    """Shut a silo out until it is given a new key, or take back its invitation.

    That forgets nothing: what the model has learned from the silo stays in it.
    """
    opened = Workspace(workspace)
    Deployment.of(opened)
    with opened.commanding(), opened.writing():
        revoke(opened, name)


@our_errors()
def add_classes(workspace: str | Path, names: str | Sequence[str]) -> list[str]:
    """Give the model further classes, which the next `train` teaches it. Returns them all."""
    from server_app.workspace.new_classes import widen_models  # torch is slow to import

    opened = Workspace(workspace)
    with opened.commanding(), opened.writing(), inbox_lock(opened):
        take_in(opened)
        widen_models(
            opened, [name.strip() for name in ([names] if isinstance(names, str) else names)]
        )
    return opened.blueprint.classes
