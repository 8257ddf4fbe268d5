"""`fudws export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from fudws_cli.arguments import AllowMissing, WorkspaceFolder
from fudws_cli.terminal import say


def export(
    folder: WorkspaceFolder,
    out: Annotated[Path, Argument(help="A .safetensors or .pt2 file.")],
    allow_missing: AllowMissing = False,
) -> None:
    """Write the current model to a file."""
    from fudws_cli.local_silos import delete_old_models, record_inventories
    from fudws_cli.runs import run
    from server_app import exports
    from server_app.workspace import Workspace

    workspace = Workspace(folder)
    exports.check_exportable(workspace, out)
    with workspace.commanding():
        if workspace.deployed:
            run(workspace, "export", out=str(out.resolve()), allow_missing=allow_missing)
        else:
            with workspace.writing():
                delete_old_models(workspace)
                record_inventories(workspace)
                exports.export(workspace, out)
    say(f"Wrote {out}. A later erasure cannot reach this copy.")
    if workspace.history.created.blueprint.norm == "per-silo":
        say("Each silo needs its own statistics: `fudws predict --statistics-from DIR`.", "yellow")
