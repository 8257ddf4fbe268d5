"""The fewest bytes that give a silo a model. However it travels, the silo gets the same bits."""

from collections.abc import Collection

from fudws_core.methods.base import ModelVersion
from fudws_core.protocol import Parcel
from fudws_core.weights import Weights, pack
from server_app.workspace import Workspace


class Parcels:
    """It knows only the latest patch, and not across a restart: the model then travels whole."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._latest: tuple[Parcel, bytes] | None = None
        self._whole: dict[str, bytes] = {}

    def remember(self, digest: str, base: ModelVersion, patch: Weights) -> None:
        self._latest = Parcel(hash=digest, base=base.hash), pack(patch)

    def wrap(self, model: ModelVersion, held: Collection[str]) -> tuple[Parcel, bytes]:
        """For a silo that holds the models with these hashes."""
        if model.hash in held:
            return Parcel(hash=model.hash, base=model.hash), pack({})
        if self._latest and self._latest[0].hash == model.hash and self._latest[0].base in held:
            return self._latest
        if model.hash not in self._whole:
            self._whole = {model.hash: self.workspace.load(model)}
        return Parcel(hash=model.hash), self._whole[model.hash]
