"""`fudws forget` and `fudws retrain`."""

from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import fudws
from fudws.cli.arguments import AllowMissing, WorkspaceFolder, Yes
from fudws.cli.terminal import messages, say

KeepClasses = Annotated[
    bool, Option("--keep-classes", help="Keep classes that no remaining silo has, yet.")
]
DryRun = Annotated[bool, Option("--dry-run", help="Print the plan, and change nothing.")]
PlanAsJson = Annotated[
    bool, Option("--json", help="Print only the plan, as JSON. With --yes, also carry it out.")
]


def forget(
    folder: WorkspaceFolder,
    names: Annotated[
        list[str] | None,
        Argument(
            metavar="[NAME]...",
            help="Domains or single silos. Default: what the silos have withdrawn or removed.",
        ),
    ] = None,
    method: Annotated[
        str | None,
        Option(
            help="solo, retrain, fudws (FU-DWS surgery), ... Default: the quickest exact route."
        ),
    ] = None,
    accept_unverified: Annotated[
        bool,
        Option("--accept-unverified", help="Skip surgery's test, and keep it. Goes on record."),
    ] = False,
    allow_missing: AllowMissing = False,
    keep_classes: KeepClasses = False,
    dry_run: DryRun = False,
    json_output: PlanAsJson = False,
    yes: Yes = False,
    asked_by: Annotated[str, Option(help="Who asked. For the receipt, not the ledger.")] = "",
    case: Annotated[str, Option(help="Your reference. For the receipt, not the ledger.")] = "",
    due: Annotated[
        datetime | None,
        Option(formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help="Default: in 30 days."),
    ] = None,
) -> None:
    """Remove a domain's or a silo's influence, and delete every model that holds it."""
    choices: dict[str, Any] = {
        "accept_unverified": accept_unverified,
        "allow_missing": allow_missing,
    }
    choices |= {"method": method, "keep_classes": keep_classes}
    details = {"asked_by": asked_by, "case": case, "due": due and due.date()}
    ask_and_forget(folder, names or [], dry_run, json_output, yes, details, **choices)


def retrain(
    folder: WorkspaceFolder,
    keep_classes: KeepClasses = False,
    dry_run: DryRun = False,
    json_output: PlanAsJson = False,
    yes: Yes = False,
) -> None:
    """Train again from the start, without images that silos have removed."""
    ask_and_forget(
        folder, [], dry_run, json_output, yes, {}, method="retrain", keep_classes=keep_classes
    )


def ask_and_forget(
    folder: Path,
    names: list[str],
    dry_run: bool,
    as_json: bool,
    yes: bool,
    details: dict[str, Any],
    **choices: Any,
) -> None:
    from fudws.cli.progress import showing_progress

    def tell(plan: "fudws.Plan") -> None:
        if as_json:
            print(plan.model_dump_json(indent=2), flush=True)
        else:
            show_plan(plan)

    def confirm(plan: "fudws.Plan") -> bool:
        tell(plan)
        with suppress(typer.Abort):
            return yes or typer.confirm("Go ahead?")
        return False

    # A program that reads the JSON cannot be asked, so only --yes makes a request.
    if dry_run or (as_json and not yes):
        tell(fudws.plan(folder, names, **choices))
        messages.print("That is only the plan: nothing was changed, and nothing requested.")
        return
    with showing_progress(folder, with_results=not as_json) as show:
        fudws.forget(folder, names, confirm=confirm, on_event=show, **details, **choices)


def show_plan(plan: "fudws.Plan") -> None:
    from fudws.cli.views import removed_images
    from fudws_core.methods.table import REBUILDING
    from server_app.workspace.progress import duration

    if plan.silos:
        say(f"To forget: silo {', '.join(plan.silos)}.")
    if plan.removed_images and (not plan.silos or plan.method in REBUILDING):
        say(f"To forget: {removed_images(plan.removed_images)}.")
    elif not plan.silos:
        say("No silo is known to have removed an image that the model learned from.", "yellow")
    say(plan.explanation, "yellow" if plan.verdict == "unverified" else None)
    say(f"Method: {plan.method}. Verdict to expect: {plan.verdict}.")
    if (cost := plan.cost) and cost.rounds:
        wait = duration(cost.wait_seconds) if cost.wait_seconds else "unknown, as no round has run"
        say(f"Estimated wait: {wait}, with {cost.traffic_bytes / 1e6:,.1f} MB of traffic.")
    elif cost:
        say("That takes no training and no traffic, so it is done at once.")
    if plan.classes_leaving:
        say(
            "No remaining silo has these classes, so they leave the model for good, unless you "
            f"give --keep-classes: {', '.join(plan.classes_leaving)}.",
            "yellow",
        )
    say(
        "Then these are deleted for good: every older model and every other standby at the "
        "coordinator, the remaining silos' copies of them, and a simulated leaver's solo model "
        "and cached images."
    )
