"""From the operator's request to its result."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import typer

from fudws_cli.local_silos import delete_old_models, finish_deletions, record_inventories, recount
from fudws_cli.progress import LedgerProgress
from fudws_cli.runs import run
from fudws_cli.terminal import say
from fudws_cli.views import removed_images, show_erasures_since
from fudws_core.audit.verdict import why_untestable
from fudws_core.errors import FudwsError
from fudws_core.methods.table import find_method
from server_app import events
from server_app.erasure import UNTOUCHED, Erasure, erase_at_once, kept_classes
from server_app.requests import (
    check_origin_is_declared,
    collect_simulated_withdrawals,
    draft,
    only_deletions_remain,
    submit,
    take_in,
    unfinished,
)
from server_app.workspace import Busy, Workspace

PLANS = {
    UNTOUCHED: "The model never learned from them, so it stays as it is.",
    "standby": "A standby model that never saw them takes over. That is exact.",
    "retrain": "The model is trained again from the origin. That is exact.",
    "fudws": "Surgery cuts them out and is then tested. If it fails, the model is retrained.",
}


def ask_and_erase(folder: Path, names: list[str], yes: bool, **choices: Any) -> None:
    workspace = Workspace(folder)
    if only_deletions_remain(workspace, names):
        say("That erasure was stopped before it had deleted the old models. Finishing it.")
        show_erasures_since(finish_deletions(workspace, patience=5), workspace.history.last_erasure)
        return
    check_origin_is_declared(workspace, workspace.read_settings())
    preview = recount(finish_deletions(Workspace(folder)))
    requests = draft(preview, names, **choices)
    waiting = unfinished(workspace)
    if all(request in waiting for request in requests) and workspace.busy:
        raise FudwsError(
            "That was requested already, and a running command is carrying it out. Wait for it."
        )
    together = {request.id: request for request in (*waiting, *requests)}
    announce(preview, Erasure(preview.history, list(together.values())))
    if not yes and not confirmed():
        raise FudwsError("Nothing was changed. To go ahead without being asked, add --yes.")
    known = len(workspace.ledger.entries)
    for request in submit(preview, names, **choices):
        see_through(workspace, request)
    show_erasures_since(workspace, known)


def confirmed() -> bool:
    with suppress(typer.Abort):
        return typer.confirm("Go ahead?")
    return False


def announce(workspace: Workspace, erasure: Erasure) -> None:
    history, method = workspace.history, erasure.method
    leavers = ", ".join(sorted(erasure.leavers))
    if leavers:
        say(f"To forget: silo {leavers}.")
    elif removed := history.removed_from(history.current):
        say(f"To forget: {removed_images(removed)}.")
    else:
        say("No silo is known to have removed an image that the model learned from.", "yellow")
    if history.standby_without(erasure.leavers) and not erasure.standby:
        say("The standby cannot take over: it holds images that have been removed since.", "yellow")
    classes, kept = workspace.blueprint.classes, kept_classes(workspace, erasure)
    if leaving := [name for at, name in enumerate(classes) if at not in kept]:
        say(
            f"No remaining silo has these classes, so they leave the model for good, unless you "
            f"give --keep-classes: {', '.join(leaving)}.",
            "yellow",
        )
    scores = history.scores[history.current.number]
    others = {silo: scores[silo] for silo in scores.keys() - erasure.leavers}
    if method == "fudws" and scores and (reason := why_untestable(others)):
        result = (
            "Its verdict will be `unverified`, as you accept."
            if erasure.accept_unverified
            else "The model will be retrained instead, unless you give --accept-unverified."
        )
        say(f"Surgery cannot be tested: {reason}. {result}", "yellow")
    elif method in PLANS or find_method(method).gives_evidence:
        say(PLANS.get(method, PLANS["retrain"]))
    else:
        say(f"'{method}' is not tested, so its verdict will be `unverified`.", "yellow")
    say(
        "Then these are deleted for good: every older model and every other standby at the "
        "coordinator, and the models that the remaining silos hold"
        + ("." if workspace.deployed or not leavers else "; and the leaver's cached images.")
    )


def is_finished(workspace: Workspace, request: events.Request) -> bool:
    return all(other.id != request.id for other in unfinished(workspace))


def see_through(workspace: Workspace, request: events.Request) -> None:
    """Carry the request out, or watch the running command do it; take over if that one ends."""
    while not is_finished(workspace, request):
        try:
            with workspace.commanding():
                if not finish_without_flower(workspace) and not is_finished(workspace, request):
                    run(workspace, "forget")
        except Busy:
            say("The request is accepted. The command that is running will carry it out.")
            watch(workspace, request)


def watch(workspace: Workspace, request: events.Request) -> None:
    def settled() -> bool:
        deleted = workspace.history.deleted_through == workspace.history.last_erasure
        confirmations = workspace.deployed or not workspace.history.unconfirmed
        return is_finished(workspace, request) and deleted and confirmations

    with LedgerProgress(workspace) as progress:
        while not settled():
            progress.update()
            with suppress(Busy), workspace.commanding(0.2), workspace.writing(0.2):
                return


def finish_without_flower(workspace: Workspace) -> bool:
    """A standby's promotion waits for no silo. Deployed silos confirm at their next contact."""
    settings = workspace.read_settings()
    with workspace.writing():
        collect_simulated_withdrawals(workspace)
        take_in(workspace)
        record_inventories(workspace)
        erased = erase_at_once(workspace, settings)
        delete_old_models(workspace)
    return erased
