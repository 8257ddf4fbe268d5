"""Progress, read from the ledger as it grows."""

from typing import Self

from rich.console import Group
from rich.live import Live
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.text import Text

from fudws_cli.terminal import messages
from server_app import events
from server_app.history import STANDBY
from server_app.summary import accuracies, describe_step
from server_app.workspace import Workspace


class LedgerProgress:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.seen = workspace, len(workspace.ledger.entries)
        self.bars = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TimeRemainingColumn(elapsed_when_finished=True),
            speed_estimate_period=86400,
        )
        self.latest = Text("Waiting for the silos...", style="dim")
        self.live = Live(Group(self.bars, self.latest), console=messages, transient=True)

    def __enter__(self) -> Self:
        self.live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.live.stop()

    def update(self) -> None:
        self.workspace.refresh()
        entries, history = self.workspace.ledger.entries, self.workspace.history
        for entry in entries[self.seen :]:
            match event := entry.event:
                case events.Round() if event.silos:
                    self.advance(event, history.models[entry.number].rounds)
                    scores = accuracies(history, event)
                    self.latest.plain = scores or self.latest.plain
                    if event.missing or (scores and not messages.is_terminal):
                        messages.print(describe_step(history, event), soft_wrap=True)
                case events.Note():
                    messages.print(event.text, style="yellow", soft_wrap=True)
                case events.Request():
                    what = ", ".join(event.names) or "vanished images"
                    messages.print(f"Taking up the request to forget {what}.", soft_wrap=True)
        self.seen = len(entries)

    def advance(self, event: events.Round, rounds: int) -> None:
        history = self.workspace.history
        if event.method:
            title, total = f"Unlearning ({event.method})", None
        elif event.track == events.MAIN:
            title, total = "Training", history.planned_rounds
        elif event.track.startswith(STANDBY):
            title, total = f"Standby without {event.track[len(STANDBY) :]}", history.current.rounds
        else:
            title, total = "Retraining", history.current.rounds
        bar = next((task.id for task in self.bars.tasks if task.description == title), None)
        if bar is None:
            bar = self.bars.add_task(title, completed=0 if event.method else rounds - 1)
        if event.method:
            self.bars.advance(bar)
        else:
            self.bars.update(bar, completed=rounds, total=total)
