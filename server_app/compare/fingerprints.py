"""What a finished piece of work rests on. When that changes, the piece gets a new name."""

import ast
import hashlib
import inspect
import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType

from fudws_core.importing import import_object
from fudws_core.methods.table import METHODS
from fudws_core.models.build import is_user_model
from fudws_core.settings import FIXED_AT_INIT, Settings

TRAINING_SETTINGS = {
    *FIXED_AT_INIT,
    *("rounds", "local_epochs", "batch_size", "optimizer", "learning_rate", "schedule"),
    *("momentum", "weight_decay", "clip_norm", "augment", "class_weights"),
    *("device", "precision", "half_traffic", "threads"),
}
TRAINING_CODE = [
    f"fudws_core.{module}"
    for module in (
        "training",
        "recipe",
        "batches",
        "weights",
        "models.build",
        "models.cnn",
        "models.norm",
    )
]
# What the site imports is not followed: that is ordinary training, or other methods' business.
SITE, INTERFACE = "fudws_core.site", "fudws_core.methods.base"
METHOD_PARTS = ("fudws_core.methods", "fudws_core.surgery", "fudws_core.audit", SITE)


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:12]


@cache
def syntax(module: str) -> ast.Module:
    """Unlike the text, it stays the same when a comment or the layout changes."""
    return ast.parse(Path(inspect.getfile(import_module(module))).read_bytes())


def code_digest(modules: list[str]) -> str:
    return digest(*(ast.dump(syntax(module)) for module in modules))


def imported_by(module: str) -> Iterator[ModuleType]:
    folder = Path(inspect.getfile(import_module(module))).parent
    for node in ast.walk(syntax(module)):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name(
                "." * node.level + (node.module or ""), sys.modules[module].__package__
            )
            names = [base, *(f"{base}.{alias.name}" for alias in node.names)]
        else:
            continue
        for name in names:
            # An import inside a function may not have run yet.
            if (folder / f"{name.rpartition('.')[2]}.py").is_file():
                with suppress(ImportError):
                    import_module(name)
        yield from (sys.modules[name] for name in names if name in sys.modules)


def modules_of(method: str) -> list[str]:
    """Its own file, the files in its folder that it imports, and the core's parts for methods."""
    first = import_module(METHODS.get(method, method).partition(":")[0])
    found, folder = [first.__name__], Path(inspect.getfile(first)).parent
    for module in found:
        for other in imported_by(module) if module != SITE else ():
            name, file = other.__name__, Path(getattr(other, "__file__", None) or "")
            own = file.suffix == ".py" and file.parent == folder
            if (own or name.startswith(METHOD_PARTS)) and name not in (*found, INTERFACE):
                found.append(name)
    return found


def origin_digests(settings: Settings) -> Iterator[str]:
    """The user's own network and starting weights can change under the same name."""
    if is_user_model(settings.model):
        import_object(settings.model)
        yield code_digest(modules_of(settings.model))
    if Path(settings.weights).is_file():
        with open(settings.weights, "rb") as file:
            yield hashlib.file_digest(file, "sha256").hexdigest()


def training_digest(settings: Settings) -> str:
    values = settings.model_dump(include=TRAINING_SETTINGS)
    return digest(values, code_digest(TRAINING_CODE), *origin_digests(settings))


def method_digest(method: str, settings: Settings) -> str:
    """Its code, the training settings, and the other settings that its code names."""
    modules = modules_of(method)
    nodes = (node for module in modules for node in ast.walk(syntax(module)))
    named = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    values = settings.model_dump(include=named | TRAINING_SETTINGS)
    return digest(method, code_digest([*modules, INTERFACE]), values)
