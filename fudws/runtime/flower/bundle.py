"""The Flower app bundle, built from the installed packages. The same sources give the same hash."""

import hashlib
from functools import cache
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import tomli_w

from server_app.run_config import declared_keys

BUNDLED = ("fudws_core", "client_app", "server_app")
SERVER_APP = "server_app.app:app"


@cache
def bundle() -> bytes:
    """The one that hospitals approve."""
    from flwr.cli.build import build_fab_from_files

    components = {"serverapp": SERVER_APP, "clientapp": "client_app.app:app"}
    app = {"publisher": "fudws", "components": components, "config": declared_keys()}
    project = {"name": "fudws", "version": version("fudws")}
    pyproject = tomli_w.dumps({"project": project, "tool": {"flwr": {"app": app}}})
    files: dict[str, bytes | Path] = {"pyproject.toml": pyproject.encode()}
    for package in BUNDLED:
        folder = Path(import_module(package).__path__[0])
        files |= {path.relative_to(folder.parent).as_posix(): path for path in folder.rglob("*.py")}
    return build_fab_from_files(files)[0]


def bundle_hash() -> str:
    return hashlib.sha256(bundle()).hexdigest()
