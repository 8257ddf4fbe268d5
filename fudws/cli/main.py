"""The table of commands, and the one place where errors become messages."""

import atexit
import gc
import os
import signal
import sys
from typing import Annotated

import typer
import typer.core

from fudws.api.errors import our_errors
from fudws.cli.check import check
from fudws.cli.compare import compare
from fudws.cli.console import console
from fudws.cli.coordinator import add, health, list_silos, renew, revoke, serve
from fudws.cli.demo import demo, demo_data
from fudws.cli.evaluate import curves, evaluate
from fudws.cli.export import export
from fudws.cli.forget import forget, retrain
from fudws.cli.init import add_class, init
from fudws.cli.predict import predict
from fudws.cli.report import check_report, receipt, report
from fudws.cli.silo import approve, archive, doctor, keygen, pin, run
from fudws.cli.status import status
from fudws.cli.terminal import messages
from fudws.cli.train import prepare, train
from fudws.cli.verify import verify
from fudws.cli.withdraw import withdraw
from fudws.runtime.flower.offline import QUIET_ENVIRONMENT
from fudws_core.errors import FudwsError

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
    add_class,
    train,
    forget,
    prepare,
    retrain,
    status,
    evaluate,
    curves,
    report,
    receipt,
    check_report,
    export,
    predict,
    check,
    verify,
    compare,
    serve,
    console,
    health,
    renew,
    withdraw,
):
    app.command()(command)

silo = typer.Typer(help="Enrol silos, or be one.", no_args_is_help=True, rich_markup_mode=None)
app.add_typer(silo, name="silo")
silo.command("list")(list_silos)
for silo_command in (add, revoke, keygen, approve, pin, archive, doctor, run):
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
        with our_errors():
            app()
    except FudwsError as error:
        messages.print(f"Error: {error}", style="red", soft_wrap=True)
        sys.exit(1)
