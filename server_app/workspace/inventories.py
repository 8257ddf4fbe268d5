"""What the coordinator makes of a silo's account of its images."""

from fudws_core.protocol import Inventory
from server_app.workspace import Workspace, events
from server_app.workspace.classes import note_classes
from server_app.workspace.history import History
from server_app.workspace.requests import note_withdrawn_images
from server_app.workspace.solo_models import note_solo_model


def changed_counts(history: History, silo: str, inventory: Inventory) -> list[events.Vanished]:
    changes = []
    for lineage in set(history.lineages) & inventory.removed.keys():
        images, archived = inventory.removed[lineage], inventory.archived.get(lineage, 0)
        last = history.gone[lineage].get(silo)
        if (images, archived) != ((last.images, last.archived) if last else (0, 0)):
            changes.append(
                events.Vanished(silo=silo, images=images, archived=archived, lineage=lineage)
            )
    return changes


def asks_for_erasure(history: History, silo: str, inventory: Inventory) -> bool:
    """Whether a stored model, be it only a standby, holds a patient who has withdrawn."""
    return any(
        model.lineage in inventory.withdrawn_from and silo in history.removed_from(model)
        for model in history.stored_models
    )


def record_inventory(workspace: Workspace, silo: str, inventory: Inventory) -> None:
    for change in changed_counts(workspace.history, silo, inventory):
        workspace.record(change)
    if asks_for_erasure(workspace.history, silo, inventory):
        note_withdrawn_images(workspace)
    if inventory.classes is not None:
        note_classes(workspace, silo, inventory.classes)
    note_solo_model(workspace, silo, inventory.solo)
