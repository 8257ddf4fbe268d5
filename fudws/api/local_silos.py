"""Simulated silos are on this machine, so what needs no training need not wait for Flower."""

from contextlib import suppress

from filelock import FileLock, Timeout

from client_app.state import Refused, SiloState
from fudws_core.errors import FudwsError
from fudws_core.protocol import Inventory
from server_app.rounds.instructions import instruction_for
from server_app.workspace import Busy, Workspace, events
from server_app.workspace.classes import codes_at
from server_app.workspace.inventories import asks_for_erasure, changed_counts, record_inventory
from server_app.workspace.requests import request_for_images


def inventory_of(
    workspace: Workspace, silo: str, patience: float, strict: bool
) -> Inventory | None:
    """`strict` is for the writer. It refuses a silo that holds a leaver's images."""
    from client_app.inventory import refuse_leavers_images, take_inventory
    from fudws_core.images.silo import scan_silo

    home = workspace.simulated_home(silo)
    task = instruction_for(workspace, workspace.settings_for("contact"), silo)
    with FileLock(home.lock, timeout=patience):
        if home.withdrawn.exists():
            return None
        scan = scan_silo(home, task.blueprint)
        try:
            if strict:
                refuse_leavers_images(task, scan)
        except Refused as refused:
            raise FudwsError(f"Silo '{silo}' holds images that a leaver had:\n{refused}") from None
        return take_inventory(home, task, scan, tidy=strict)


def simulated_silos(workspace: Workspace) -> list[str]:
    return [] if workspace.deployed else workspace.history.remaining


def recount(workspace: Workspace) -> Workspace:
    """For a reader: the counts change in its memory only. A busy silo keeps the ledger's."""
    for silo in simulated_silos(workspace):
        with suppress(Timeout, FudwsError, OSError):
            if inventory := inventory_of(workspace, silo, patience=0, strict=False):
                for change in changed_counts(workspace.history, silo, inventory):
                    workspace.history.count_gone(change)
                if asks_for_erasure(workspace.history, silo, inventory) and (
                    request := request_for_images(workspace)
                ):
                    workspace.history.requests[request.id] = request
                workspace.newer_solo_models[silo] = inventory.solo
                if inventory.classes is not None:
                    workspace.newer_holdings[silo] = codes_at(workspace, inventory.classes)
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
            state.follow(instruction_for(workspace, workspace.settings_for("contact"), silo))
        workspace.record(events.Confirmed(erasure=history.last_erasure, silo=silo))


def finish_deletions(workspace: Workspace, patience: float = 0) -> Workspace:
    """Those of an erasure that was killed after its commit, unless a command is at work."""
    if workspace.has_deletions_to_finish:
        with suppress(Busy, OSError), workspace.commanding(patience), workspace.writing():
            delete_old_models(workspace)
    return workspace
