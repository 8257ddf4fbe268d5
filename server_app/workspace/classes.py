"""Which silo has which class, so that a class can leave with the only silos that had it.

That stays out of the ledger, which every report carries: a rare class can identify a site.
"""

import json
from collections.abc import Collection, Sequence
from functools import partial

from fudws_core.files import write_atomically
from fudws_core.methods.base import ModelVersion
from fudws_core.records import read_json
from server_app.workspace import Workspace, events


def read_holdings(workspace: Workspace) -> dict[str, list[str]]:
    """Silo -> the codes of its classes, if it has said."""
    path = workspace.folder / "holdings.json"
    remedy = "Delete it: the silos will say again which classes they have."
    stored = read_json(path, dict[str, list[str]], remedy) if path.exists() else {}
    return stored | workspace.newer_holdings


def codes_at(workspace: Workspace, positions: Sequence[int]) -> list[str]:
    return [code for at, code in enumerate(workspace.history.classes) if at in set(positions)]


def note_classes(workspace: Workspace, silo: str, positions: Sequence[int]) -> None:
    holdings, codes = read_holdings(workspace), codes_at(workspace, positions)
    if holdings.get(silo) != codes:
        content = json.dumps(holdings | {silo: codes}).encode()
        write_atomically(workspace.folder / "holdings.json", content)


def classes_held_by(workspace: Workspace, silos: Collection[str]) -> set[str]:
    """A silo that has not said is taken to have them all."""
    holdings = read_holdings(workspace)
    return {code for silo in silos for code in holdings.get(silo, workspace.history.classes)}


def classes_to_keep(workspace: Workspace, leavers: Collection[str]) -> list[int]:
    """Positions of all but those that a leaver had and no remaining silo has."""
    history, held_by = workspace.history, partial(classes_held_by, workspace)
    # Masks and the user's own task give a class by its position, so the list must stay whole.
    if history.created.blueprint.task not in ("classification", "multilabel"):
        return list(range(len(history.classes)))
    left = history.erased_silos.union(leavers)
    staying = history.silos.keys() - left
    # The operator has chosen to keep these leavers' classes.
    spared = {s for r in history.requests.values() if r.keep_classes for s in r.silos} - set(
        leavers
    )
    leaving = held_by(left - spared) - held_by(staying | spared) if staying else set()
    return [at for at, code in enumerate(history.classes) if code not in leaving]


def store_without_classes(
    workspace: Workspace, model: ModelVersion, kept: list[int]
) -> events.FewerClasses | None:
    """The origin loses them too, as later retraining starts from it."""
    from fudws_core.models.classes import keep_classes
    from fudws_core.weights import pack, unpack

    hashes = []
    for whole in (model, workspace.history.origin):
        narrowed = keep_classes(unpack(workspace.load(whole)), workspace.blueprint, kept)
        if narrowed is None:
            return None
        hashes.append(workspace.store(pack(narrowed)))
    codes = [workspace.history.classes[at] for at in kept]
    return events.FewerClasses(kept=codes, model=hashes[0], origin=hashes[1])
