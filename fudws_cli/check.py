"""`fudws check`: what a silo's folder holds."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    from fudws_core.images import Survey

MOST_IGNORED_SHOWN = 10


def check(
    folder: Annotated[
        Path, typer.Argument(help="A silo's images: a folder, a CSV manifest or an .npz file.")
    ],
    json_output: Annotated[bool, typer.Option("--json", help="Print JSON only.")] = False,
    classes: Annotated[
        str | None,
        typer.Option(metavar="A,B", help="The federation's classes; any other is a problem."),
    ] = None,
) -> None:
    """Read every image, count them by class, and list every problem with its remedy."""
    from fudws_core.images import survey  # here, so that --help stays quick

    names = [name.strip() for name in (classes or "").split(",") if name.strip()]
    found = survey(folder, names or None)
    show_survey(found, json_output)
    if found.problems:
        raise typer.Exit(1)


def show_survey(found: "Survey", json_output: bool) -> None:
    # File names stay as they are: no markup, no emoji codes and no line breaks inside them.
    console = Console(
        stderr=json_output, markup=False, emoji=False, highlight=False, soft_wrap=True
    )
    if found.ignored:
        shown = ", ".join(found.ignored[:MOST_IGNORED_SHOWN])
        more = ", ..." if len(found.ignored) > MOST_IGNORED_SHOWN else ""
        console.print(f"Ignored, as not images ({len(found.ignored)}): {shown}{more}", style="dim")
    if json_output:
        typer.echo(found.model_dump_json(indent=2))
        return

    table = Table(show_footer=True)
    table.add_column("Class", "All", overflow="fold")
    table.add_column("Images", f"{found.images:,}", justify="right")
    for name, count in found.classes.items():
        table.add_row(Text(name), f"{count:,}")
    console.print(table)
    for problem in found.problems:
        console.print(Text.assemble((problem.file, "bold"), ": ", (problem.problem, "red")))
        console.print(f"  {problem.remedy}")
    count = len(found.problems)
    summary = f"{count or 'No'} problem{'' if count == 1 else 's'}."
    console.print(summary, style="red" if count else "green")
