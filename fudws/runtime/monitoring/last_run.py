"""What the latest command, and `fudws serve`, set out to do, and whether it failed."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Literal

from fudws_core.errors import FudwsError, explain
from fudws_core.files import write_atomically
from fudws_core.records import Record, read_json
from server_app.workspace import Busy, Workspace

Runner = Literal["command", "serve"]


class LastRun(Record):
    operation: str
    # When it began, or else when it ended.
    time: datetime
    # The ledger's length at that time.
    entries: int
    ended: bool
    failure: str | None


def note_run(
    workspace: Workspace,
    runner: Runner,
    operation: str,
    failure: str | None = None,
    ended: bool = True,
) -> None:
    entries = len(workspace.ledger.entries)
    run = LastRun(
        operation=operation, time=datetime.now(UTC), entries=entries, ended=ended, failure=failure
    )
    with suppress(OSError):  # a full disk must not hide the error that it caused
        path = workspace.folder / f"last-{runner}.json"
        write_atomically(path, run.model_dump_json().encode(), durable=False)


def read_last_run(workspace: Workspace, runner: Runner) -> LastRun | None:
    # It is not synced to the disk, so a power cut may leave it empty.
    with suppress(FileNotFoundError, FudwsError):
        return read_json(workspace.folder / f"last-{runner}.json", LastRun, remedy="")
    return None


def failed_runs(workspace: Workspace) -> list[LastRun]:
    runs = (read_last_run(workspace, "command"), read_last_run(workspace, "serve"))
    return [run for run in runs if run and run.failure]


@contextmanager
def noting_failure(workspace: Workspace, operation: str) -> Iterator[None]:
    """For whoever is `commanding` the workspace."""
    note_run(workspace, "command", operation, ended=False)
    failure = None
    try:
        yield
    except (FudwsError, OSError) as error:
        failure = None if isinstance(error, Busy) else explain(error)
        raise
    finally:
        note_run(workspace, "command", operation, failure)
