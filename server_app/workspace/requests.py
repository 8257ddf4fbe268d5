"""Requests to forget. They go to an inbox, without the writer's lock, so they can come any time."""

import secrets
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from datetime import UTC, date, datetime, timedelta
from typing import Any

from fudws_core.errors import FudwsError
from fudws_core.files import delete, write_atomically
from fudws_core.methods.table import REBUILDING, find_method
from fudws_core.records import read_json
from fudws_core.settings import Settings
from server_app.workspace import Workspace, hold
from server_app.workspace.cases import CaseDetails, fill_in_case
from server_app.workspace.events import Request
from server_app.workspace.history import History

TIME_TO_ANSWER = timedelta(days=30)


def inbox_lock(workspace: Workspace) -> AbstractContextManager[None]:
    """Keeps two requests, or a request and an export, from passing each other's checks."""
    return hold(workspace.folder / "inbox.lock", patience=120)


def in_inbox(workspace: Workspace) -> list[Request]:
    found = []
    for path in workspace.inbox.glob("*.json"):
        with suppress(FileNotFoundError):  # the writer has just moved it to the ledger
            found.append(read_json(path, Request, "Delete it, and make that request again."))
    return sorted(found, key=lambda request: request.time)


def unfinished(workspace: Workspace) -> list[Request]:
    """Inbox first, then ledger: a request on its way from one to the other is not missed."""
    waiting = in_inbox(workspace)
    workspace.refresh()
    done = {notice.request for notice in workspace.history.notices}
    by_id = {request.id: request for request in (*workspace.history.pending, *waiting)}
    return [request for request in by_id.values() if request.id not in done]


def usual_due_date() -> date:
    return datetime.now(UTC).date() + TIME_TO_ANSWER


def new_request(names: Sequence[str], silos: Sequence[str], **details: object) -> Request:
    fresh = {"id": secrets.token_hex(8), "time": datetime.now(UTC), "due": usual_due_date()}
    return Request.model_validate({**fresh, "names": names, "silos": sorted(silos), **details})


def has_removed_images(workspace: Workspace) -> bool:
    """Whether there is anything for a request without names to forget."""
    asked = any(not request.names for request in unfinished(workspace))
    return asked or bool(workspace.history.removed_from_any)


def check_method(workspace: Workspace, method: str, accept_unverified: bool) -> None:
    disposable = workspace.disposable
    if workspace.history.has_frozen_backbone and method not in REBUILDING:
        raise FudwsError(
            "With a frozen backbone only the last layer has learned anything, and the silos fit it "
            "again, exactly, in seconds. Leave out --method."
        )
    if method in REBUILDING:  # looking them up would import torch, and keep the user waiting
        return
    if ":" in method and not disposable:
        raise FudwsError("Your own methods run only in `fudws compare`. Choose a built-in one.")
    found = find_method(method)
    if found.settings:
        found.settings.of(workspace.read_settings())
    if not (disposable or found.gives_evidence or accept_unverified):
        raise FudwsError(
            f"'{method}' does not test its result, so much of the leaver's influence may remain. "
            "Leave out --method, or add --accept-unverified, which goes on record."
        )
    if found.needs_history and not workspace.history.updates_kept:
        raise FudwsError(
            f"'{method}' replays the silos' past updates. They keep those only with keep-history = "
            "true from the first round, and delete them at an erasure. Choose another method."
        )


def check_origin_is_declared(workspace: Workspace, settings: Settings) -> None:
    """Format 1 took any weights for its origin, and a verdict rests on who trained them."""
    created = workspace.history.created
    if created.format > 1 or settings.trained_by == "none" or workspace.history.declared:
        return
    given = bool(settings.weights)
    if not given and ":" in settings.model:
        from fudws_core.models.origin import loads_own_weights

        given = loads_own_weights(settings.model, len(created.blueprint.classes))
    if given:
        raise FudwsError(
            f"This model started from the weights of {settings.weights or settings.model}, which "
            "no erasure reaches. If no image of any silo helped to train them, add the line "
            f'trained-by = "none" to {workspace.folder / "fudws.toml"} and run the command '
            "again. Otherwise nobody can be forgotten from it: start a new workspace."
        )


def check_silos_see_removals(workspace: Workspace) -> None:
    """Format 1 dealt copies of a domain's images, and did not record where they came from."""
    created, history = workspace.history.created, workspace.history
    copies = created.format == 1 and created.fixed["silos_per_domain"] > 1
    if copies and not history.removed_from(history.current):
        raise FudwsError(
            "These silos hold copies of their images, so they cannot see what you removed from "
            "the data folder. Take those images out of silos/*/images.npz in the workspace too, "
            "or make a new workspace, whose silos read the folder itself."
        )


def only_deletions_remain(workspace: Workspace, names: Sequence[str], method: str | None) -> bool:
    """Whether an erasure of these names was stopped between its commit and its deletions."""
    waiting, history = unfinished(workspace), workspace.history
    if waiting or not names or not history.erasures:
        return False
    last = history.erasures[history.last_erasure]
    same = set(names) == {name for notice in last.notices for name in notice.names}
    same &= method not in REBUILDING or last.verdict == "exact"
    return same and workspace.has_deletions_to_finish


