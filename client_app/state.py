"""What a silo remembers between messages. Importing it does not import torch."""

import json
from datetime import UTC, datetime
from typing import Any

from filelock import FileLock

from client_app.store import FEATURES, ModelStore
from fudws_core.errors import FudwsError
from fudws_core.files import delete, delete_abandoned, write_atomically
from fudws_core.policy import VERIFY_SCRATCH, SiloHome
from fudws_core.protocol import Blueprint, Instruction, Notice, Refusal
from fudws_core.records import Record, read_json

FORMAT = 2


class Refused(Exception):
    """Only the code reaches the coordinator. The reason stays in the silo's log."""

    def __init__(self, code: Refusal, reason: str) -> None:
        super().__init__(reason)
        self.code = code


class Memory(Record):
    format: int = FORMAT
    era: str = ""
    notices: list[Notice] = []
    blueprint: Blueprint | None = None
    seed: int = 0
    lineage: int = 0


class SiloState:
    def __init__(self, home: SiloHome) -> None:
        self.home = home
        self.file = home.state / "memory.json"

    def locked(self) -> FileLock:
        """One message at a time, also where simulation would run two."""
        self.home.state.mkdir(parents=True, exist_ok=True, mode=0o700)
        return FileLock(self.home.lock)

    @property
    def memory(self) -> Memory:
        remedy = "Upgrade fudws, or restore that file from a backup."
        memory = read_json(self.file, Memory, remedy) if self.file.exists() else Memory()
        if memory.format > FORMAT:
            raise FudwsError(f"{self.file} has format {memory.format}. Upgrade fudws.")
        return memory

    def notices_beyond(self, task: Instruction) -> list[Notice]:
        """Erasures that the coordinator has lost, as when it was restored from a backup."""
        finished = {notice.request for notice in task.notices}
        return [notice for notice in self.memory.notices if notice.request not in finished]

    def refuse_if_withdrawn(self) -> None:
        if self.home.withdrawn.exists():
            raise Refused("withdrawn", "This silo has withdrawn.")

    def follow(self, task: Instruction) -> None:
        """Refuse a ledger that lacks a known erasure; after a new one, delete every model."""
        memory = self.memory
        if any(notice.request not in task.pending for notice in self.notices_beyond(task)):
            raise Refused("stale-ledger", "The coordinator's ledger lacks an erasure.")
        if task.era != memory.era:
            delete(self.home.models)
            delete(self.home.sums)
        delete_abandoned(
            path
            for own in (
                self.home.state,
                self.home.state / "trained",
                self.home.cache,
                self.home.models,
                self.home.solo,
                self.home.sums,
            )
            for path in own.glob(".*.partial")
        )
        delete_abandoned(self.home.state.glob(VERIFY_SCRATCH))
        notices = {notice.request: notice for notice in (*memory.notices, *task.notices)}
        updated = Memory(
            era=task.era,
            notices=list(notices.values()),
            blueprint=task.blueprint,
            seed=task.settings.seed,
            lineage=task.lineage,
        )
        if updated != memory:
            write_atomically(self.file, updated.model_dump_json().encode())

    def withdraw(self) -> None:
        """Work in progress sees the mark at its next batch and lets go of the lock."""
        if not self.home.withdrawn.exists():
            write_atomically(self.home.withdrawn, datetime.now(UTC).isoformat().encode())
        with self.locked():
            self.delete_copies()
        self.log("withdrawal")

    def delete_copies(self) -> None:
        """A withdrawn silo has no more use for its decoded images, features or solo model."""
        delete(self.home.pixels)
        delete(self.home.solo)
        delete(self.home.sums)
        ModelStore(self.home).discard(FEATURES)

    def log(self, event: str, **facts: Any) -> None:
        line = {"time": datetime.now(UTC).isoformat(), "event": event, **facts}
        self.home.state.mkdir(parents=True, exist_ok=True, mode=0o700)
        with self.home.log.open("a", encoding="utf-8") as file:
            print(json.dumps(line), file=file)
