"""The table of commands, and the one place where errors become messages."""

import atexit
import gc
import os
import signal
import sys
from typing import Annotated

import typer
import typer.core

from fudws_cli.check import check
from fudws_cli.compare.command import compare
from fudws_cli.coordinator.commands import add, list_silos, renew, serve
from fudws_cli.demo import demo, demo_data
from fudws_cli.export import export
from fudws_cli.forget import forget, retrain
from fudws_cli.init import init
from fudws_cli.predict import predict
from fudws_cli.report import check_report, report
from fudws_cli.silo.commands import approve, archive, doctor, keygen, run, withdraw
from fudws_cli.status import status
from fudws_cli.terminal import messages
from fudws_cli.train import prepare, train
from fudws_cli.verify import verify
from fudws_core.errors import FudwsError, explain
from fudws_core.offline import QUIET_ENVIRONMENT

EXTRAS = {
    "ray": "simulation",
    "sklearn": "demo",
    "mlxtend": "demo",
    "matplotlib": "reports",
    "jinja2": "reports",
}

# With rich installed, typer escapes the brackets in plain help too: "\[required]".
typer.core.HAS_RICH = False

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    demo,
    demo_data,
    init,
    train,
    forget,
    prepare,
    retrain,
    status,
    report,
    check_report,
    export,
    predict,
    check,
    verify,
    compare,
    serve,
    renew,
    withdraw,
):
    app.command()(command)

silo = typer.Typer(help="Enrol silos, or be one.", no_args_is_help=True, rich_markup_mode=None)
app.add_typer(silo, name="silo")
silo.command("list")(list_silos)
for silo_command in (add, keygen, approve, archive, doctor, run):
    silo.command()(silo_command)


def show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"fudws {version('fudws')}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool, typer.Option("--version", callback=show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Train one image model across hospitals, and forget any of them on request."""


def main() -> None:
    os.environ.update(QUIET_ENVIRONMENT)
    # Imports make many objects and little garbage: collecting is a fifth of a quick command.
    gc.set_threshold(50_000)
    # So is the last collection, but without that triton prints a list of "leaked" objects.
    atexit.register(lambda: gc.unfreeze() if "triton" in sys.modules else gc.freeze())
    # A command that a script starts in the background would otherwise ignore Ctrl-C.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        return app()
    except (FudwsError, OSError) as error:
        message = explain(error)
    except ModuleNotFoundError as error:
        extra = EXTRAS.get(str(error.name).split(".")[0])
        if extra is None:
            raise
        message = f"This needs {error.name}. Install fudws with its '{extra}' extra."
    messages.print(f"Error: {message}", style="red", soft_wrap=True)
    sys.exit(1)
