"""`fudws check`: what a silo's folder holds."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Table
from rich.text import Text

import fudws
from fudws.cli.arguments import Json, SiloFolder, silo_was_typed
from fudws.cli.terminal import console, messages, say

if TYPE_CHECKING:
    from fudws_core.images import Survey

MOST_IGNORED_SHOWN = 10


def check(
    context: typer.Context,
    folder: Annotated[
        Path, typer.Argument(help="A silo's images: a folder, a CSV manifest or an .npz file.")
    ],
    json_output: Json = False,
    classes: Annotated[
        str | None,
        typer.Option(metavar="A,B", help="The federation's classes; any other is a problem."),
    ] = None,
    silo: SiloFolder = Path(),
) -> None:
    """Read every image, count them by class, and list every problem with its remedy."""
    from fudws_core.policy import SiloHome
    from server_app.run_config import split_names

    # A silo that was not typed after --silo counts only if these are its images.
    own = (silo / "silo.toml").is_file() and SiloHome(silo).images.resolve() == folder.resolve()
    names = [name for name in split_names(classes or "") if name]
    found = fudws.check(folder, names, silo=silo if own or silo_was_typed(context) else None)
    show_survey(found, json_output)
    if found.problems:
        raise typer.Exit(1)


def show_survey(found: "Survey", json_output: bool) -> None:
    vanished = found.vanished_images
    if found.ignored:
        shown = ", ".join(found.ignored[:MOST_IGNORED_SHOWN])
        more = ", ..." if len(found.ignored) > MOST_IGNORED_SHOWN else ""
        ignored = f"Ignored, as not images ({len(found.ignored)}): {shown}{more}"
        (messages if json_output else console).print(ignored, style="dim", soft_wrap=True)
    if json_output:
        typer.echo(found.model_dump_json(indent=2, exclude_none=True))
        return

    table = Table(show_footer=True)
    table.add_column("Class", "All", overflow="fold")
    table.add_column("Images", f"{found.images:,}", justify="right")
    for name, count in found.classes.items():
        table.add_row(Text(name), f"{count:,}")
    console.print(table)
    for problem in found.problems:
        line = Text.assemble((problem.file, "bold"), ": ", (problem.problem, "red"))
        console.print(line, soft_wrap=True)
        say(f"  {problem.remedy}")
    if vanished:
        say(
            f"Images that the model trained on and that are no longer here: {vanished:,}. They "
            "remain in the model. To remove them, the coordinator runs `fudws retrain WORKSPACE`. "
            "If they were only archived, and may stay in it, run `fudws silo archive`.",
            "yellow",
        )
    elif vanished == 0:
        say("Every image that the model trained on is still here, or archived.")
    count = len(found.problems)
    summary = f"{count or 'No'} problem{'' if count == 1 else 's'}."
    say(summary, "red" if count else "green")
