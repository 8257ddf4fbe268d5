"""`fudws console`."""

from typing import Annotated

from typer import Option

from fudws.cli.arguments import WorkspaceFolder
from fudws.cli.terminal import say, show_log


def console(
    folder: WorkspaceFolder,
    port: Annotated[
        int, Option(min=0, max=65535, envvar="FUDWS_CONSOLE_PORT", help="0 takes any free port.")
    ] = 9094,
    in_container: Annotated[
        bool,
        Option(
            "--in-container",
            help="Listen on every interface, for a port that is published on the host's loopback.",
        ),
    ] = False,
) -> None:
    """Serve the operator's web pages, and a read-only copy for a data-protection officer."""
    import python_multipart  # noqa: F401  (FastAPI's own error would not name the extra)

    from fudws.console.access import Tokens
    from fudws.console.app import console_app
    from fudws.runtime.web import listen_on, serve_http
    from fudws_core.addresses import Address
    from server_app.workspace import Workspace

    tokens = Tokens()
    app = console_app(Workspace(folder), tokens)
    with listen_on(Address("0.0.0.0" if in_container else "127.0.0.1", port)) as listener:
        site = f"http://127.0.0.1:{listener.getsockname()[1]}"
        say(f"Operator:  {site}/{tokens.operator}/")
        say(f"Read-only: {site}/{tokens.officer}/")
        say("Each address is a password, and lasts until you stop this command.", "yellow")
        show_log()
        serve_http(app, listener)
