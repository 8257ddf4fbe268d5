"""`fudws.plan` and `fudws.forget`: from the operator's request to its result."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import TypedDict, Unpack

from fudws.api import local_silos, runs
from fudws.api.errors import our_errors
from fudws.api.events import LedgerNews, Listener, Remark, ignore
from fudws.api.workspaces import up_to_date
from fudws.runtime.monitoring.last_run import noting_failure
from fudws_core.errors import FudwsError
from server_app.workspace import Busy, Workspace, events
from server_app.workspace.cases import new_case
from server_app.workspace.erasure import erase_at_once
from server_app.workspace.plan import Plan, make_plan
from server_app.workspace.requests import (
    check_origin_is_declared,
    collect_simulated_withdrawals,
    draft,
    only_deletions_remain,
    submit,
    take_in,
    unfinished,
)
from server_app.workspace.status import Status, read_status


class Choices(TypedDict, total=False):
    """The options of `fudws forget`."""

    method: str | None
    accept_unverified: bool
    allow_missing: bool
    keep_classes: bool


@our_errors()
def plan(workspace: str | Path, names: str | Sequence[str], **choices: Unpack[Choices]) -> Plan:
    """What `forget` would do, with any requests that are pending. It makes no request."""
    names = [names] if isinstance(names, str) else names
    return plan_in(local_silos.recount(Workspace(workspace)), names, choices)


def plan_in(workspace: Workspace, names: Sequence[str], choices: Choices) -> Plan:
    check_origin_is_declared(workspace, settings := workspace.read_settings())
    requests, waiting = draft(workspace, names, **choices), unfinished(workspace)
    if all(request in waiting for request in requests) and workspace.busy:
        raise FudwsError(
            "That was requested already, and a running command is carrying it out. Wait for it."
        )
    together = {request.id: request for request in (*waiting, *requests)}
    return make_plan(workspace, settings, list(together.values()))


@our_errors()
def forget(
    workspace: str | Path,
    names: str | Sequence[str],
    *,
    asked_by: str = "",
    case: str = "",
    due: date | None = None,
    confirm: Callable[[Plan], bool] = lambda plan: True,
    on_event: Listener = ignore,
    **choices: Unpack[Choices],
) -> Status:
    """Take these domains or silos out of the model, and delete every model that holds them.

    With no names it takes out the images that silos have withdrawn or removed, and finishes
    whatever is pending. The request is `due` in 30 days unless you give a date.
    """
    if due is not None and type(due) is not date:
        raise FudwsError("Give `due` as a datetime.date, such as date(2030, 1, 31).")
    details = new_case(asked_by, case)
    names = [names] if isinstance(names, str) else names
    opened = Workspace(workspace)
    if only_deletions_remain(opened, names, choices.get("method")):
        on_event(
            Remark("That erasure was stopped before it had deleted the old models. Finishing it.")
        )
        return read_status(local_silos.finish_deletions(opened, patience=5))
    if not names and opened.deployed and not unfinished(opened):
        with suppress(Busy), opened.commanding():
            runs.run(LedgerNews(opened, on_event), "contact")
    preview = up_to_date(workspace)
    if not confirm(plan_in(preview, names, choices)):
        raise FudwsError("Nothing was changed. To go ahead without being asked, add --yes.")
    opened.refresh()
    news = LedgerNews(opened, on_event)
    carry_out(news, submit(preview, names, details, due, **choices))
    return read_status(opened)


def carry_out(news: LedgerNews, requests: Sequence[events.Request]) -> None:
    """Requests that have been submitted."""
    news.tell_webhook()
    try:
        for request in requests:
            see_through(news, request)
        news.deliver()
    finally:
        news.tell_webhook()


def is_finished(workspace: Workspace, request: events.Request) -> bool:
    return all(other.id != request.id for other in unfinished(workspace))


def see_through(news: LedgerNews, request: events.Request) -> None:
    """Carry the request out, or watch the running command do it; take over if that one ends."""
    workspace = news.workspace
    while not is_finished(workspace, request):
        try:
            with workspace.commanding():
                if not finish_without_flower(workspace) and not is_finished(workspace, request):
                    runs.run(news, "forget")
        except Busy:
            news.on_event(
                Remark("The request is accepted. The command that is running will carry it out.")
            )
            watch(news, request)


def watch(news: LedgerNews, request: events.Request) -> None:
    workspace = news.workspace
    while not is_finished(workspace, request) or workspace.has_deletions_to_finish:
        news.deliver()
        with suppress(Busy), workspace.commanding(0.2), workspace.writing(0.2):
            return


def finish_without_flower(workspace: Workspace) -> bool:
    """A standby's promotion waits for no silo. Deployed silos confirm at their next contact."""
    with noting_failure(workspace, "forget"), workspace.writing():
        settings = workspace.read_settings()
        collect_simulated_withdrawals(workspace)
        take_in(workspace)
        local_silos.record_inventories(workspace)
        erased = erase_at_once(workspace, settings)
        local_silos.delete_old_models(workspace)
    return erased
