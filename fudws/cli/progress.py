"""The API's events on the terminal, and the result of any erasure that happened meanwhile."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.console import Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from fudws.api.events import Event, Listener, Remark
from fudws.cli.terminal import messages
from fudws.cli.views import show_erasures_since
from server_app.workspace import Workspace
from server_app.workspace.progress import Progress


@contextmanager
def showing_progress(folder: Path, with_results: bool = True) -> Iterator[Listener]:
    workspace, live = Workspace(folder), Live(console=messages, transient=True)
    history = workspace.history
    known = (
        history.last_erasure if workspace.has_deletions_to_finish else len(workspace.ledger.entries)
    )

    def show(event: Event) -> None:
        if isinstance(event, Remark):
            return messages.print(event.text, style="yellow", soft_wrap=True)
        is_news = event.accuracy if event.round else event.step != Progress.step
        if event.missing or (is_news and not messages.is_terminal):
            messages.print(str(event), soft_wrap=True)
        if messages.is_terminal:
            bar = ProgressBar(event.rounds, event.round or 0, width=60)
            live.update(Group(Text(str(event)), bar))
            # Not before: the question whether to go ahead needs the terminal.
            live.start()
        return None

    try:
        yield show
    finally:
        live.stop()
    if with_results:
        show_erasures_since(workspace, known)
