"""`fudws withdraw`: the whole silo, or some of its patients."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import fudws
from fudws.cli.arguments import SiloFolder, Yes
from fudws.cli.terminal import say
from fudws_core.errors import count_of


def withdraw(
    folder: SiloFolder = Path(),
    patients: Annotated[
        list[str] | None,
        Option("--patient", metavar="ID", help="Withdraw only this patient. Repeat it for more."),
    ] = None,
    files: Annotated[
        list[Path] | None,
        Option("--image", metavar="FILE", help="Withdraw only this image. Repeat it for more."),
    ] = None,
    yes: Yes = False,
) -> None:
    """Stop all use of this silo's images, or of some, now, and ask that they be forgotten."""
    ask = sys.stdin.isatty() and not yes
    if patients or files:
        withdraw_some(folder, patients or [], files or [], ask)
    else:
        withdraw_all(folder, ask)


def withdraw_some(folder: Path, patients: list[str], files: list[Path], ask: bool) -> None:
    if ask:
        count = fudws.withdraw_images(folder, patients, files, dry_run=True).images
        typer.confirm(f"Withdraw {count_of(count, 'image')} for good?", abort=True)
    done = fudws.withdraw_images(folder, patients, files)
    say(
        f"Withdrew {count_of(done.images, 'image')}. No task will use them again, nor copies of "
        "them, nor a withdrawn patient's later images. Your own files are untouched."
    )
    if done.gone_before:
        say(
            f"{count_of(done.gone_before, 'image')} had left this silo's folder earlier. It no "
            "longer knows whose they were, so they will be erased too, even if they were archived."
        )
    if done.in_the_model is None:
        say(
            "This silo has no record of training any model. If it did train one, and has lost "
            "state/trained, the coordinator will NOT hear of these images: ask the operator to run "
            "`fudws forget WORKSPACE --method solo`.",
            "yellow",
        )
    elif done.in_the_model or done.gone_before:
        say(
            "The model has NOT forgotten them yet. At its next contact the coordinator learns how "
            "many the model holds, and nothing about whose they are. The operator then "
            "finishes the erasure with `fudws forget WORKSPACE`.",
            "yellow",
        )
    elif done.images:
        say("No model has learned from them, so there is nothing to erase.")
    else:
        say("None was left to withdraw. The operator's report shows what has been forgotten.")


def withdraw_all(folder: Path, ask: bool) -> None:
    from client_app.state import SiloState
    from fudws_core.policy import SiloHome

    home = SiloHome(folder)
    if ask:
        typer.confirm("Leave the federation for good?", abort=True)
    SiloState(home).withdraw()
    say("Withdrawn. No task will read this silo's images again, and its image cache is deleted.")
    say(
        "The model has NOT forgotten them yet. The coordinator takes this as a request at its next "
        "contact, so leave the silo running until the operator confirms the erasure.",
        "yellow",
    )
