"""A silo's own rules, `silo.toml`. No message can change them."""

from pathlib import Path

from fudws_core.errors import FudwsError
from fudws_core.files import write_atomically
from fudws_core.settings import Options, setting


class Policy(Options):
    images: str = setting(..., "The only folder, manifest or .npz file that this silo reads.")
    state: str = setting("state", "Where it keeps its image cache, models and log.")
    allowed_models: list[str] = setting([], "module:factory models that it may import.")


class SiloHome:
    """The folder of `silo.toml`, and the places that it names."""

    def __init__(self, folder: Path) -> None:
        if not (folder / "silo.toml").is_file():
            raise FudwsError(f"{folder} holds no silo.toml. Give the silo's folder with --silo.")
        self.folder = folder
        self.policy = Policy.read(folder / "silo.toml")
        self.images = folder / self.policy.images
        self.state = folder / self.policy.state
        self.cache = self.state / "cache"
        self.pixels = self.cache / "pixels"
        self.models = self.state / "models"
        self.log = self.state / "log.jsonl"
        self.lock = self.state / "lock"
        self.withdrawn = self.state / "withdrawn"

    @classmethod
    def create(cls, folder: Path, policy: Policy) -> "SiloHome":
        write_atomically(folder / "silo.toml", policy.to_toml().encode())
        return cls(folder)
