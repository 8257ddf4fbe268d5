"""`fudws demo` and `fudws demo-data`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from fudws.cli.terminal import say
from fudws_core.errors import FudwsError


def demo(
    folder: Annotated[
        Path | None, Argument(metavar="[WORKSPACE]", help="Default: fudws-demo.")
    ] = None,
) -> None:
    """Train on four built-in digit domains, forget one by FU-DWS surgery, and then exactly."""
    from fudws.api.events import LedgerNews
    from fudws.api.runs import run
    from fudws.cli.progress import showing_progress
    from server_app.demo import ABOUT, LEAVER, create_demo

    for name, about in ABOUT.items():
        say(f"{name}: {about}")
    workspace = create_demo(folder, {})
    say(
        f"Training in {workspace.folder}. Then forgetting {LEAVER} in two ways: by FU-DWS surgery, "
        "which needs nothing prepared, and exactly, from solo models, which is the default.",
        "bold",
    )
    with showing_progress(workspace.folder) as show, workspace.commanding():
        run(LedgerNews(workspace, show), "demo", names=LEAVER)


def demo_data(folder: Annotated[Path, Argument(metavar="DIR")]) -> None:
    """Write the demo's domains to DIR, one .npz file each."""
    from fudws_core.files import write_atomically
    from server_app.demo import ABOUT, demo_domains

    if taken := [name for name in ABOUT if (folder / f"{name}.npz").exists()]:
        raise FudwsError(f"{folder} holds {taken[0]}.npz already. Choose another folder.")
    for name, content in demo_domains().items():
        write_atomically(folder / f"{name}.npz", content)
        say(f"{folder / name}.npz: {ABOUT[name]}")
