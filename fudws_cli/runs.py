"""One operation as one Flower run, with its progress on screen."""

from contextlib import AbstractContextManager
from typing import Any

from fudws_cli.bundle import bundle
from fudws_cli.progress import LedgerProgress
from fudws_cli.superlink import Link, simulation
from fudws_core.settings import kebab
from server_app.workspace import Workspace


def link_for(workspace: Workspace) -> AbstractContextManager[Link]:
    if workspace.deployed:
        # It imports Flower, which a standby's promotion should not wait for.
        from fudws_cli.coordinator.fleet import fleet_for_command

        return fleet_for_command(workspace)
    return simulation(len(workspace.history.silos), workspace.folder / "flower.log")


def run(workspace: Workspace, operation: str, **arguments: Any) -> None:
    """The caller is `commanding` the workspace."""
    workspace.settings_for(operation)
    # A bare `flwr run` may be writing, and it is better to hear of that before starting Flower.
    with workspace.writing():
        pass
    given = {kebab(key): value for key, value in arguments.items() if value is not None}
    config = {"operation": operation, "workspace": str(workspace.folder), **given}
    with LedgerProgress(workspace) as progress, link_for(workspace) as link:
        link.follow(link.start(bundle(), config), progress.update)
