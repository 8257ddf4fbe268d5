"""From the operator's request to its result."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import typer

from client_app.state import SiloState
from fudws_cli.progress import LedgerProgress
from fudws_cli.runs import run
from fudws_cli.terminal import say
from fudws_cli.views import show_erasures_since
from fudws_core.audit.verdict import why_untestable
from fudws_core.errors import FudwsError
from fudws_core.methods.table import find_method
from server_app import events
from server_app.erasure import UNTOUCHED, Erasure, erase_at_once
from server_app.requests import collect_simulated_withdrawals, draft, submit, unfinished
from server_app.tasks import task_for
from server_app.workspace import Busy, Workspace

PLANS = {
    UNTOUCHED: "The model never learned from them, so it stays as it is.",
    "standby": "A standby model that never saw them takes over. That is exact.",
    "retrain": "The model is trained again from the origin. That is exact.",
    "fudws": "Surgery cuts them out and is then tested. If it fails, the model is retrained.",
}


def ask_and_erase(folder: Path, names: list[str], yes: bool, **choices: Any) -> None:
    workspace = Workspace(folder)
    workspace.read_settings()
    requests = draft(workspace, names, **choices)
    waiting = unfinished(workspace)
    if all(request in waiting for request in requests) and workspace.busy:
        raise FudwsError("That was requested already, and a running command is carrying it out.")
    together = {request.id: request for request in (*waiting, *requests)}
    announce(workspace, Erasure(workspace.history, list(together.values())))
    if not yes and not confirmed():
        raise FudwsError("Nothing was changed. To go ahead without being asked, add --yes.")
    known = len(workspace.ledger.entries)
    for request in submit(workspace, names, **choices):
        see_through(workspace, request)
    show_erasures_since(workspace, known)


def confirmed() -> bool:
    with suppress(typer.Abort):
        return typer.confirm("Go ahead?")
    return False


def announce(workspace: Workspace, erasure: Erasure) -> None:
    history, method = workspace.history, erasure.method
    leavers = ", ".join(sorted(erasure.leavers))
    say(f"To forget: {f'silo {leavers}' if leavers else 'images that have left their silos'}.")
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
    settings, history = workspace.read_settings(), workspace.history
    with workspace.writing():
        collect_simulated_withdrawals(workspace)
        if not erase_at_once(workspace, settings):
            return False
        for silo in [] if workspace.deployed else history.unconfirmed:
            state = SiloState(workspace.simulated_home(silo))
            with state.locked():
                state.follow(task_for(workspace, settings, silo))
            workspace.record(events.Confirmed(erasure=history.last_erasure, silo=silo))
    return True
