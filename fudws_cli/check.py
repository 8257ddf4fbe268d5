"""`fudws check`: what a silo's folder holds."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Table
from rich.text import Text

from fudws_cli.arguments import Json, SiloFolder, silo_was_typed
from fudws_cli.terminal import console, messages, say

if TYPE_CHECKING:
    from client_app.state import SiloState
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
    from client_app.trained import count_gone  # here, so that --help stays quick
    from fudws_core.images import survey
    from server_app.run_config import split_names

    names = [name for name in split_names(classes or "") if name]
    state = state_for(folder, silo, silo_was_typed(context))
    if state and (blueprint := state.memory.blueprint):
        names = names or blueprint.classes
    found = survey(folder, names or None)
    vanished = None
    # A withdrawn silo hears of no later model, so it cannot know what that holds.
    if state and not state.home.withdrawn.exists():
        vanished = count_gone(state.home, state.memory.lineage, found.ids)[0]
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
    if found.ignored:
        shown = ", ".join(found.ignored[:MOST_IGNORED_SHOWN])
        more = ", ..." if len(found.ignored) > MOST_IGNORED_SHOWN else ""
        ignored = f"Ignored, as not images ({len(found.ignored)}): {shown}{more}"
        (messages if json_output else console).print(ignored, style="dim", soft_wrap=True)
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
