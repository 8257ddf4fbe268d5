"""Letting the current model out of the workspace."""

import os
from collections.abc import Sequence
from pathlib import Path

from fudws_core.errors import FudwsError
from fudws_core.files import write_atomically
from server_app.workspace import Workspace, events
from server_app.workspace.requests import collect_simulated_withdrawals, inbox_lock, unfinished

SUFFIXES = (".safetensors", ".pt2", ".onnx")


def check_exportable(workspace: Workspace, out: Path) -> None:
    if out.suffix not in SUFFIXES:
        raise FudwsError(f"{out} must end in {' or '.join(SUFFIXES)}. Give it such a name.")
    nearest = next(folder for folder in out.resolve().parents if folder.exists())
    if out.is_dir() or not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise FudwsError(f"Cannot write a file at {out}. Choose another place.")
    if out.suffix != ".safetensors" and workspace.history.created.blueprint.norm == "per-silo":
        raise FudwsError(
            f"A {out.suffix} file cannot take each silo's statistics. Export to .safetensors."
        )
    for own in (workspace.models, workspace.folder / "silos"):
        if out.resolve().is_relative_to(own):
            raise FudwsError(f"{own} is the workspace's own. Export to another folder.")
    if waiting := unfinished(workspace):
        names = ", ".join(name for request in waiting for name in request.names)
        raise FudwsError(
            f"The model still holds what it was asked to forget ({names or 'removed images'}), so "
            "it cannot be exported. Finish that with `fudws forget WORKSPACE`."
        )
    if not workspace.history.current.rounds:
        raise FudwsError("The model is untrained, so there is nothing to export. Train it first.")


def check_holds_no_removed_image(workspace: Workspace) -> None:
    """Only once the silos have been asked: they may have archived the images, or found them."""
    if removed := workspace.history.removed_from(workspace.history.current):
        counts = ", ".join(f"{count} from {silo}" for silo, count in removed.items())
        raise FudwsError(
            f"The model still holds images that have been removed ({counts}), so it cannot be "
            "exported. `fudws forget WORKSPACE` rebuilds it without them. If they were only "
            "archived, and not withdrawn, their silo can say so with `fudws silo archive`."
        )


def export(workspace: Workspace, out: Path, not_asked: Sequence[str] = ()) -> None:
    """For the writer only. The record comes first, so that no copy exists without one."""
    collect_simulated_withdrawals(workspace)
    check_exportable(workspace, out)
    check_holds_no_removed_image(workspace)
    from fudws_core.exported import Card, as_program, as_safetensors
    from fudws_core.onnx_export import as_onnx

    history = workspace.history
    card = Card(
        blueprint=workspace.blueprint,
        model=history.current.hash,
        seed=history.created.fixed["seed"],
        forgotten={name: record.verdict for name, record in history.forgotten.items()},
    )
    write = {".safetensors": as_safetensors, ".pt2": as_program, ".onnx": as_onnx}[out.suffix]
    content = write(card, workspace.load(history.current))
    with inbox_lock(workspace):
        check_exportable(workspace, out)
        file, number = str(out.resolve()), history.current.number
        workspace.record(events.Exported(model=number, file=file, not_asked=list(not_asked)))
        write_atomically(out, content)
