"""`fudws check`: what a silo's folder holds."""

from collections import Counter
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Table
from rich.text import Text

import fudws
from fudws.cli.arguments import Json, SiloFolder, TaskOption, silo_was_typed
from fudws.cli.terminal import console, messages, say

if TYPE_CHECKING:
    from fudws_core.images import Problem, Survey

MOST_IGNORED_SHOWN = 10
MOST_OF_A_KIND = 20


def check(
    context: typer.Context,
    folder: Annotated[
        Path, typer.Argument(help="A silo's images: a folder, table, description or .npz file.")
    ],
    json_output: Json = False,
    classes: Annotated[
        str | None,
        typer.Option(metavar="A,B", help="The federation's classes; any other is a problem."),
    ] = None,
    task: TaskOption = None,
    silo: SiloFolder = Path(),
    describe: Annotated[
        Path | None,
        typer.Option(metavar="FILE.toml", help="Write how the images are read to a file to edit."),
    ] = None,
    preview: Annotated[
        Path | None,
        typer.Option(metavar="FILE.png", help="Draw some of each class, as the model sees them."),
    ] = None,
) -> None:
    """Read every image, say how it was read, and list every problem with its remedy."""
    from fudws_core.images.description import DESCRIPTION_FILE
    from fudws_core.policy import SiloHome
    from server_app.run_config import split_names

    # A silo that was not typed after --silo counts only if these are its images.
    own = (silo / "silo.toml").is_file() and SiloHome(silo).images.resolve() == folder.resolve()
    names = [name for name in split_names(classes or "") if name]
    state = silo if own or silo_was_typed(context) else None
    found = fudws.check(folder, names, task=task, silo=state, describe_in=describe, preview=preview)
    show_survey(found, json_output)
    asides = messages if json_output else console
    if preview and found.images:
        asides.print(f"Drew {preview}.", soft_wrap=True)
    if describe:
        is_found = describe.resolve() == (folder / DESCRIPTION_FILE).resolve()
        use = "It is followed from now on" if is_found else "To use it, give it as the images"
        asides.print(f"Wrote {describe}. Correct whatever is wrong in it. {use}.", soft_wrap=True)
    if found.problems:
        raise typer.Exit(1)


def show_survey(found: "Survey", json_output: bool) -> None:
    vanished, asides = found.vanished_images, messages if json_output else console
    for sentence in found.reading:
        asides.print(sentence, soft_wrap=True)
    if found.ignored:
        shown = ", ".join(found.ignored[:MOST_IGNORED_SHOWN])
        more = ", ..." if len(found.ignored) > MOST_IGNORED_SHOWN else ""
        ignored = f"Ignored, as not images ({len(found.ignored)}): {shown}{more}"
        asides.print(ignored, style="dim", soft_wrap=True)
    if json_output:
        typer.echo(found.model_dump_json(indent=2, exclude_none=True))
        return

    table = Table(show_footer=True)
    table.add_column("Class", "All", overflow="fold")
    table.add_column("Images", f"{found.images:,}", justify="right")
    for name, count in found.classes.items():
        table.add_row(Text(name), f"{count:,}")
    console.print(table)
    say(f"Patients: {found.patients:,}. Held-out images: {found.held_out:,}.")
    show_problems(found.problems)
    if vanished:
        say(
            f"Images that the model trained on and that are no longer here: {vanished:,}. They "
            "remain in the model. To remove them, the coordinator runs `fudws forget WORKSPACE`. "
            "If they were only archived, and may stay in it, run `fudws silo archive`.",
            "yellow",
        )
    elif vanished == 0:
        say("Every image that the model trained on is still here, or archived.")
    count = len(found.problems)
    summary = f"{count or 'No'} problem{'' if count == 1 else 's'}."
    say(summary, "red" if count else "green")


def show_problems(problems: "list[Problem]") -> None:
    """Thousands of one kind would bury the others."""
    counts = Counter(problem.kind for problem in problems)
    for kind, count in counts.items():
        for problem in islice((each for each in problems if each.kind is kind), MOST_OF_A_KIND):
            line = Text.assemble((problem.file, "bold"), ": ", (problem.problem, "red"))
            console.print(line, soft_wrap=True)
        if count > MOST_OF_A_KIND:
            say(f"... and {count - MOST_OF_A_KIND:,} more like these. --json lists them all.")
        say(f"  {kind.remedy}")
