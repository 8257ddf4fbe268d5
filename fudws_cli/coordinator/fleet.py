"""The SuperLink that silos dial: that of `fudws serve`, or one that lasts for a command.

It runs no app itself. Whoever starts a run also runs its ServerApp, as a child that cannot outlive
them, so a killed command leaves nothing that holds the workspace.
"""

import secrets
import socket
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
from flwr.proto.control_pb2 import (
    ListNodesRequest,
    ListRunsRequest,
    RegisterNodeRequest,
    StopRunRequest,
    UnregisterNodeRequest,
)

from fudws_cli.coordinator.certificates import Certificates
from fudws_cli.coordinator.deployment import Deployment
from fudws_cli.processes import child, flower_environment
from fudws_cli.superlink import LINK_STOPPED, Link, own_superlink
from fudws_core.addresses import Address
from fudws_core.errors import FudwsError
from fudws_core.files import write_atomically
from fudws_core.protocol import Record
from server_app import events
from server_app.workspace import Busy, Workspace, hold, is_held

# `fudws serve` gives way within a second, unless it is starting its SuperLink.
TURN_PATIENCE = 150
# There is one run at a time, so any that was left behind is among the latest.
LATEST_RUNS = 3


class Access(Record):
    """What a command needs to use a SuperLink."""

    port: int
    secret: str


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
        self.workspace, self.access = workspace, access
        self.ca = Certificates(workspace.folder).ca
        self.log = workspace.folder / "flower.log"
        super().__init__(access.port, self.ca.read_bytes())

    def online(self) -> set[int]:
        nodes = self.api.ListNodes(ListNodesRequest()).nodes_info
        return {node.node_id for node in nodes if node.status == "online"}

    def tidy(self) -> None:
        """End the runs of killed commands, and bring the keys in step with the ledger."""
        # Listing a finished run is also what makes the SuperLink drop its models.
        for run in self.api.ListRuns(ListRunsRequest(limit=LATEST_RUNS)).run_dict.values():
            if run.status.status != "finished":
                self.api.StopRun(StopRunRequest(run_id=run.run_id))
        self._register_keys()

    def _register_keys(self) -> None:
        self.workspace.refresh()
        history = self.workspace.history
        silos = [silo for name, silo in history.silos.items() if name not in history.revoked]
        wanted = {silo.public_key.encode() for silo in silos if silo.public_key}
        nodes = self.api.ListNodes(ListNodesRequest()).nodes_info
        registered = {n.public_key: n.node_id for n in nodes if n.status != "unregistered"}
        for key in registered.keys() - wanted:
            self.api.UnregisterNode(UnregisterNodeRequest(node_id=registered[key]))
        for key in wanted - registered.keys():
            self.api.RegisterNode(RegisterNodeRequest(public_key=key))

    def revoke_leavers(self) -> None:
        """Last of all: the erasure is committed, and `writing` finishes its deletions first."""
        workspace, history = self.workspace, self.workspace.history
        workspace.refresh()
        if history.erased_silos - history.revoked:
            with suppress(Busy), workspace.writing():
                for silo in sorted(history.erased_silos - history.revoked):
                    workspace.record(events.Revoked(silo=silo))
            self._register_keys()

    def follow(self, run: int, tick: Callable[[], object] = lambda: None) -> None:
        with tempfile.TemporaryDirectory(prefix="fudws-") as home, self.log.open("wb") as log:
            # A file, as every user of the machine can read a command line.
            write_atomically(secret := Path(home) / "secret", self.access.secret.encode())
            command = [sys.executable, "-P", "-m", "fudws_cli.coordinator.launch"]
            command += map(str, (run, self.port, secret, self.ca))
            with child(command, flower_environment(FLWR_HOME=home), log, home) as server_app:
                self.wait_for(run, tick, lambda: server_app.poll() is None)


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
    secret, ca = secrets.token_hex(), certificates.ca.read_bytes()
    with (
        tempfile.NamedTemporaryFile("w", dir=certificates.ca.parent, prefix=".") as secret_file,
        (workspace.folder / "superlink.log").open("wb") as log,
    ):
        print(secret, end="", file=secret_file, flush=True)
        arguments = [
            f"--fleet-api-address={deployment.bound}",
            f"--ssl-ca-certfile={certificates.ca}",
            f"--ssl-certfile={certificates.server}",
            f"--ssl-keyfile={certificates.server}",
            "--enable-supernode-auth",
            "--isolation=process",
            f"--superexec-auth-secret-file={secret_file.name}",
        ]
        with own_superlink(arguments, log, ca) as link:
            secret_file.close()
            yield Fleet(workspace, Access(port=link.port, secret=secret))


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
