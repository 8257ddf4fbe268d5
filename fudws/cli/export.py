"""`fudws export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import fudws
from fudws.cli.arguments import AllowMissing, WorkspaceFolder
from fudws.cli.terminal import say


def export(
    folder: WorkspaceFolder,
    out: Annotated[Path, Argument(help="A .safetensors, .pt2 or .onnx file.")],
    allow_missing: AllowMissing = False,
    recipient: Annotated[
        str, Option(help="Who gets it. After an erasure, the report lists who must be told.")
    ] = "",
) -> None:
    """Write the current model to a file."""
    from server_app.workspace import Workspace

    fudws.export(folder, out, recipient=recipient, allow_missing=allow_missing)
    say(f"Wrote {out}. A later erasure cannot reach this copy.")
    if not recipient:
        say("No --recipient is on record, so no report can say who must be told of an erasure.")
    if Workspace(folder).blueprint.norm == "per-silo":
        say("Each silo needs its own statistics: `fudws predict --statistics-from DIR`.", "yellow")
