"""Flower's and Ray's private names stand in one folder, and are where that folder expects them."""

import ast
import importlib
import subprocess
import sys
from collections import Counter

import pytest
from federations import ROOT
from flwr.common.constant import ErrorCode

from fudws.runtime.flower.bundle import BUNDLED
from server_app.rounds.exchange import NODE_LOST
from server_app.rounds.replies import BUNDLE_REFUSED

FOLDER = ROOT / "fudws" / "runtime" / "flower"
PUBLIC = {"flwr.app", "flwr.clientapp", "flwr.serverapp", "flwr.serverapp.strategy"}
SOURCES = [file for package in ("fudws", *BUNDLED) for file in (ROOT / package).rglob("*.py")]


def nodes(file, kind):
    return [node for node in ast.walk(ast.parse(file.read_bytes())) if isinstance(node, kind)]


def flower_imports(file):
    """(module, name) pairs."""
    found = [(n.module, alias.name) for n in nodes(file, ast.ImportFrom) for alias in n.names]
    found += [(alias.name, None) for n in nodes(file, ast.Import) for alias in n.names]
    return [pair for pair in found if pair[0].split(".")[0] in ("flwr", "ray")]


def test_all_other_code_uses_only_what_flower_exports():
    used = {pair for file in SOURCES if file.parent != FOLDER for pair in flower_imports(file)}
    assert {module for module, _ in used} <= PUBLIC
    assert [pair for pair in used if pair[1] not in importlib.import_module(pair[0]).__all__] == []


@pytest.mark.parametrize("file", sorted(FOLDER.glob("[!_]*.py")), ids=lambda file: file.name)
def test_every_private_name_can_be_imported(file):
    for module, name in flower_imports(file):
        exec(f"from {module} import {name}", {})
    importlib.import_module(f"fudws.runtime.flower.{file.stem}")


def test_every_name_that_is_patched_is_there():
    patch_everything = """
from fudws.runtime.flower import node_loop, offline, patches, server_task, waiting
node_loop.NodeLoop(None, None), patches.tune_connection(None)
server_task.tune_grid(), waiting.answer_on_arrival()
patches.replace("flwr.superlink.cli.flower_superlink", "uvicorn", None), offline.keep_ray_local()
"""
    subprocess.run([sys.executable, "-c", patch_everything], check=True)


def test_the_error_codes_are_flower_s():
    assert (ErrorCode.NODE_UNAVAILABLE, ErrorCode.INVALID_FAB) == (NODE_LOST, BUNDLE_REFUSED)


def test_no_class_name_is_defined_twice():
    names = Counter(node.name for file in SOURCES for node in nodes(file, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []
