"""The work that is going on, whoever started it."""

from dataclasses import dataclass, field
from datetime import datetime

from fudws.console.desk import Desk
from fudws.runtime.monitoring.last_run import read_last_run
from server_app.workspace import Workspace, is_held
from server_app.workspace.progress import Progress, progress_at

OPERATIONS = {
    "train": "Training",
    "forget": "Carrying out requests",
    "prepare": "Preparing for erasures",
    "evaluate": "Evaluating the model",
    "export": "Exporting the model",
    "contact": "Asking the silos",
}
# A round of many standbys makes as many entries.
LATEST_ENTRIES = 20


@dataclass(frozen=True)
class Activity:
    title: str
    started: datetime | None = None
    # The latest last.
    steps: list[Progress] = field(default_factory=list)


def read_activity(desk: Desk, workspace: Workspace) -> Activity | None:
    if not (desk.is_working or is_held(workspace.commanding(0))):
        return None
    run, length = read_last_run(workspace, "command"), len(workspace.ledger.entries)
    if run is None or run.ended:
        return Activity("A command is running")
    numbers = range(max(run.entries, length - LATEST_ENTRIES), length)
    steps = [step for number in numbers if (step := progress_at(workspace, number))]
    return Activity(OPERATIONS.get(run.operation, run.operation), run.time, steps)