def draft(
    workspace: Workspace,
    names: Sequence[str],
    method: str | None = None,
    accept_unverified: bool = False,
    allow_missing: bool = False,
    keep_classes: bool = False,
) -> list[Request]:
    """Check a request and change nothing. Pending ones that it repeats are taken up again."""
    waiting, history = unfinished(workspace), workspace.history
    names = list(dict.fromkeys(names))
    if not names and not method and waiting and not history.removed_from_any:
        return waiting
    if not names and method not in (None, *REBUILDING):
        raise FudwsError(
            f"'{method}' cannot take single images out of a model. Name a domain or silo to "
            "forget, or leave out --method."
        )
    if not names and not method and not has_removed_images(workspace):
        raise FudwsError(
            "Name at least one domain or silo to forget. No silo has reported that images which "
            "the model learned from were withdrawn or removed."
        )
    if not names:
        check_silos_see_removals(workspace)
    if method:
        check_method(workspace, method, accept_unverified)
    silos = {silo for name in names for silo in silos_to_forget(history, name, method)}
    choices = {
        "method": method,
        "accept_unverified": accept_unverified,
        "allow_missing": allow_missing,
        "keep_classes": keep_classes,
    }
    given = {key: value for key, value in choices.items() if value}
    repeated = [r.model_copy(update=given) for r in repeated_by(silos, waiting)]
    taken_up = {silo for request in repeated for silo in request.silos}
    if repeated and taken_up == silos:
        return repeated
    leaving = silos.union(*(request.silos for request in waiting))
    # A first round may be under way, and must then be discarded.
    if not (history.current.rounds or history.planned_rounds or workspace.busy):
        raise FudwsError("The model is untrained, so there is nothing to forget. Train it first.")
    if leaving.issuperset(history.remaining):
        raise FudwsError(
            "That would forget the last domain. To end the federation, delete its workspace."
            if history.remaining or not history.adoption
            else "The silos that stay do the work, and none has joined yet. Run `fudws silo add`."
        )
    standby = history.standby_without(leaving)
    if method == "standby" and not history.usable_standby(leaving):
        but = " but one that holds images which have been removed since" if standby else ""
        raise FudwsError(
            f"There is no standby for that{but}. Run `fudws prepare`, or leave out --method."
        )
    names = [name for name in names if all(name not in r.names for r in repeated)]
    rest = {silo for name in names for silo in silos_to_forget(history, name, method)}
    return [*repeated, new_request(names, list(rest), **choices)]


def repeated_by(silos: set[str], waiting: Sequence[Request]) -> list[Request]:
    for request in waiting:
        if silos.intersection(request.silos) and not silos.issuperset(request.silos):
            raise FudwsError(
                f"A request to forget {', '.join(request.names)} is pending already. To take it "
                "up again, give all of its names."
            )
    return [r for r in waiting if silos.issuperset(r.silos) and bool(r.silos) == bool(silos)]


def silos_to_forget(history: History, name: str, method: str | None) -> set[str]:
    silos = set(history.silos_named(name))
    if present := silos - history.erased_silos:
        return present
    if history.current.silos.isdisjoint(silos):
        raise FudwsError(f"'{name}' is already forgotten, exactly. There is nothing more to do.")
    if method not in REBUILDING:
        raise FudwsError(
            f"'{name}' is already forgotten, but not exactly. --method solo or --method retrain "
            "would make that exact."
        )
    return silos


def deposit(workspace: Workspace, request: Request) -> None:
    """Once this returns, the request cannot be lost."""
    write_atomically(workspace.inbox / f"{request.id}.json", request.model_dump_json().encode())


def submit(
    workspace: Workspace,
    names: Sequence[str],
    case: CaseDetails | None = None,
    due: date | None = None,
    **choices: Any,
) -> list[Request]:
    """`draft` and `deposit` as one step."""
    with inbox_lock(workspace):
        requests = draft(workspace, names, **choices)
        if due:
            requests = [request.model_copy(update={"due": due}) for request in requests]
        for request in requests:
            if case:
                fill_in_case(workspace, request.id, case)
            deposit(workspace, request)
    return requests


def take_in(workspace: Workspace) -> bool:
    """Move the inbox into the ledger, and say whether anything was new. For the writer only."""
    news = False
    for request in in_inbox(workspace):
        if workspace.history.requests.get(request.id) != request:
            workspace.record(request)
            news = True
        if not workspace.deployed and not workspace.disposable:
            # Stops a simulated leaver that is in the middle of a round.
            for silo in request.silos:
                if (state := workspace.simulated_folder(silo) / "state").is_dir():
                    (state / "withdrawn").touch()
        delete(workspace.inbox / f"{request.id}.json")
    return news


def note_withdrawal(workspace: Workspace, silo: str) -> None:
    """A silo's own withdrawal is accepted whatever the state of the federation."""
    with inbox_lock(workspace):
        if not any(silo in request.silos for request in unfinished(workspace)):
            domain = workspace.history.silos[silo].domain
            alone = workspace.history.silos_named(domain) == [silo]
            deposit(workspace, new_request([domain if alone else silo], [silo], source="silo"))


def request_for_images(workspace: Workspace) -> Request | None:
    """Unless one is pending: it stands for all removed images, at every silo."""
    is_new = all(request.names for request in unfinished(workspace))
    return new_request([], [], source="silo") if is_new else None


def note_withdrawn_images(workspace: Workspace) -> None:
    with inbox_lock(workspace):
        if request := request_for_images(workspace):
            deposit(workspace, request)


def simulated_withdrawals(workspace: Workspace) -> list[str]:
    """Simulated silos can be asked without a Flower run."""
    silos = [] if workspace.deployed else workspace.history.remaining
    return [silo for silo in silos if workspace.simulated_home(silo).withdrawn.exists()]


def collect_simulated_withdrawals(workspace: Workspace) -> None:
    for silo in simulated_withdrawals(workspace):
        note_withdrawal(workspace, silo)
