"""`fudws check`: what a silo's folder holds."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from fudws_cli.arguments import SiloFolder

if TYPE_CHECKING:
    from client_app.state import SiloState
    from fudws_core.images import Survey

MOST_IGNORED_SHOWN = 10


def check(
    context: typer.Context,
    folder: Annotated[
        Path, typer.Argument(help="A silo's images: a folder, a CSV manifest or an .npz file.")
    ],
    json_output: Annotated[bool, typer.Option("--json", help="Print JSON only.")] = False,
    classes: Annotated[
        str | None,
        typer.Option(metavar="A,B", help="The federation's classes; any other is a problem."),
    ] = None,
    silo: SiloFolder = Path(),
) -> None:
    """Read every image, count them by class, and list every problem with its remedy."""
    from client_app.trained import count_vanished  # here, so that --help stays quick
    from fudws_core.images import survey

    names = [name.strip() for name in (classes or "").split(",") if name.strip()]
    typed = getattr(context.get_parameter_source("silo"), "name", "") == "COMMANDLINE"
    state = state_for(folder, silo, typed)
    if state and (blueprint := state.memory.blueprint):
        names = names or blueprint.classes
    found = survey(folder, names or None)
    vanished = None
    # A withdrawn silo hears of no later model, so it cannot know what that holds.
    if state and not state.home.withdrawn.exists():
        vanished = count_vanished(state.home, state.memory.lineage, found.ids)
    show_survey(found, vanished, json_output)
    if found.problems:
        raise typer.Exit(1)


def state_for(images: Path, silo: Path, typed: bool) -> "SiloState | None":
    """A silo that was not typed after --silo counts only if these are its images."""
    from client_app.state import SiloState
    from fudws_core.policy import SiloHome

    if not typed and not (silo / "silo.toml").is_file():
        return None
    home = SiloHome(silo)
    return SiloState(home) if typed or home.images.resolve() == images.resolve() else None


def show_survey(found: "Survey", vanished: int | None, json_output: bool) -> None:
    # File names stay as they are: no markup, no emoji codes and no line breaks inside them.
    console = Console(
        stderr=json_output, markup=False, emoji=False, highlight=False, soft_wrap=True
    )
    if found.ignored:
        shown = ", ".join(found.ignored[:MOST_IGNORED_SHOWN])
        more = ", ..." if len(found.ignored) > MOST_IGNORED_SHOWN else ""
        console.print(f"Ignored, as not images ({len(found.ignored)}): {shown}{more}", style="dim")
    if json_output:
        extra = {} if vanished is None else {"vanished_images": vanished}
        typer.echo(json.dumps(found.model_dump(mode="json") | extra, indent=2, ensure_ascii=False))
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
    if vanished:
        console.print(
            f"Images that the model trained on and that are no longer here: {vanished:,}. They "
            "remain in the model. To remove them, the coordinator runs `fudws retrain WORKSPACE`.",
            style="yellow",
        )
    elif vanished == 0:
        console.print("Every image that the model trained on is still here.")
    count = len(found.problems)
    summary = f"{count or 'No'} problem{'' if count == 1 else 's'}."
    console.print(summary, style="red" if count else "green")
