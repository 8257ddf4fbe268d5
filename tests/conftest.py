import os
import shutil
from functools import cache

import pytest
from hypothesis import settings

from fudws.runtime.flower.offline import QUIET_ENVIRONMENT

os.environ.update(QUIET_ENVIRONMENT)
settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The longest tests start first, and a module's costly fixtures are made by one worker only."""
    items.sort(key=lambda item: item.path.name not in ("test_docs.py", "test_commands.py"))
    for item in items:
        if item.path.name in ("test_compare.py", "test_surgery_verdict.py", "test_verify.py"):
            item.add_marker(pytest.mark.xdist_group(item.path.stem))


@pytest.fixture(scope="session")
def trained_once(tmp_path_factory):
    from federations import make_workspace, operate

    return operate(make_workspace(tmp_path_factory.mktemp("trained")), "train")


@pytest.fixture(scope="session")
def trained_for(tmp_path_factory):
    """Given a task, a workspace beside its `data`. Both are shared: do not change them."""
    from task_cases import train_on, write_sites

    return cache(lambda task: train_on(write_sites(tmp_path_factory.mktemp("task"), task), task))


@pytest.fixture
def commands_in_this_process(monkeypatch):
    """Commands hand their operation straight to the ServerApp, and start no SuperLink."""
    from federations import operate

    def run(news, operation, **arguments):
        operate(news.workspace, operation, **{k: v for k, v in arguments.items() if v is not None})
        news.deliver()

    monkeypatch.setattr("fudws.api.runs.run", run)


@pytest.fixture
def trained(trained_once, tmp_path):
    """A workspace of three domains after three rounds. Its data is shared: do not change that."""
    from server_app.workspace import Workspace

    return Workspace(shutil.copytree(trained_once.folder, tmp_path / "workspace"))
