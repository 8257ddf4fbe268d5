"""A workspace that stays open, for programs that run for months and read it often."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from server_app.workspace import Workspace


class Follower:
    """Parses only the ledger's new lines: the whole of a long one takes seconds."""

    def __init__(self, workspace: Workspace) -> None:
        self.folder: Path = workspace.folder
        self._workspace: Workspace | None = workspace
        self._lock = threading.RLock()

    @contextmanager
    def reading(self) -> Iterator[Workspace]:
        """Up to date, and for one thread at a time."""
        with self._lock:
            # If the ledger is damaged, nothing that was read from it is kept.
            workspace, self._workspace = self._workspace or Workspace(self.folder), None
            workspace.refresh()
            self._workspace = workspace
            yield workspace
