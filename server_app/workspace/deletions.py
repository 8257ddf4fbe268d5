"""Everything that the workspace's writer deletes. It deletes only what fudws itself made."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from fudws_core.errors import FudwsError
from fudws_core.files import PARTIAL, delete, delete_abandoned, write_atomically
from fudws_core.policy import VERIFY_SCRATCH, SiloHome
from server_app.workspace import evaluations, events

if TYPE_CHECKING:
    from server_app.workspace import Workspace

INIT_SCRATCH = ".fudws-init-*"
OWN_FOLDERS = (
    *("", "models/", "inbox/", "keys/", "report/", "shares/", "leavers/", "kits/*/"),
    *("figures/", "evaluation/", "cases/", "receipts/"),
)


def stored_models(workspace: Workspace) -> dict[str, Path]:
    files = workspace.models.glob("*.safetensors")
    return {file.stem: file for file in files if re.fullmatch("[0-9a-f]{64}", file.stem)}


def refuse_unexplained_models(workspace: Workspace) -> None:
    """A model that the ledger does not know is a crashed round's, if the ledger is whole."""
    history, stored = workspace.history, stored_models(workspace)
    unknown = sorted(stored.keys() - history.hashes.keys())
    if unknown and history.kept_hashes - stored.keys():
        raise workspace.ledger.damaged(f"does not fit the models in {workspace.models}")
    if unknown and not workspace.read_head():
        raise FudwsError(
            f"{workspace.ledger.path} does not know the model {stored[unknown[0]]}. If it has lost "
            "its last lines, restore the workspace from a backup. If a command was killed and the "
            "ledger is whole, delete that model."
        )


def is_unused_silo(folder: Path) -> bool:
    """As an enrolment leaves it that was refused or killed: it has never had a message."""
    names = {path.name for path in folder.iterdir()} if folder.is_dir() else set()
    used = (folder / "state" / "log.jsonl").exists() or folder.is_symlink()
    return {"silo.toml"} <= names <= {"silo.toml", "state"} and not used


def delete_leftovers(workspace: Workspace) -> None:
    """Of commands that were killed."""
    folder = workspace.folder
    delete_abandoned(folder.glob(INIT_SCRATCH))
    for own in OWN_FOLDERS:
        delete_abandoned(path for path in folder.glob(f"{own}.*.partial") if path.is_file())
    for silo in folder.glob("silos/*"):
        if silo.name not in workspace.history.silos and is_unused_silo(silo):
            delete(silo)


def finish_deletions(workspace: Workspace) -> None:
    history, kept = workspace.history, workspace.history.kept_hashes
    for digest, path in stored_models(workspace).items():
        if digest not in kept:
            delete(path)
    if history.deleted_through == history.last_erasure:
        return
    if not workspace.deployed and not workspace.disposable:
        for silo in history.erased_silos:
            clear_simulated_leaver(workspace, silo)
    for entry in workspace.ledger.entries:
        if isinstance(entry.event, events.Exported):
            delete_abandoned(Path(entry.event.file).parent.glob(PARTIAL))
    evaluations.delete_outdated(workspace)
    if names := workspace.class_names:
        workspace.save_class_names({code: names[code] for code in names if code in history.classes})
    earlier = (e.event for e in workspace.ledger.entries if isinstance(e.event, events.Deleted))
    gone = history.hashes.keys() - kept.union(*(deleted.models for deleted in earlier))
    workspace.record(events.Deleted(erasure=history.last_erasure, models=sorted(gone)))


def clear_simulated_leaver(workspace: Workspace, silo: str) -> None:
    from fudws_core.images.silo import share_of  # numpy is slow to import

    folder = workspace.simulated_folder(silo)
    if not (folder / "silo.toml").exists():
        return
    home = SiloHome(folder)
    with FileLock(home.lock):
        if (split := home.cache / "split.npz").exists():
            write_atomically(workspace.leaver_record(silo), split.read_bytes())
        if share := share_of(home):
            share.retire()
        # The last is a copy that fudws made, and never a file of the user's.
        for path in (home.pixels, home.models, home.solo, folder / "images.npz"):
            delete(path)
        delete_abandoned(home.state.glob(VERIFY_SCRATCH))
