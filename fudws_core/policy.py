"""A silo's own rules, `silo.toml`. No message can change them."""

from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import Field, field_validator

from fudws_core.addresses import parse_address
from fudws_core.errors import FudwsError
from fudws_core.files import write_atomically
from fudws_core.settings import Options, setting
from fudws_core.sums.messages import FEWEST_CONTRIBUTORS

BundleHash = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
FINGERPRINT = r"^[0-9a-f]{4}(-[0-9a-f]{4}){7}$"
Fingerprint = Annotated[str, Field(pattern=FINGERPRINT)]

VERIFY_SCRATCH = "fudws-verify-*"


class Policy(Options):
    images: str = setting(..., "The only folder, table, description or .npz file that it reads.")
    state: str = setting("state", "Where it keeps its image cache, models and log.")
    allowed_models: list[str] = setting([], "module:factory models that it may import.")
    address: str = setting("", "The coordinator, as HOST:PORT. A simulated silo has none.")
    proxy: str = setting(
        "", "An HTTP proxy, as http://[USER:PASSWORD@]HOST:PORT. Empty follows https_proxy."
    )
    approved_bundles: list[BundleHash] = setting(
        [], "SHA-256 of each app bundle that may run here. `fudws silo approve` adds one."
    )
    require_secure_sums: bool = setting(False, "Send weights only as part of a secure sum.")
    least_contributors: int = setting(
        FEWEST_CONTRIBUTORS,
        "Silos that any sum with this one must have. More than 2 requires secure sums.",
        ge=FEWEST_CONTRIBUTORS,
    )
    pinned_peers: list[Fingerprint] = setting(
        [], "The only keys with which it makes a sum. Any requires secure sums."
    )
    share: int | None = setting(None, "Simulation: it reads only this share of the images.")
    share_record: str | None = setting(None, "Simulation: which image is in which share.")

    @property
    def needs_secure_sums(self) -> bool:
        """A plain reply would get round the other two rules."""
        is_particular = self.least_contributors > FEWEST_CONTRIBUTORS or bool(self.pinned_peers)
        return self.require_secure_sums or is_particular

    @field_validator("address")
    @classmethod
    def must_be_an_address(cls, text: str) -> str:
        return text and str(parse_address(text))

    @field_validator("proxy")
    @classmethod
    def must_be_an_http_proxy(cls, text: str) -> str:
        url = urlsplit(text)
        if text and not (url.scheme == "http" and url.hostname and url.port):
            raise ValueError("write http://HOST:PORT or http://USER:PASSWORD@HOST:PORT")
        return text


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
        # What no other silo has shaped, and so outlives their erasures.
        self.solo = self.state / "solo"
        # The secrets of a secure sum, and the change that waits for its mask.
        self.sums = self.state / "sums"
        self.held_change = self.sums / "change.safetensors"
        self.log = self.state / "log.jsonl"
        self.lock = self.state / "lock"
        self.withdrawn = self.state / "withdrawn"
        # The single patients and images that it has withdrawn.
        self.withdrawals = self.state / "withdrawals.npz"
        # Fresh while the coordinator answers and its bundle is approved. Health checks read it.
        self.connected = self.state / "connected"
        # There once the coordinator has accepted the present key.
        self.joined = self.state / "joined"
        self.last_bundle = self.state / "last-bundle"
        self.key = folder / "silo.key"
        self.public_key = folder / "silo.pub"
        self.ca = folder / "ca.crt"
        for own in (self.cache, self.models, self.solo, self.sums):
            if self.images.resolve().is_relative_to(own.resolve()):
                raise FudwsError(
                    f"The images lie in {own}, which fudws empties. Move them, and correct "
                    f"`images` in {folder / 'silo.toml'}."
                )

    @classmethod
    def create(cls, folder: Path, policy: Policy) -> "SiloHome":
        write_atomically(folder / "silo.toml", policy.to_toml().encode())
        return cls(folder)
