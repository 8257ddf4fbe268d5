"""The models that a silo keeps. Each declares which global models it descends from."""

import json
from collections.abc import Collection, Iterable

from fudws_core.files import write_atomically
from fudws_core.policy import SiloHome

LAST_GLOBAL, FEATURES = "last-global", "features"
# No model has this number, so the coordinator assumes that every silo shaped the file.
UNDECLARED = -1


class ModelStore:
    """One job's view of the store. What it reads shapes all that it later writes or returns."""

    def __init__(self, home: SiloHome, parents: Iterable[int] = ()) -> None:
        self.folder, self.parents = home.models, set(parents)

    def read(self, key: str) -> bytes | None:
        model, declaration = self.folder / f"{key}.safetensors", self.folder / f"{key}.parents"
        if not model.exists():
            return None
        self.parents.update(
            json.loads(declaration.read_bytes()) if declaration.exists() else [UNDECLARED]
        )
        return model.read_bytes()

    def write(self, key: str, blob: bytes, durable: bool = True) -> None:
        write_atomically(self.folder / f"{key}.parents", json.dumps(sorted(self.parents)).encode())
        write_atomically(self.folder / f"{key}.safetensors", blob, durable)

    def keep_local_model(self, key: str, blob: bytes, last_committed: str | None) -> None:
        """The round may yet be discarded, so the last committed round's model stays too."""
        self.write(key, blob)
        self.discard("local-", but=(key, last_committed))

    def discard(self, prefix: str, but: Collection[str | None] = ()) -> None:
        for path in self.folder.glob(f"{prefix}*"):
            if path.stem not in but:
                path.unlink()
