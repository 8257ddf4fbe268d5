"""The coordinator's folder: settings, models and ledger. Importing it does not import torch."""

import hashlib
import json
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from fudws_core.errors import FudwsError
from fudws_core.files import write_atomically
from fudws_core.methods.base import ModelVersion
from fudws_core.policy import SiloHome
from fudws_core.protocol import Blueprint, SoloModel
from fudws_core.records import read_json
from fudws_core.settings import FIXED_AT_INIT, Settings, kebab
from server_app.workspace import deletions, events
from server_app.workspace.history import History
from server_app.workspace.ledger import Entry, Ledger

# The processes of a killed command take a moment to notice.
LOCK_PATIENCE = 5.0
RESTORE = "Restore the workspace from a backup."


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
        self,
        folder: str | Path,
        overrides: Mapping[str, Any] | None = None,
        disposable: bool = False,
    ) -> None:
        self.folder = Path(folder).resolve()
        if not (self.folder / "ledger.jsonl").is_file():
            raise FudwsError(f"{folder} is not a workspace. Make one with `fudws init`.")
        # A copy for `compare`, where leavers stay available to be measured.
        self.disposable = disposable
        self.overrides = overrides or {}
        self.ledger = Ledger(self.folder / "ledger.jsonl")
        # The hash of the ledger's last line: a hash chain cannot show that its own end is missing.
        self.head_file = self.folder / "ledger.head"
        self.names_file = self.folder / "classes.json"
        self.history = History()
        self.models = self.folder / "models"
        self.inbox = self.folder / "inbox"
        # Silo -> its classes, where a reader knows better than the last contact did.
        self.newer_holdings: dict[str, list[str]] = {}
        # The same for their solo models.
        self.newer_solo_models: dict[str, SoloModel | None] = {}
        # Both are written after the ledger, so they are read before it.
        head = self.read_head()
        self.class_names = self.read_class_names()
        self.refresh()
        if not self.ledger.entries:
            raise self.ledger.damaged("is empty")
        if head and all(entry.hash != head for entry in reversed(self.ledger.entries)):
            raise self.ledger.damaged("has lost its last lines, or is from another time")

    def read_head(self) -> str:
        return self.head_file.read_text(errors="replace").strip() if self.head_file.exists() else ""

    def read_class_names(self) -> dict[str, str]:
        stored = self.names_file.exists()
        return read_json(self.names_file, dict[str, str], RESTORE) if stored else {}

    def refresh(self) -> list[Entry]:
        entries = self.ledger.read_new()
        for entry in entries:
            self.history.apply(entry)
            if isinstance(entry.event, events.ClassesAdded):
                self.class_names |= self.read_class_names()
        return entries

    def record(self, event: events.Event) -> int:
        """Commit an event and return its number. Call it only while `writing`."""
        self.ledger.append(event)
        number = self.refresh()[-1].number
        # It may lag behind the ledger, so it need not wait for the disk.
        write_atomically(self.head_file, self.ledger.head.encode(), durable=False)
        return number

    @property
    def deployed(self) -> bool:
        return self.history.created.deployed

    @property
    def blueprint(self) -> Blueprint:
        created, names = self.history.created, self.history.classes
        if created.format > 1:
            if not self.class_names.keys() >= set(names):
                raise FudwsError(f"{self.names_file} is missing or damaged. {RESTORE}")
            names = [self.class_names[code] for code in names]
        return created.blueprint.model_copy(update={"classes": names})

    @cached_property
    def head(self) -> str:
        """The name of the network's last layer, or "" if it has no plain one."""
        if (recorded := self.history.created.head) is not None:
            return recorded
        from fudws_core.models.origin import head_of
        from fudws_core.weights import unpack

        return head_of(self.blueprint, unpack(self.load(self.history.origin)))

    def save_class_names(self, names: dict[str, str]) -> None:
        write_atomically(self.names_file, json.dumps(names, ensure_ascii=False).encode())
        self.class_names = names

    @property
    def era(self) -> str:
        """Names the time since the last erasure."""
        return self.ledger.entries[self.history.last_erasure].hash

    def new_lineage(self, track: str) -> int:
        return zlib.crc32(f"{self.ledger.head}/{track}".encode()) + 1

    @property
    def secret(self) -> bytes:
        """32 bytes that seal notices and sign reports."""
        path = self.folder / "keys" / "signing.key"
        if len(secret := path.read_bytes() if path.exists() else b"") != 32:
            raise FudwsError(f"{path} is missing or damaged. {RESTORE}")
        return secret

    def read_settings(self) -> Settings:
        settings = Settings.read(self.folder / "fudws.toml").changed(self.overrides)
        fixed = Settings().model_dump(include=set(FIXED_AT_INIT)) | self.history.created.fixed
        for name, value in fixed.items():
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

    def leaver_record(self, silo: str) -> Path:
        """A copy of a simulated leaver's record of its images, which outlives its folder."""
        return self.folder / "leavers" / f"{silo}.npz"

    def image_records(self, silos: Iterable[str]) -> dict[str, str]:
        """Simulated silo -> the file with the hash of every image that it has had."""
        records = {}
        for silo in silos:
            own = self.simulated_folder(silo) / "state" / "cache" / "split.npz"
            if found := [path for path in (self.leaver_record(silo), own) if path.exists()]:
                records[silo] = str(found[0])
        return records

    @property
    def model_bytes(self) -> int:
        return (self.models / f"{self.history.origin.hash}.safetensors").stat().st_size

    def store(self, blob: bytes) -> str:
        digest = hashlib.sha256(blob).hexdigest()
        write_atomically(self.models / f"{digest}.safetensors", blob)
        return digest

    def load(self, model: ModelVersion) -> bytes:
        path = self.models / f"{model.hash}.safetensors"
        blob = path.read_bytes() if path.exists() else b""
        if hashlib.sha256(blob).hexdigest() != model.hash:
            raise FudwsError(f"{path} is missing or damaged. {RESTORE}")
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
            deletions.refuse_unexplained_models(self)
            if self.read_head() != self.ledger.head:
                write_atomically(self.head_file, self.ledger.head.encode())
            deletions.delete_leftovers(self)
            self.finish_deletions()
            yield

    @property
    def has_deletions_to_finish(self) -> bool:
        """On this machine. Deployed silos do theirs when they are next asked."""
        silos_lag = bool(self.history.unconfirmed) and not self.deployed
        return silos_lag or self.history.deleted_through < self.history.last_erasure

    def finish_deletions(self) -> None:
        deletions.finish_deletions(self)
