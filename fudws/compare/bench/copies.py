"""Disposable workspaces, each with the one Strategy to drive it."""

import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from flwr.serverapp import Grid

from fudws.compare.bench.accounts import is_round
from fudws.compare.measures.bootstrap import Measured
from fudws.compare.measures.paper import LAST_ROUNDS
from fudws_core.files import delete, write_atomically
from fudws_core.methods.base import ModelVersion
from fudws_core.settings import Settings
from server_app.rounds.assignments import evaluation
from server_app.strategy import UnlearningStrategy
from server_app.workspace import Workspace, events
from server_app.workspace.history import attempt_track
from server_app.workspace.progress import progress_at

# These are only ever replaced whole, so copies can share them. Ledgers and logs grow in place.
SHARED_SUFFIXES = (".safetensors", ".rgb", ".npz")
TRACK = "study"


def copy_workspace(source: Path, target: Path) -> None:
    def link_or_copy(old: str, new: str) -> None:
        (os.link if old.endswith(SHARED_SUFFIXES) else shutil.copy)(old, new)

    partial = target.with_name(f".{target.name}")
    delete(partial)
    shutil.copytree(source, partial, copy_function=link_or_copy)
    partial.rename(target)


class WorkspaceCopy(Workspace):
    """Sets an attempt's last models aside for measuring. Methods cannot reach them."""

    def __init__(
        self, folder: Path, settings: Settings, grid: Grid, tell: Callable[[str], None]
    ) -> None:
        write_atomically(folder / "fudws.toml", settings.to_toml().encode())
        super().__init__(folder, disposable=True)
        self.aside, self.tell = self.folder / "aside", tell
        self.aside.mkdir(exist_ok=True)
        self.strategy = UnlearningStrategy(grid, self)
        self.strategy.silos.roster.wait_for(list(self.history.silos), 0)

    def record(self, event: events.Event) -> int:
        number = super().record(event)
        if progress := progress_at(self, number):
            self.tell(str(progress))
        return number

    def finish_deletions(self) -> None:
        if attempt := self.history.attempt:
            models = self._last_rounds(self.history.tracks.get(attempt_track(attempt[0]), []))
            names = {f"{model.hash}.safetensors" for model in models}
            for name in names - set(os.listdir(self.aside)):
                os.link(self.models / name, self.aside / name)
            for name in set(os.listdir(self.aside)) - names:
                delete(self.aside / name)
        super().finish_deletions()

    def _last_rounds(self, models: Sequence[ModelVersion]) -> list[ModelVersion]:
        entries = self.ledger.entries
        return [model for model in models if is_round(entries[model.number].event)][-LAST_ROUNDS:]

    def last_models(self) -> list[ModelVersion]:
        """The current model, after those of its last rounds that were set aside."""
        line = [self.history.current]
        while isinstance(step := self.ledger.entries[line[0].number].event, events.Round):
            line.insert(0, self.history.models[step.parent])
        earlier = [m for m in line[:-1] if (self.aside / f"{m.hash}.safetensors").exists()]
        return [*earlier, line[-1]][-LAST_ROUNDS:]

    def borrow(self, model: ModelVersion, folder: Path) -> None:
        """Until the next step ends."""
        name = f"{model.hash}.safetensors"
        if not (self.models / name).exists():
            os.link(folder / name, self.models / name)

    def ask(
        self,
        step: str,
        groups: Sequence[tuple[Sequence[str], Mapping[str, float]]],
        model: ModelVersion | None = None,
        send: Mapping[str, ModelVersion] | None = None,
    ) -> Measured:
        """Run a measuring step on groups of silos, each with its options."""
        model = model or self.history.current
        self.borrow(model, self.aside)
        plans = [
            replace(evaluation(TRACK, model, silos, method=step, options=options), send=send or {})
            for silos, options in groups
        ]
        steps = (self.ledger.entries[number].event for number in self.strategy.run_round(plans))
        return {
            silo: {name: v for name, v in part.measures.items() if isinstance(v, list)}
            for event in steps
            if isinstance(event, events.Evaluated)
            for silo, part in event.silos.items()
        }
