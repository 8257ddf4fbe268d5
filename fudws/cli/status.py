"""`fudws status`."""

import fudws
from fudws.cli.arguments import Json, WorkspaceFolder


def status(folder: WorkspaceFolder, json_output: Json = False) -> None:
    """Show the model, who is in it, and who has been forgotten."""
    from fudws.cli.views import show_status

    if json_output:
        print(fudws.status(folder).model_dump_json(indent=2))
    else:
        show_status(fudws.status(folder))
