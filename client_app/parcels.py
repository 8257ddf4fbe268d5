"""The global models that a silo keeps by hash. Importing it does not import torch."""

import hashlib
from pathlib import Path

from client_app.store import ModelStore
from fudws_core.files import delete, write_atomically
from fudws_core.policy import SiloHome
from fudws_core.protocol import Parcel

PREFIX = "parcel-"


def parcel_files(home: SiloHome) -> dict[str, Path]:
    folders = (home.models, home.solo)
    paths = (path for folder in folders for path in folder.glob(f"{PREFIX}*.safetensors"))
    return {path.stem.removeprefix(PREFIX): path for path in paths}


def read_parcel(home: SiloHome, digest: str) -> bytes:
    path = parcel_files(home)[digest]
    if hashlib.sha256(blob := path.read_bytes()).hexdigest() != digest:
        delete(path)
        raise ValueError(f"{path} was damaged. The coordinator will send it again.")
    return blob


def keep_parcel(
    home: SiloHome, store: ModelStore, parcel: Parcel, blob: bytes, is_origin: bool
) -> None:
    """The origin outlives erasures. Of the others only the latest stays, and its base."""
    if hashlib.sha256(blob).hexdigest() != parcel.hash:
        raise ValueError(f"The model that came is not {parcel.hash}.")
    if is_origin:
        write_atomically(home.solo / f"{PREFIX}{parcel.hash}.safetensors", blob)
    else:
        store.write(PREFIX + parcel.hash, blob, durable=False)
    for path in (home.solo if is_origin else home.models).glob(f"{PREFIX}*"):
        if path.stem.removeprefix(PREFIX) not in (parcel.hash, parcel.base):
            path.unlink()
