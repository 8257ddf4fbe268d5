"""Enrolling a deployed silo: first a kit for the hospital, then the key that it sends back."""

from pydantic import TypeAdapter

from fudws_core.errors import FudwsError, suggest
from fudws_core.files import write_atomically
from fudws_core.records import read_json
from server_app.workspace import Workspace, events
from server_app.workspace.enrolment import check_new_silo

INVITATIONS = TypeAdapter(dict[str, str])


def invited(workspace: Workspace) -> dict[str, str]:
    """Silo -> domain, for those that have a kit and no key. They count toward no quorum."""
    path = workspace.folder / "invited.json"
    remedy = "Delete it, and give --domain again when you enrol each silo's key."
    everyone = read_json(path, dict[str, str], remedy) if path.exists() else {}
    return {silo: everyone[silo] for silo in sorted(everyone.keys() - workspace.history.silos)}


def settle_domain(workspace: Workspace, silo: str, domain: str | None) -> str:
    history = workspace.history
    if silo not in history.silos:
        domain = invited(workspace).get(silo, silo) if domain is None else domain
        check_new_silo(history, silo, domain)
        return domain
    if silo not in history.remaining:
        raise FudwsError(f"Silo '{silo}' has left. To come back it needs a new name and a new kit.")
    if domain not in (None, enrolled := history.silos[silo].domain):
        raise FudwsError(f"Silo '{silo}' is in domain '{enrolled}' for good. Leave out --domain.")
    return enrolled


def invite(workspace: Workspace, silo: str, domain: str) -> None:
    save_invitations(workspace, invited(workspace) | {silo: domain})


def save_invitations(workspace: Workspace, invitations: dict[str, str]) -> None:
    write_atomically(workspace.folder / "invited.json", INVITATIONS.dump_json(invitations))


def enrol(workspace: Workspace, silo: str, domain: str, public_key: str) -> None:
    """For the writer only. The SuperLink learns the key from the ledger."""
    event = events.Enrolled(silo=silo, domain=domain, public_key=public_key)
    if workspace.history.silos.get(silo) == event:
        return
    for entry in workspace.ledger.entries:
        if isinstance(entry.event, events.Enrolled) and entry.event.public_key == public_key:
            raise FudwsError(
                f"That key is, or once was, the key of silo '{entry.event.silo}'. Ask for a new "
                "one, made with `fudws silo keygen`."
            )
    workspace.record(event)


def revoke(workspace: Workspace, silo: str) -> None:
    """For the writer only. The silo stays enrolled, without a key, so it can still be forgotten."""
    history, invitations = workspace.history, invited(workspace)
    if invitations.pop(silo, None):
        save_invitations(workspace, invitations)
    elif silo not in history.silos:
        known = [*history.silos, *invitations]
        raise FudwsError(f"There is no silo '{silo}'. {suggest(silo, known)}")
    elif silo in history.revoked or not history.silos[silo].public_key:
        raise FudwsError(f"The key of silo '{silo}' is revoked already.")
    else:
        workspace.record(events.Enrolled(silo=silo, domain=history.silos[silo].domain))
