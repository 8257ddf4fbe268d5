"""What the console keeps between pages: the open workspace, and the erasures that it runs."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated

from fastapi import Depends, Request

from fudws.api.events import LedgerNews
from fudws.api.forgetting import carry_out
from fudws.api.local_silos import recount
from fudws.api.workspaces import up_to_date
from fudws.report.timeline import Timeline
from fudws_core.errors import FudwsError, explain
from server_app.workspace import Workspace, events
from server_app.workspace.following import Follower
from server_app.workspace.history import History

log = logging.getLogger(__name__)
RECOUNT_SECONDS = 30


class Desk(Follower):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.deployed = workspace.deployed
        self._timeline: Timeline | None = None
        self._recounted: tuple[object, History] | None = None
        self._workers: list[threading.Thread] = []

    def timeline(self, workspace: Workspace) -> Timeline:
        """Call it while `reading`."""
        if not self._timeline or self._timeline.entries[-1].hash != workspace.ledger.head:
            self._timeline = Timeline(list(workspace.ledger.entries))
        return self._timeline

    @contextmanager
    def planning(self) -> Iterator[Workspace]:
        """Simulated silos are recounted first, which changes the workspace that it is done on."""
        if self.deployed:
            with self.reading() as workspace:
                yield workspace
        else:
            yield up_to_date(self.folder)

    def removed_images(self) -> dict[str, int]:
        """By silo, of the current model. Simulated silos tell nobody, so they are recounted."""
        with self.reading() as workspace:
            history = workspace.history
            if not self.deployed:
                occasion = workspace.ledger.head, time.monotonic() // RECOUNT_SECONDS
                if not self._recounted or self._recounted[0] != occasion:
                    self._recounted = occasion, recount(Workspace(self.folder)).history
                history = self._recounted[1]
            return history.removed_from(history.current)

    @property
    def is_working(self) -> bool:
        return any(worker.is_alive() for worker in self._workers)

    def start_erasure(self, requests: Sequence[events.Request]) -> None:
        """If the console stops first, they stay pending, and no finished round is lost."""

        def work() -> None:
            try:
                news = LedgerNews(Workspace(self.folder), lambda event: log.info("%s", event))
                carry_out(news, requests)
            except (FudwsError, OSError) as error:
                log.error("The request is still pending: %s", explain(error))

        worker = threading.Thread(target=work, daemon=True)
        worker.start()
        self._workers.append(worker)


def desk_of(request: Request) -> Desk:
    return request.app.state.desk


AtDesk = Annotated[Desk, Depends(desk_of)]
