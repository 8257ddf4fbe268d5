"""`fudws forget` and `fudws retrain`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import fudws
from fudws.cli.arguments import AllowMissing, WorkspaceFolder, Yes
from fudws.cli.terminal import say

KeepClasses = Annotated[
    bool, Option("--keep-classes", help="Keep classes that no remaining silo has, yet.")
]


def forget(
    folder: WorkspaceFolder,
    names: Annotated[list[str], Argument(metavar="NAME...", help="Domains or single silos.")],
    method: Annotated[
        str | None,
        Option(
            help="fudws, retrain, fudws-paper, ... Default: a standby if there is one, or fudws."
        ),
    ] = None,
    accept_unverified: Annotated[
        bool,
        Option("--accept-unverified", help="Keep a surgery that cannot be tested. Goes on record."),
    ] = False,
    allow_missing: AllowMissing = False,
    keep_classes: KeepClasses = False,
    yes: Yes = False,
) -> None:
    """Remove a domain's or a silo's influence, and delete every model that holds it."""
    choices = {"accept_unverified": accept_unverified, "allow_missing": allow_missing}
    ask_and_forget(folder, names, yes, method=method, keep_classes=keep_classes, **choices)


def retrain(folder: WorkspaceFolder, keep_classes: KeepClasses = False, yes: Yes = False) -> None:
    """Train again from the start, without images that silos have removed."""
    ask_and_forget(folder, [], yes, method="retrain", keep_classes=keep_classes)


def ask_and_forget(folder: Path, names: list[str], yes: bool, **choices: Any) -> None:
    from fudws.cli.progress import showing_progress

    def confirm(plan: "fudws.Plan") -> bool:
        show_plan(plan)
        with suppress(typer.Abort):
            return yes or typer.confirm("Go ahead?")
        return False

    with showing_progress(folder) as show:
        fudws.forget(folder, names, confirm=confirm, on_event=show, **choices)


def show_plan(plan: "fudws.Plan") -> None:
    from fudws.cli.views import removed_images

    if plan.silos:
        say(f"To forget: silo {', '.join(plan.silos)}.")
    elif plan.removed_images:
        say(f"To forget: {removed_images(plan.removed_images)}.")
    else:
        say("No silo is known to have removed an image that the model learned from.", "yellow")
    say(plan.explanation, "yellow" if plan.verdict == "unverified" else None)
    if (cost := plan.cost) and cost.rounds:
        say(
            f"That takes {cost.rounds} rounds, about {cost.silo_seconds:,.0f} s of the silos' "
            f"compute and {cost.traffic_bytes / 1e6:,.0f} MB of traffic."
        )
    if plan.classes_leaving:
        say(
            "No remaining silo has these classes, so they leave the model for good, unless you "
            f"give --keep-classes: {', '.join(plan.classes_leaving)}.",
            "yellow",
        )
    say(
        "Then these are deleted for good: every older model and every other standby at the "
        "coordinator, the models that the remaining silos hold, and a simulated leaver's cached "
        "images."
    )
