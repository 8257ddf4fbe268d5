"""One operation as one Flower run. Flower is imported only then, as much needs no run."""

from typing import Any

from fudws.api.events import LedgerNews
from fudws.runtime.flower.bundle import SERVER_APP, bundle
from fudws.runtime.simulation.running import Simulation, simulate
from fudws_core.settings import kebab


def run(news: LedgerNews, operation: str, **arguments: Any) -> None:
    """The caller is `commanding` the workspace."""
    workspace = news.workspace
    workspace.settings_for(operation)
    # A bare `flwr run` may be writing, and it is better to hear of that before starting Flower.
    with workspace.writing():
        pass
    given = {kebab(key): value for key, value in arguments.items() if value is not None}
    config = {"operation": operation, "workspace": str(workspace.folder), **given}
    if workspace.deployed:
        from fudws.runtime.coordinator.fleet import fleet_for_command

        with fleet_for_command(workspace) as fleet:
            fleet.follow(fleet.start(bundle(), config), news.deliver)
    else:
        simulation = Simulation(
            server_app=SERVER_APP,
            run_config=config,
            silos=len(workspace.history.silos),
            model=workspace.blueprint.model,
        )
        simulate(simulation, workspace.folder / "flower.log", news.deliver)
