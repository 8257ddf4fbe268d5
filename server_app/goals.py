"""How far an operation is to go. The CLI asks too, to refuse or state a cost beforehand."""

from collections.abc import Sequence
from dataclasses import dataclass

from fudws_core.errors import FudwsError
from fudws_core.settings import Settings
from server_app.events import Round
from server_app.history import History
from server_app.plans import standby_silos
from server_app.workspace import Workspace


def target_rounds(history: History, settings: Settings, more: int | None) -> int:
    """Without a number: finish an interrupted run, or else the schedule."""
    done = history.current.rounds
    if more is not None:
        return done + more
    return history.planned_rounds if history.planned_rounds > done else max(done, settings.rounds)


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


@dataclass(frozen=True)
class StandbyCost:
    rounds: int
    seconds: float
    stored_bytes: int


def standby_cost(workspace: Workspace, names: Sequence[str]) -> StandbyCost:
    """What is left to do, priced by each silo's latest ordinary round."""
    history, latest = workspace.history, {}
    for entry in workspace.ledger.entries:
        if isinstance(entry.event, Round) and entry.event.method is None:
            latest.update({silo: part.seconds for silo, part in entry.event.silos.items()})
    rounds, seconds = 0, 0.0
    for name in names:
        behind = history.current.rounds - history.standby_start(name).rounds
        rounds += behind
        seconds += behind * sum(latest.get(silo, 0) for silo in standby_silos(workspace, name))
    size = (workspace.models / f"{history.origin.hash}.safetensors").stat().st_size
    return StandbyCost(rounds, seconds, size * len(names))
