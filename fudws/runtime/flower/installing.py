"""Loading an approved bundle's code in place of the installed packages."""

import importlib
import sys
from functools import lru_cache
from pathlib import Path

from flwr.cli.install import install_from_fab
from flwr.clientapp import ClientApp

from fudws.runtime.flower.bundle import BUNDLED
from fudws_core.files import delete


def install_bundle(bundle: bytes, scratch: Path) -> Path:
    """Modules imported earlier go on using the installed code, which they hold by reference."""
    # Flower would reuse any folder whose name shares eight digits with the hash.
    delete(scratch / "bundle")
    folder = install_from_fab(bundle, scratch / "bundle", skip_prompt=True)
    sys.path[:] = [str(folder), *(p for p in sys.path if not Path(p).is_relative_to(scratch))]
    for name in [name for name in sys.modules if name.partition(".")[0] in BUNDLED]:
        del sys.modules[name]
    importlib.invalidate_caches()
    return folder


@lru_cache(maxsize=1)
def load_bundle(bundle: bytes, scratch: Path) -> ClientApp:
    # Should this fail, the last bundle's files are gone all the same.
    load_bundle.cache_clear()
    install_bundle(bundle, scratch)
    return importlib.import_module("client_app.app").app
