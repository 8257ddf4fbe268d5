"""Our own Flower processes are kept offline, and nobody else's are changed."""

import json
import os
import re
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest
from federations import ROOT
from hatchling.builders.wheel import WheelBuilder

import fudws
from fudws.runtime.flower.bundle import BUNDLED
from fudws.runtime.flower.offline import QUIET_ENVIRONMENT

SWITCHES = {name: value for name, value in QUIET_ENVIRONMENT.items() if name.startswith("FLWR_")}
USERS_OWN = dict.fromkeys(SWITCHES, "the user's own")


@pytest.fixture
def users_own_values(monkeypatch):
    """Values, not gaps, so that no default from the machine can make a test pass."""
    for name, value in USERS_OWN.items():
        monkeypatch.setenv(name, value)


def switches_in(environment):
    return {name: environment.get(name) for name in SWITCHES}


def switches_after(code):
    show = "import atexit, json, os; atexit.register(lambda: print(json.dumps(dict(os.environ))))"
    output = subprocess.check_output([sys.executable, "-c", f"{show}\n{code}", "--version"])
    return switches_in(json.loads(output.splitlines()[-1]))


def test_the_wheel_holds_only_our_packages():
    """Python would run a .pth file beside them at every start."""
    files = WheelBuilder(str(ROOT)).recurse_included_files()
    assert {file.distribution_path.split("/")[0] for file in files} == {"fudws", *BUNDLED}


def test_importing_changes_no_switch(users_own_values):
    assert switches_after("import fudws.dropin; from fudws import *") == USERS_OWN


def test_the_command_sets_them_for_itself_and_its_forks(users_own_values):
    assert switches_after("from fudws.cli.main import main; main()") == SWITCHES


def test_the_api_sets_them_for_its_processes_only(trained, users_own_values):
    before, seen = set(psutil.Process().children(recursive=True)), []

    def look(_):
        for process in set(psutil.Process().children(recursive=True)) - before:
            with suppress(psutil.Error):
                if environment := process.environ():
                    seen.append(switches_in(environment))

    fudws.train(trained.folder, 3, on_event=look)
    assert seen and all(switches == SWITCHES for switches in seen)
    assert switches_in(os.environ) == USERS_OWN


@pytest.mark.parametrize("file", ["docker/Dockerfile", "docs/simulation.md", "docs/drop-in.md"])
def test_the_image_and_the_manual_give_every_switch(file):
    line = re.search(r"^(?:ENV|export) (FLWR_.*)", (ROOT / file).read_text(), re.M)[1]
    assert dict(pair.split("=") for pair in line.split()) == SWITCHES
