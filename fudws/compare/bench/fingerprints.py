"""What a finished piece of work rests on. When any of that changes, the piece gets a new name.

Nothing here guesses which code or setting a piece used: all of them count.
"""

import hashlib
import json
import os
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from importlib import import_module
from importlib.metadata import distributions
from pathlib import Path

import torch

from fudws_core.importing import is_own_code
from fudws_core.models.build import build_model
from fudws_core.models.origin import create_origin
from fudws_core.settings import Settings
from fudws_core.training.recipe import choose_device
from fudws_core.weights import pack

PACKAGES = ("fudws", "fudws_core", "client_app", "server_app")


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:12]


def python_files(place: Path) -> Iterator[Path]:
    if place.is_file():
        yield place
    for folder, subfolders, files in os.walk(place):
        # No import statement can name the others, among them environments and caches.
        subfolders[:] = [name for name in subfolders if name.isidentifier()]
        yield from (Path(folder, name) for name in files if name.endswith(".py"))


def source_digest(places: Iterable[Path]) -> str:
    files = {file for place in places for file in python_files(place)}
    return digest(sorted((f.name, hashlib.sha256(f.read_bytes()).hexdigest()) for f in files))


def place_of(module: str) -> Path:
    """The folder of the package that it belongs to, or its one file."""
    top = import_module(module.partition(".")[0])
    return Path(next(iter(getattr(top, "__path__", [])), None) or str(top.__file__))


@cache
def software_digest() -> str:
    versions = sorted({f"{package.name} {package.version}" for package in distributions()})
    return digest(source_digest(map(place_of, PACKAGES)), versions, sys.version)


@torch.no_grad()
def origin_digest(settings: Settings, classes: list[str]) -> str:
    """Files, hubs and the user's code can all change under the same name, so the result counts."""
    blueprint, weights = create_origin(settings, classes)
    parts = [blueprint.model_dump_json(), hashlib.sha256(pack(weights)).hexdigest()]
    if is_own_code(settings.model):
        network, size = build_model(blueprint), blueprint.image_size
        network.load_state_dict(weights)
        ramp = (torch.arange(2 * 3 * size * size) % 251).view(2, 3, size, size)
        own = [Path(p) for p in os.environ.get("PYTHONPATH", "").split(os.pathsep) if p]
        code = source_digest([place_of(settings.model.partition(":")[0]), *own])
        parts += [repr(network), str(network(ramp).tolist()), code]
    return digest(parts)


def training_digest(settings: Settings, classes: list[str]) -> str:
    hardware = torch.backends.cpu.get_cpu_capability(), str(choose_device(settings))
    origin = origin_digest(settings, classes)
    return digest(settings.model_dump_json(), software_digest(), hardware, origin)
