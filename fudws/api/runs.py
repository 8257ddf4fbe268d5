"""One operation as one Flower run. Flower and torch are imported by the process that hosts it."""

from typing import Any

from fudws.api.events import LedgerNews
from fudws.runtime.coordinator.running import Launch, access_for_command, carry_out
from fudws.runtime.flower.bundle import SERVER_APP
from fudws.runtime.monitoring.last_run import noting_failure
from fudws.runtime.simulation.running import Simulation, simulate
from fudws_core.settings import kebab


def run(news: LedgerNews, operation: str, **arguments: Any) -> None:
    """The caller is `commanding` the workspace."""
    try:
        with noting_failure(news.workspace, operation):
            host(news, operation, arguments)
    finally:
        news.tell_webhook()


def host(news: LedgerNews, operation: str, arguments: dict[str, Any]) -> None:
    workspace = news.workspace
    workspace.settings_for(operation)
    # A bare `flwr run` may be writing, and it is better to hear of that before starting Flower.
    with workspace.writing():
        pass
    given = {kebab(key): value for key, value in arguments.items() if value is not None}
    config = {"operation": operation, "workspace": str(workspace.folder), **given}
    log = workspace.folder / "flower.log"
    if workspace.deployed:
        with access_for_command(workspace) as access:
            launch = Launch(access=access, workspace=workspace.folder, run_config=config, log=log)
            carry_out(launch, news.deliver)
    else:
        simulation = Simulation(
            server_app=SERVER_APP,
            run_config=config,
            silos=len(workspace.history.silos),
            model=workspace.blueprint.model,
        )
        simulate(simulation, log, news.deliver)
