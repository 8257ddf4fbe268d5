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
    from fudws.cli.views import show_status

    with showing_progress(folder) as show:
        status = fudws.train(folder, rounds, on_event=show)
    show_status(status)


def prepare(
    folder: WorkspaceFolder,
    names: Annotated[
        list[str] | None, Argument(metavar="[NAME]...", help="Default: every domain.")
    ] = None,
) -> None:
    """Train standby models now, so that forgetting is instant and exact later."""
    from fudws.cli.progress import showing_progress
    from fudws.cli.views import show_status

    with showing_progress(folder) as show:
        status = fudws.prepare(folder, names or [], on_event=show)
    show_status(status)
