"""What a finished piece of work rests on. When that changes, the piece gets a new name."""

import ast
import hashlib
import inspect
import json
import sys
from functools import cache
from importlib import import_module

from fudws_core.methods.table import METHODS
from fudws_core.settings import FIXED_AT_INIT, Settings

TRAINING_SETTINGS = {
    *FIXED_AT_INIT,
    *("rounds", "local_epochs", "batch_size", "optimizer", "learning_rate", "schedule"),
    *("momentum", "weight_decay", "clip_norm", "augment", "class_weights"),
    *("device", "precision", "half_traffic", "threads"),
}
TRAINING_CODE = ["fudws_core.training", "fudws_core.recipe", "fudws_core.batches"]
# A method's code is its own file, and whatever that imports from these packages.
METHOD_PACKAGES = ("fudws_core.methods", "fudws_core.surgery", "fudws_core.audit")
INTERFACE = "fudws_core.methods.base"


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:12]


@cache
def syntax(module: str) -> ast.Module:
    """Unlike the text, it stays the same when a comment or the layout changes."""
    return ast.parse(inspect.getsource(import_module(module)))


def code_digest(modules: list[str]) -> str:
    return digest(*(ast.dump(syntax(module)) for module in modules))


def modules_of(method: str) -> list[str]:
    found = [METHODS.get(method, method).partition(":")[0]]
    own_package = () if found[0].startswith("fudws_core.") else (found[0].partition(".")[0],)
    for module in found:
        for node in ast.walk(syntax(module)) if module != "fudws_core.site" else ():
            name = getattr(node, "module", None) or ""
            followed = name.startswith(METHOD_PACKAGES + own_package) or name == "fudws_core.site"
            if followed and name in sys.modules and name not in (*found, INTERFACE):
                found.append(name)
    return found


def training_digest(settings: Settings) -> str:
    return digest(settings.model_dump(include=TRAINING_SETTINGS), code_digest(TRAINING_CODE))


def method_digest(method: str, settings: Settings) -> str:
    """Its code, the training settings, and the other settings that its code names."""
    modules = modules_of(method)
    nodes = (node for module in modules for node in ast.walk(syntax(module)))
    named = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    values = settings.model_dump(include=named | TRAINING_SETTINGS)
    return digest(method, code_digest(modules), values)
