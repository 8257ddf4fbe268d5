"""Whether the coordinator could hear a withdrawal, and carry it out, right now."""

import shutil
import socket
import ssl

from fudws.runtime.coordinator.certificates import Certificates
from fudws.runtime.coordinator.deployment import Deployment
from fudws.runtime.coordinator.fleet import served_fleet
from fudws.runtime.monitoring.last_run import read_last_run
from fudws_core.errors import FudwsError, explain
from server_app.workspace import Workspace

HANDSHAKE_SECONDS = 5
# An erasure stores this many models beside those that it will delete.
MODELS_OF_AN_ERASURE = 6


def check_serving(workspace: Workspace) -> None:
    if served_fleet(workspace) is None:
        raise FudwsError(
            "`fudws serve` is not running, or its SuperLink does not answer. No withdrawal is "
            "heard until it does."
        )


def check_fleet_port(workspace: Workspace) -> None:
    """As a silo meets it: with a certificate that is valid, and for the name that it dials."""
    deployment = Deployment.of(workspace)
    bound = deployment.bound
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(bound.host, bound.host)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(Certificates(workspace.folder).ca)
    context.set_alpn_protocols(["h2"])
    try:
        with socket.create_connection((host, bound.port), HANDSHAKE_SECONDS) as connection:
            context.wrap_socket(connection, server_hostname=deployment.dialled[0].host).close()
    except OSError as error:
        raise FudwsError(f"No silo can connect to {bound}: {explain(error)}") from None


def check_last_contact(workspace: Workspace) -> None:
    if (run := read_last_run(workspace, "serve")) and run.failure:
        raise FudwsError(f"The silos cannot be asked about withdrawals: {run.failure}")


def check_storage(workspace: Workspace) -> None:
    for digest in workspace.history.kept_hashes:
        if not (path := workspace.models / f"{digest}.safetensors").exists():
            # A running command may have replaced it since the ledger was read.
            workspace.refresh()
            if digest in workspace.history.kept_hashes:
                raise FudwsError(f"{path} is missing. Restore the workspace from a backup.")
    needed = MODELS_OF_AN_ERASURE * workspace.model_bytes
    if shutil.disk_usage(workspace.folder).free < needed:
        raise FudwsError(f"The disk lacks the {needed / 1e6:,.1f} MB that an erasure needs.")


def health_problems(workspace: Workspace) -> list[str]:
    """A silo that is away is none: restarting the coordinator would not bring it back."""
    Deployment.of(workspace)
    problems = []
    checks = (check_serving, check_fleet_port, check_last_contact, check_storage)
    for check in (*checks, Workspace.read_settings):
        try:
            check(workspace)
        except (FudwsError, OSError) as error:
            problems.append(explain(error))
    return problems
