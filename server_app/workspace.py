"""The coordinator's folder: settings, models and ledger. Importing it does not import torch."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from fudws_core.errors import FudwsError
from fudws_core.files import delete, write_atomically
from fudws_core.methods.base import Model
from fudws_core.policy import SiloHome
from fudws_core.settings import Settings, kebab
from server_app import events
from server_app.history import History
from server_app.ledger import Entry, Ledger

# The processes of a killed command take a moment to notice.
LOCK_PATIENCE = 5.0


class Busy(FudwsError):
    """Another command holds the workspace."""


@contextmanager
def hold(lock_file: Path, patience: float) -> Iterator[None]:
    try:
        held = FileLock(lock_file).acquire(timeout=patience)
    except Timeout:
        raise Busy(
            f"Another command is working on {lock_file.parent}. Wait for it, or stop it first."
        ) from None
    with held:
        yield


def is_held(lock: AbstractContextManager[None]) -> bool:
    with suppress(Busy), lock:
        return False
    return True


class Workspace:
    def __init__(
        self, folder: Path, overrides: Mapping[str, Any] | None = None, disposable: bool = False
    ) -> None:
        self.folder = Path(folder).resolve()
        if not (self.folder / "ledger.jsonl").is_file():
            raise FudwsError(f"{folder} is not a workspace. Make one with `fudws init`.")
        # A copy for `compare`, where leavers stay available to be measured.
        self.disposable = disposable
        self.overrides = overrides or {}
        self.ledger = Ledger(self.folder / "ledger.jsonl")
        self.history = History()
        self.models = self.folder / "models"
        self.inbox = self.folder / "inbox"
        self.refresh()

    def refresh(self) -> list[Entry]:
        entries = self.ledger.read_new()
        for entry in entries:
            self.history.apply(entry)
        return entries

    def record(self, event: events.Event) -> int:
        """Commit an event and return its number. Call it only while `writing`."""
        self.ledger.append(event)
        return self.refresh()[-1].number

    @property
    def deployed(self) -> bool:
        return self.history.created.deployed

    @property
    def era(self) -> str:
        """Names the time since the last erasure."""
        return self.ledger.entries[self.history.last_erasure].hash

    @property
    def secret(self) -> bytes:
        """32 bytes that seal notices and sign reports."""
        return (self.folder / "keys" / "signing.key").read_bytes()

    def read_settings(self) -> Settings:
        settings = Settings.read(self.folder / "fudws.toml").changed(self.overrides)
        for name, value in self.history.created.fixed.items():
            if getattr(settings, name) != value:
                raise FudwsError(
                    f"{kebab(name)} was fixed at {value!r} by `fudws init`. Put it back in "
                    f"{self.folder / 'fudws.toml'}, or make a new workspace."
                )
        return settings

    def settings_for(self, operation: str) -> Settings:
        """A slip in fudws.toml must not hide a withdrawal, nor stop what trains nothing."""
        if operation in ("contact", "export"):
            return Settings().changed({**self.overrides, **self.history.created.fixed})
        return self.read_settings()

    def simulated_folder(self, silo: str) -> Path:
        return self.folder / "silos" / silo

    def simulated_home(self, silo: str) -> SiloHome:
        return SiloHome(self.simulated_folder(silo))

    def store(self, blob: bytes) -> str:
        digest = hashlib.sha256(blob).hexdigest()
        write_atomically(self.models / f"{digest}.safetensors", blob)
        return digest

    def load(self, model: Model) -> bytes:
        path = self.models / f"{model.hash}.safetensors"
        blob = path.read_bytes() if path.exists() else b""
        if hashlib.sha256(blob).hexdigest() != model.hash:
            raise FudwsError(f"{path} is missing or damaged. Restore the workspace from a backup.")
        return blob

    def commanding(self, patience: float = 0.5) -> AbstractContextManager[None]:
        """Held by `fudws` for a whole command, before and after its Flower run."""
        return hold(self.folder / "command.lock", patience)

    @property
    def busy(self) -> bool:
        return is_held(self.commanding())

    @contextmanager
    def writing(self, patience: float = LOCK_PATIENCE) -> Iterator[None]:
        """Be the one writer, and first finish what a crashed one left."""
        with hold(self.folder / "writer.lock", patience):
            self.refresh()
            self.finish_deletions()
            yield

    def finish_deletions(self) -> None:
        history = self.history
        kept = history.kept_hashes
        for path in self.models.iterdir():
            if path.stem not in kept:
                delete(path)
        if history.deleted_through == history.last_erasure:
            return
        if not self.deployed and not self.disposable:
            for silo in history.erased_silos:
                self._clear_simulated_leaver(silo)
        since_last = (m for m in history.models.values() if m.number >= self._oldest_undeleted())
        gone = sorted({model.hash for model in since_last} - kept)
        self.record(events.Deleted(erasure=history.last_erasure, models=gone))

    def _oldest_undeleted(self) -> int:
        last = self.history.erasures.get(self.history.deleted_through)
        return last.model if last else 0

    def _clear_simulated_leaver(self, silo: str) -> None:
        folder = self.simulated_folder(silo)
        if not (folder / "silo.toml").exists():
            return
        home = SiloHome(folder)
        with FileLock(home.lock):
            for path in (home.pixels, home.models, folder / "images.npz"):
                delete(path)
