"""One operation as one Flower run. Flower is imported only then, as much needs no run."""

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from fudws.api.events import LedgerNews
from fudws.runtime.flower.bundle import bundle
from fudws_core.settings import kebab
from server_app.workspace import Workspace

if TYPE_CHECKING:
    from fudws.runtime.flower.superlink import Link


def link_for(workspace: Workspace) -> "AbstractContextManager[Link]":
    if workspace.deployed:
        from fudws.runtime.coordinator.fleet import fleet_for_command

        return fleet_for_command(workspace)
    from fudws.runtime.flower.superlink import simulation

    return simulation(len(workspace.history.silos), workspace.folder / "flower.log")


def run(news: LedgerNews, operation: str, **arguments: Any) -> None:
    """The caller is `commanding` the workspace."""
    workspace = news.workspace
    workspace.settings_for(operation)
    # A bare `flwr run` may be writing, and it is better to hear of that before starting Flower.
    with workspace.writing():
        pass
    given = {kebab(key): value for key, value in arguments.items() if value is not None}
    config = {"operation": operation, "workspace": str(workspace.folder), **given}
    with link_for(workspace) as link:
        link.follow(link.start(bundle(), config), news.deliver)
