"""Simulated silos are on this machine, so what needs no training need not wait for Flower."""

from contextlib import suppress

from filelock import FileLock, Timeout

from client_app.state import Refused, SiloState
from fudws_core.errors import FudwsError
from fudws_core.protocol import Inventory
from server_app import events
from server_app.inventories import changed_counts, record_inventory
from server_app.tasks import task_for
from server_app.workspace import Busy, Workspace


def inventory_of(
    workspace: Workspace, silo: str, patience: float, strict: bool
) -> Inventory | None:
    """`strict` refuses a silo that holds a leaver's images."""
    from client_app.inventory import refuse_leavers_images, take_inventory
    from fudws_core.silo_images import scan_silo

    home, task = (
        workspace.simulated_home(silo),
        task_for(workspace, workspace.settings_for("contact"), silo),
    )
    with FileLock(home.lock, timeout=patience):
        if home.withdrawn.exists():
            return None
        scan = scan_silo(home, task.blueprint)
        try:
            if strict:
                refuse_leavers_images(task, scan)
        except Refused as refused:
            raise FudwsError(f"Silo '{silo}' holds images that a leaver had:\n{refused}") from None
        return take_inventory(home, task, scan)


def simulated_silos(workspace: Workspace) -> list[str]:
    return [] if workspace.deployed else workspace.history.remaining


def recount(workspace: Workspace) -> Workspace:
    """For a reader: the counts change in its memory only. A busy silo keeps the ledger's."""
    for silo in simulated_silos(workspace):
        with suppress(Timeout, FudwsError, OSError):
            if inventory := inventory_of(workspace, silo, patience=0, strict=False):
                for change in changed_counts(workspace.history, silo, inventory):
                    workspace.history.count_gone(change)
    return workspace


def record_inventories(workspace: Workspace) -> None:
    """For the writer."""
    for silo in simulated_silos(workspace):
        if inventory := inventory_of(workspace, silo, patience=-1, strict=True):
            record_inventory(workspace, silo, inventory)


def delete_old_models(workspace: Workspace) -> None:
    """For the writer."""
    history = workspace.history
    for silo in [] if workspace.deployed else history.unconfirmed:
        state = SiloState(workspace.simulated_home(silo))
        with state.locked():
            state.follow(task_for(workspace, workspace.settings_for("contact"), silo))
        workspace.record(events.Confirmed(erasure=history.last_erasure, silo=silo))


def finish_deletions(workspace: Workspace, patience: float = 0) -> Workspace:
    """Those of an erasure that was killed after its commit, unless a command is at work."""
    history = workspace.history
    silos_lag = history.unconfirmed and not workspace.deployed
    if silos_lag or history.deleted_through < history.last_erasure:
        with suppress(Busy, OSError), workspace.commanding(patience), workspace.writing():
            delete_old_models(workspace)
    return workspace
