"""`fudws status`."""

from fudws_cli.arguments import Json, WorkspaceFolder


def status(folder: WorkspaceFolder, json_output: Json = False) -> None:
    """Show the model, who is in it, and who has been forgotten."""
    from fudws_cli.local_silos import finish_deletions, recount
    from fudws_cli.views import show_status
    from server_app.status import read_status
    from server_app.workspace import Workspace

    workspace = recount(finish_deletions(Workspace(folder)))
    if json_output:
        print(read_status(workspace).model_dump_json(indent=2))
    else:
        show_status(workspace)
