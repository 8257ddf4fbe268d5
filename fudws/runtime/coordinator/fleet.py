"""The SuperLink that silos dial: that of `fudws serve`, or one that lasts for a command."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from fudws.runtime.coordinator.certificates import Certificates
from fudws.runtime.coordinator.deployment import Deployment
from fudws.runtime.coordinator.running import Access, served_access
from fudws.runtime.flower.superlink import Link, own_superlink
from fudws_core.addresses import Address
from fudws_core.errors import FudwsError
from server_app.workspace import Busy, Workspace, events


class Fleet(Link):
    """Whoever uses it has the `turn`."""

    def __init__(self, workspace: Workspace, access: Access) -> None:
        self.workspace = workspace
        super().__init__(access, Certificates(workspace.folder).ca)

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
        if leavers := history.erased_silos.intersection(history.silos) - history.revoked:
            with suppress(Busy), workspace.writing():
                for silo in sorted(leavers - history.revoked):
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
    with own_superlink(arguments, workspace.folder / "superlink.log", certificates.ca) as link:
        fleet = Fleet(workspace, link.access)
        # At once, or a silo that dials would hear that its key is unknown.
        fleet.tidy()
        yield fleet


def served_fleet(workspace: Workspace) -> Fleet | None:
    fleet = Fleet(workspace, access) if (access := served_access(workspace)) else None
    return fleet if fleet and fleet.answers() else None
