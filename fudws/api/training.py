"""`fudws.train` and `fudws.prepare`."""

from collections.abc import Sequence
from pathlib import Path

from fudws.api import runs
from fudws.api.errors import our_errors
from fudws.api.events import LedgerNews, Listener, Remark, ignore
from fudws_core.errors import FudwsError
from server_app.run_config import join_names
from server_app.workspace import Workspace
from server_app.workspace.any_performance import read_any_performance
from server_app.workspace.standbys import standby_bytes, standby_cost, standby_names
from server_app.workspace.status import Status, read_status


@our_errors()
def train(
    workspace: str | Path, rounds: int | None = None, *, on_event: Listener = ignore
) -> Status:
    """Finish any pending erasure, then train `rounds` more, or to the end of the schedule."""
    if rounds is not None and rounds < 0:
        raise FudwsError(f"Cannot train {rounds} rounds. Give 0 or more.")
    opened = Workspace(workspace)
    with opened.commanding():
        done, schedule = opened.history.current.rounds, opened.read_settings().rounds
        finished = opened.history.target_rounds(schedule, None) == done
        if rounds is None and finished and not opened.history.has_frozen_backbone:
            on_event(
                Remark(f"The schedule is finished at round {done}. To go on, give --rounds N.")
            )
        runs.run(LedgerNews(opened, on_event), "train", rounds=rounds)
        opened.refresh()
        if performance := read_any_performance(opened):
            for warning in performance.warnings:
                on_event(Remark(warning))
    return read_status(opened)


@our_errors()
def prepare(
    workspace: str | Path,
    names: str | Sequence[str] = (),
    *,
    solo_only: bool = False,
    on_event: Listener = ignore,
) -> Status:
    """Train a standby model without each of these domains or silos.

    With no names: first any solo model that a silo lacks, then a standby for each domain.
    """
    names = [names] if isinstance(names, str) else names
    opened = Workspace(workspace)
    with opened.commanding():
        if chosen := standby_names(opened.history, names, solo_only):
            costs = [standby_cost(opened, opened.read_settings(), name) for name in chosen]
            storage = len(chosen) * standby_bytes(opened)
            on_event(
                Remark(
                    f"Standbys for {', '.join(chosen)} take {sum(c.rounds for c in costs)} more "
                    f"rounds, about {sum(c.silo_seconds for c in costs):,.0f} s of silo compute "
                    f"and {storage / 1e6:,.1f} MB of storage. Ctrl-C "
                    "stops the work, and this command resumes it."
                )
            )
        news = LedgerNews(opened, on_event)
        runs.run(news, "prepare", names=join_names(names), solo_only=solo_only)
    return read_status(opened)
