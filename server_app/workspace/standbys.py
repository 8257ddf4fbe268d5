"""Which standbys `prepare` is to train, and what that will cost."""

from collections.abc import Sequence

from fudws_core.errors import FudwsError
from fudws_core.settings import Settings
from server_app.workspace import Workspace
from server_app.workspace.estimates import NO_COST, cost_of_rounds, fits_head
from server_app.workspace.events import Cost
from server_app.workspace.history import History


def standby_names(history: History, names: Sequence[str], solo_only: bool) -> list[str]:
    if not history.current.rounds:
        raise FudwsError("The model is untrained, so there is nothing to prepare. Train it first.")
    if history.has_frozen_backbone:
        raise FudwsError(
            "With a frozen backbone an exact erasure takes seconds, so there is nothing to prepare."
        )
    if solo_only and names:
        raise FudwsError("--solo-only prepares every silo's solo model. Leave out the names.")
    if solo_only:
        return []
    chosen = list(dict.fromkeys(names)) or history.domains_of(history.remaining)
    for name in chosen:
        silos = set(history.silos_named(name))
        if silos.isdisjoint(history.remaining):
            raise FudwsError(f"'{name}' has left already, so it needs no standby. Leave it out.")
        if silos.issuperset(history.remaining):
            raise FudwsError(
                f"'{name}' is the last domain, so no standby can be trained without it. Add "
                "another with `fudws silo add`."
            )
    return chosen


def standby_cost(workspace: Workspace, settings: Settings, name: str) -> Cost:
    """Of what is left to do."""
    history = workspace.history
    behind = history.current.rounds - history.standby_start(name).rounds
    silos = history.standby_silos(name)
    return cost_of_rounds(workspace, settings, silos, behind) if behind else NO_COST


def standby_bytes(workspace: Workspace) -> int:
    """Each is stored with its agreed head, and without it to train on from."""
    return workspace.model_bytes * (1 + fits_head(workspace.history, workspace.read_settings()))
