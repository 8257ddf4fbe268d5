"""The SuperLink that silos dial: that of `fudws serve`, or one that lasts for a command."""

import socket
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

import httpx

from fudws.runtime.coordinator.certificates import Certificates
from fudws.runtime.coordinator.deployment import Deployment
from fudws.runtime.flower.superlink import LINK_STOPPED, Access, Link, own_superlink
from fudws_core.addresses import Address
from fudws_core.errors import FudwsError
from server_app.workspace import Busy, Workspace, events, hold, is_held

# `fudws serve` gives way within a second, unless it is starting its SuperLink.
TURN_PATIENCE = 150


def access_file(workspace: Workspace) -> Path:
    return workspace.folder / "serving.json"


def turn(workspace: Workspace, patience: float) -> AbstractContextManager[None]:
    """The sole right to start a SuperLink, change its keys, or have a run on it."""
    return hold(workspace.folder / "fleet.lock", patience)


def serving(workspace: Workspace, patience: float) -> AbstractContextManager[None]:
    return hold(workspace.folder / "serve.lock", patience)


class Fleet(Link):
    """Whoever uses it has the `turn`."""

    def __init__(self, workspace: Workspace, access: Access) -> None:
        self.workspace = workspace
        super().__init__(access, workspace.folder / "flower.log", Certificates(workspace.folder).ca)

    def tidy(self) -> None:
        """End the runs of killed commands, and bring the keys in step with the ledger."""
        self.stop_runs()
        self._register_keys()

    def _register_keys(self) -> None:
        self.workspace.refresh()
        history = self.workspace.history
        silos = [silo for name, silo in history.silos.items() if name not in history.revoked]
        self.allow_only({silo.public_key.encode() for silo in silos if silo.public_key})

    def revoke_leavers(self) -> None:
        """Last of all: the erasure is committed, and `writing` finishes its deletions first."""
        workspace, history = self.workspace, self.workspace.history
        workspace.refresh()
        if history.erased_silos - history.revoked:
            with suppress(Busy), workspace.writing():
                for silo in sorted(history.erased_silos - history.revoked):
                    workspace.record(events.Revoked(silo=silo))
            self._register_keys()


def check_port_is_free(address: Address) -> None:
    """gRPC would share a port that another SuperLink holds."""
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        socket.create_server(address, family=family).close()
    except OSError as error:
        raise FudwsError(
            f"Cannot listen on {address}: {error.strerror}. Stop whatever uses that port, or set "
            "`listen` in the workspace's deployment.toml."
        ) from None


@contextmanager
def own_fleet(workspace: Workspace) -> Iterator[Fleet]:
    deployment, certificates = Deployment.of(workspace), Certificates(workspace.folder)
    certificates.renew_if_due(deployment.dialled)
    check_port_is_free(deployment.bound)
    arguments = [
        f"--fleet-api-address={deployment.bound}",
        f"--ssl-ca-certfile={certificates.ca}",
        f"--ssl-certfile={certificates.server}",
        f"--ssl-keyfile={certificates.server}",
        "--enable-supernode-auth",
    ]
    with own_superlink(arguments, workspace.folder / "flower.log", certificates.ca) as link:
        fleet = Fleet(workspace, link.access)
        # At once, or a silo that dials would hear that its key is unknown.
        fleet.tidy()
        yield fleet


def served_fleet(workspace: Workspace) -> Fleet | None:
    if is_held(serving(workspace, 0)):
        with suppress(FileNotFoundError):
            access = Access.model_validate_json(access_file(workspace).read_bytes())
            if (fleet := Fleet(workspace, access)).answers():
                return fleet
    return None


@contextmanager
def fleet_for_command(workspace: Workspace) -> Iterator[Fleet]:
    with turn(workspace, TURN_PATIENCE), ExitStack() as stack:
        fleet = served_fleet(workspace) or stack.enter_context(own_fleet(workspace))
        try:
            fleet.tidy()
            yield fleet
            fleet.revoke_leavers()
        except httpx.HTTPError:
            raise FudwsError(LINK_STOPPED) from None
