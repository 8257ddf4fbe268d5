"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

WorkspaceFolder = Annotated[Path, typer.Argument(metavar="WORKSPACE", show_default=False)]
Json = Annotated[bool, typer.Option("--json", help="Print only JSON.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
TaskOption = Annotated[
    str | None,
    typer.Option(
        "--task", help="classification (the default), multilabel, segmentation or module:Task."
    ),
]
AllowMissing = Annotated[
    bool, typer.Option("--allow-missing", help="Go on although a remaining silo is offline.")
]
TrustCode = Annotated[
    bool, typer.Option("--trust-code", help="Run code that the export names or holds.")
]
SiloFolder = Annotated[
    Path, typer.Option("--silo", envvar="FUDWS_SILO", help="The folder that holds silo.toml.")
]


def silo_was_typed(context: typer.Context) -> bool:
    """Otherwise it is only a guess: FUDWS_SILO, or the current folder."""
    return getattr(context.get_parameter_source("silo"), "name", "") == "COMMANDLINE"
