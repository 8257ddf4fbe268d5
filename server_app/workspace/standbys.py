"""Which standbys `prepare` is to train, and what that will cost."""

from collections.abc import Sequence

from fudws_core.errors import FudwsError
from server_app.workspace import Workspace
from server_app.workspace.events import Cost
from server_app.workspace.history import History
from server_app.workspace.plan import cost_of_rounds


def standby_names(history: History, names: Sequence[str]) -> list[str]:
    if not history.current.rounds:
        raise FudwsError("The model is untrained, so it needs no standby. Train it first.")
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


def standby_cost(workspace: Workspace, name: str) -> Cost:
    """Of what is left to do."""
    history = workspace.history
    behind = history.current.rounds - history.standby_start(name).rounds
    return cost_of_rounds(workspace, history.standby_silos(name), behind)
