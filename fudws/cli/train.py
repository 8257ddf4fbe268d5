"""`fudws train` and `fudws prepare`."""

from typing import Annotated

from typer import Argument, Option

import fudws
from fudws.cli.arguments import WorkspaceFolder


def train(
    folder: WorkspaceFolder,
    rounds: Annotated[
        int | None, Option(min=0, help="How many more. Default: to the end of the schedule.")
    ] = None,
) -> None:
    """Finish any pending erasure, then train."""
    from fudws.cli.progress import showing_progress
    from fudws.cli.views import show_gains, show_status

    with showing_progress(folder) as show:
        status = fudws.train(folder, rounds, on_event=show)
    show_status(status)
    show_gains(folder)


def prepare(
    folder: WorkspaceFolder,
    names: Annotated[
        list[str] | None, Argument(metavar="[NAME]...", help="Default: every domain.")
    ] = None,
    solo_only: Annotated[
        bool, Option("--solo-only", help="Train the solo models that silos lack, and no standby.")
    ] = False,
) -> None:
    """Train solo models, which make an exact erasure quick, and standbys, which make it instant."""
    from fudws.cli.progress import showing_progress
    from fudws.cli.views import show_status

    with showing_progress(folder) as show:
        status = fudws.prepare(folder, names or [], solo_only=solo_only, on_event=show)
    show_status(status)
