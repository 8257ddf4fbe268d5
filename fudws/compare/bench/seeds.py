"""One seed's folder: the trained original, and a finished or half-finished run of each method."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from flwr.serverapp import Grid
from pydantic import TypeAdapter

from fudws.compare.baselines import REFERENCES
from fudws.compare.bench.accounts import account_of_erasures, account_of_training
from fudws.compare.bench.copies import WorkspaceCopy, copy_workspace
from fudws.compare.bench.fingerprints import PACKAGES, digest, training_digest
from fudws.compare.bench.images import SeedImages
from fudws.compare.measures.bootstrap import Measured
from fudws.compare.records import Run, Trial
from fudws.compare.spec import Study
from fudws_core.files import delete, write_atomically
from fudws_core.methods.base import ModelVersion
from fudws_core.methods.table import METHODS, find_method
from fudws_core.settings import Settings
from server_app import operations
from server_app.rounds.finishing import head_is_due
from server_app.workspace.create import new_workspace
from server_app.workspace.enrolment import enrol_simulated
from server_app.workspace.events import MAIN
from server_app.workspace.requests import submit, unfinished

STEPS = "fudws.compare.silo_steps.measuring"
Piece = TypeVar("Piece")


def kept(path: Path, kind: Any, work: Callable[[], Piece]) -> Piece:
    """Do `work`, unless an earlier run did."""
    adapter = TypeAdapter(kind)
    if not path.exists():
        write_atomically(path, adapter.dump_json(work()))
    return adapter.validate_json(path.read_bytes())


class Bench:
    def __init__(
        self, grid: Grid, study: Study, seed: int, out: Path, tell: Callable[[str], None]
    ) -> None:
        self.grid, self.study, self.seed, self.tell = grid, study, seed, tell
        self.deal = SeedImages(study, seed, out / "cache")
        self.cast, self.settings = self.deal.cast, self.seeded(study.settings)
        name = digest(self.deal.digest, training_digest(self.settings, self.deal.classes))
        self.folder = out / f"seed-{seed}-{name}"
        self.original = MethodRun(self, "original", "", self.settings, self.folder / "original")
        self._warm = False
        self._begun: set[Path] = set()

    def seeded(self, settings: Settings) -> Settings:
        # Silos are handed their split, which would otherwise rule the probe test out.
        random = settings.given_split_is_random or self.deal.split_is_random
        # With the history kept, a method that needs it can be added without training again.
        fixed = {"seed": self.seed, "keep_standbys": False, "keep_history": True}
        # Only the row that uses solo models pays for them.
        fixed["keep_solo_models"] = False
        return settings.changed({**fixed, "given_split_is_random": random})

    def method_run(self, title: str, method: str, settings: Settings) -> "MethodRun":
        method = REFERENCES.get(method, method)
        find_method(method)
        settings, study = self.seeded(settings), self.study
        grounds = [method, settings.model_dump_json(), study.requests, study.accept_unverified]
        readable = re.sub(r"[^\w-]+", "-", method.rpartition(".")[2])[:60]
        folder = self.folder / f"{readable}-{digest(*grounds)}"
        # The user's own method can read any file, so nothing says that it would do the same again.
        if not METHODS.get(method, method).startswith(tuple(f"{name}." for name in PACKAGES)):
            if folder not in self._begun:
                delete(folder)
            self._begun.add(folder)
        return MethodRun(self, title, method, settings, folder)

    def create_original(self, folder: Path) -> None:
        with new_workspace(folder, self.settings, self.deal.classes, deployed=False) as workspace:
            for silo, share in self.deal.shares.items():
                images = self.folder / "images" / f"{silo}.npz"
                write_atomically(images, self.deal.archive(silo))
                enrol_simulated(workspace, silo, share.domain, images)

    def warm_up(self, copy: WorkspaceCopy) -> None:
        if not self._warm:
            copy.ask(f"{STEPS}:WARM_UP", [(list(self.deal.shares), {})])
            self._warm = True


@dataclass
class MethodRun:
    """The original, or what one method made of it. Each piece is worked out once and kept."""

    bench: Bench
    title: str
    # Empty for the original.
    method: str
    settings: Settings
    folder: Path

    def _open(self, folder: Path, settings: Settings, what: str = "") -> WorkspaceCopy:
        bench = self.bench
        prefix = f"Seed {bench.seed}, {self.title}{what}"
        bench.tell(prefix)
        return WorkspaceCopy(
            folder, settings, bench.grid, lambda text: bench.tell(f"{prefix}\t{text}")
        )

    @cached_property
    def workspace(self) -> WorkspaceCopy:
        """After the training or the erasures, which pick up where a kill left them."""
        folder, bench = self.folder / "workspace", self.bench
        if not (folder / "ledger.jsonl").exists():
            if self.method:
                copy_workspace(bench.original.workspace.folder, folder)
            else:
                bench.create_original(folder)
        copy = self._open(folder, self.settings)
        with copy.writing():
            (self._erase if self.method else self._train)(copy)
        return copy

    def _train(self, copy: WorkspaceCopy) -> None:
        is_short = copy.history.current.rounds < self.settings.rounds
        if is_short or head_is_due(copy.strategy, MAIN, copy.history.remaining):
            self.bench.warm_up(copy)
            operations.train(copy.strategy, None)

    def _erase(self, copy: WorkspaceCopy) -> None:
        study = self.bench.study
        for names in study.requests[len(copy.history.erasures) :]:
            self.bench.warm_up(copy)
            if self.method == "standby" and not unfinished(copy):
                operations.prepare(copy.strategy, names)
            submit(copy, names, method=self.method, accept_unverified=study.accept_unverified)
            operations.forget(copy.strategy)

    def _measure(
        self, copy: WorkspaceCopy, model: ModelVersion | None = None, everything: bool = False
    ) -> Measured:
        cast = self.bench.cast
        leavers = dict.fromkeys(["training", "statistics", *cast.triggers], 1.0)
        others = {"training": 1.0} if everything else {}
        groups = [(cast.leaver_silos, leavers), (cast.remaining_silos, others)]
        return copy.ask(f"{STEPS}:MEASURE", groups, model)

    def _measured(self, name: str, work: Callable[[], Piece], kind: Any = Measured) -> Piece:
        return kept(self.folder / f"{name}.json", kind, work)

    def final(self) -> Measured:
        return self._measured("final", lambda: self._measure(self.workspace))

    def run(self) -> Run:
        def account() -> Run:
            if self.method:
                return account_of_erasures(self.workspace, self.method)
            # The last model's scores, should a kill have come just before them.
            self._measure(self.workspace)
            return account_of_training(self.workspace, self.bench.cast.remaining_silos)

        return self._measured("run", account, Run)

    def _after_more_rounds(self) -> Measured:
        folder, rounds = self.folder / "durability", self.bench.study.durability_rounds
        delete(folder)
        copy_workspace(self.workspace.folder, folder)
        # The same later rounds for every row, whatever settings a variant changed.
        copy = self._open(folder, self.bench.settings, ", durability")
        with copy.writing():
            operations.train(copy.strategy, rounds)
            measured = self._measure(copy)
        delete(folder)
        return measured

    def _relearned(self) -> Measured:
        return self.workspace.ask(f"{STEPS}:RELEARN", [(self.bench.cast.leaver_silos, {})])

    def _last_rounds(self) -> list[Measured]:
        copy = self.workspace
        return [self._measure(copy, model, everything=True) for model in copy.last_models()]

    def trial(self) -> Trial:
        study = self.bench.study
        trial = Trial(self.bench.seed, self.run(), self.final())
        if study.wants("relearning"):
            trial.relearning = self._measured("relearning", self._relearned)
        if self.method and study.wants("durability"):
            name = f"durability-{study.durability_rounds}"
            trial.durability = self._measured(name, self._after_more_rounds)
        if self.method and study.wants("last-rounds"):
            trial.last_rounds = self._measured("last-rounds", self._last_rounds, list[Measured])
        return trial
