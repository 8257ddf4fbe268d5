"""`fudws train` and `fudws prepare`."""

from typing import Annotated

from typer import Argument, Option

from fudws_cli.arguments import WorkspaceFolder
from fudws_cli.terminal import say


def train(
    folder: WorkspaceFolder,
    rounds: Annotated[
        int | None, Option(min=0, help="How many more. Default: to the end of the schedule.")
    ] = None,
) -> None:
    """Finish any pending erasure, then train."""
    from fudws_cli.runs import run
    from fudws_cli.views import show_erasures_since, show_status
    from server_app.goals import target_rounds
    from server_app.workspace import Workspace

    workspace = Workspace(folder)
    history, known = workspace.history, len(workspace.ledger.entries)
    with workspace.commanding():
        done = history.current.rounds
        if rounds is None and target_rounds(history, workspace.read_settings(), None) == done:
            say(f"The schedule is finished at round {done}. To go on, give --rounds N.")
        run(workspace, "train", rounds=rounds)
    show_erasures_since(workspace, known)
    show_status(workspace)


def prepare(
    folder: WorkspaceFolder,
    names: Annotated[
        list[str] | None, Argument(metavar="[NAME]...", help="Default: every domain.")
    ] = None,
) -> None:
    """Train standby models now, so that forgetting is instant and exact later."""
    from fudws_cli.runs import run
    from fudws_cli.views import show_erasures_since, show_status
    from server_app.goals import standby_cost, standby_names
    from server_app.run_config import join_names
    from server_app.workspace import Workspace

    workspace = Workspace(folder)
    known = len(workspace.ledger.entries)
    with workspace.commanding():
        chosen = standby_names(workspace.history, names or [])
        cost = standby_cost(workspace, chosen)
        say(
            f"Standbys for {', '.join(chosen)} take {cost.rounds} more rounds, about "
            f"{cost.seconds:,.0f} s of silo compute and {cost.stored_bytes / 1e6:,.1f} MB of "
            "storage. Ctrl-C stops the work, and this command resumes it."
        )
        run(workspace, "prepare", names=join_names(chosen))
    show_erasures_since(workspace, known)
    show_status(workspace)
