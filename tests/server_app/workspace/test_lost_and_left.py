"""Nothing of the user's is deleted, and nothing that should go is left, whatever is killed."""

import hashlib
import os
import random
import shutil
import subprocess
import sys
from contextlib import suppress
from itertools import count

import pytest
from federations import (
    command,
    draw_domain,
    global_models,
    make_workspace,
    operate,
    status,
    write_data,
    write_domain,
)

from client_app.store import ModelStore
from fudws_core.errors import FudwsError
from fudws_core.files import scratch_folder
from fudws_core.policy import Policy, SiloHome
from server_app.workspace import Workspace, events

pytestmark = pytest.mark.usefixtures("commands_in_this_process")


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and file.suffix != ".lock")
    return {file: hashlib.sha256(file.read_bytes()).hexdigest() for file in files}


@pytest.mark.parametrize("place", ["silos/d", "silos/d/scans", "silos/other", "models/scans"])
def test_images_inside_the_workspace_are_refused_and_kept(trained, tmp_path, place):
    write_domain(own := trained.folder / place / "images.npz", *draw_domain(7))
    with pytest.raises(FudwsError, match="Move the images"):
        command("silo", "add", trained.folder, "d", "--data", own.parent)
    write_domain(tmp_path / "d.npz", *draw_domain(8))
    with suppress(FudwsError):
        command("silo", "add", trained.folder, "d", "--data", tmp_path / "d.npz")
    command("forget", trained.folder, "west", "--yes")
    assert own.exists()


def test_a_user_s_own_folder_in_the_workspace_is_left_alone(trained):
    write_domain(own := trained.folder / "mine" / ".scan.partial" / "a.npz", *draw_domain(7))
    command("forget", trained.folder, "west", "--yes")
    assert own.exists()


def test_a_silo_s_images_cannot_lie_where_it_deletes(tmp_path):
    with pytest.raises(FudwsError, match="which fudws empties"):
        SiloHome.create(tmp_path, Policy(images="models", state="."))


@pytest.mark.parametrize("share", [0, 0.05, 0.5, 0.999])
def test_a_ledger_that_was_cut_stops_every_command_and_costs_nothing(trained, tmp_path, share):
    whole = trained.ledger.path.read_bytes()
    trained.ledger.path.write_bytes(whole[: int(share * len(whole))])
    before = contents(trained.folder)
    for name, *arguments in (
        ["status"],
        ["train"],
        ["prepare"],
        ["forget", "west", "--yes"],
        ["export", tmp_path / "model.pt2"],
    ):
        with pytest.raises(FudwsError, match="from a backup"):
            command(name, trained.folder, *arguments)
    with pytest.raises(FudwsError, match="cut short while in use"):
        trained.record(events.Planned(rounds=9))
    assert contents(trained.folder) == before


@pytest.mark.parametrize(
    "file", ["inbox/a.json", "classes.json", "holdings.json", "keys/signing.key"]
)
def test_other_damage_is_named_and_costs_no_model(trained, file):
    (trained.folder / file).parent.mkdir(exist_ok=True)
    (trained.folder / file).write_text("{")
    with pytest.raises(FudwsError, match=f"{file} is .*damaged"):
        command("forget", trained.folder, "west", "--yes")
    trained.load(trained.history.current)


class Killed(BaseException):
    """Nothing in the product catches it."""


def killed_at(step, monkeypatch, *arguments):
    """From that step on nothing reaches the disk, not even a clean-up. Says if it got that far."""
    steps = count()

    def guarded(real):
        def call(*given, **options):
            if next(steps) >= step:
                raise Killed
            return real(*given, **options)

        return call

    with monkeypatch.context() as patch:
        for name in ("fsync", "replace", "unlink", "rmdir"):
            patch.setattr(os, name, guarded(getattr(os, name)))
        # A killed process holds no lock, but one that lives on in this process would.
        patch.setattr("fudws_core.files.fcntl", NoLocks)
        try:
            command(*arguments)
        except Killed:
            return True
    return False


class NoLocks:
    LOCK_SH = LOCK_EX = LOCK_NB = 0
    flock = staticmethod(lambda *_: None)


@pytest.mark.parametrize(
    ("route", "seeds", "reach"), [("standby", 30, 30), ("retrain", 3, 250), ("solo", 3, 250)]
)
@pytest.mark.slow
def test_a_forget_that_is_killed_again_and_again_leaves_nothing(
    trained, monkeypatch, route, seeds, reach
):
    start = operate(trained, "prepare") if route == "standby" else trained
    forget = ["west", "--method", route, "--yes"]
    whole = Workspace(shutil.copytree(start.folder, start.folder.with_name("whole")))
    command("forget", whole.folder, *forget)
    expected, kills = status(whole), 0
    for seed in range(seeds):
        workspace = Workspace(shutil.copytree(start.folder, start.folder.with_name(str(seed))))
        dice = random.Random(seed)
        while not Workspace(workspace.folder).history.erasures:
            assert kills < 500, "No run gets past some step. Raise `reach`."
            kills += killed_at(
                dice.randrange(reach), monkeypatch, "forget", workspace.folder, *forget
            )
        # Whatever the user does next: ask again, or look.
        if seed % 2:
            with suppress(FudwsError):
                command("forget", workspace.folder, *forget)
        else:
            status(workspace)
        left = contents(workspace.folder)
        models = {left[file] for file in global_models(workspace.folder)}
        assert models == {expected["model"], start.history.origin.hash}
        assert not [
            f for f in left if f.suffix == ".partial" or f.match("west/state/cache/pixels/*")
        ]
        assert status(workspace) == expected
    assert kills > seeds


def test_a_withdrawal_that_was_killed_half_way_still_loses_its_pixels(trained):
    (home := trained.simulated_home("west")).withdrawn.touch()
    operate(trained, "contact")
    assert not home.pixels.exists()


def test_a_refused_silo_leaves_no_pixels(trained, tmp_path):
    write_domain(tmp_path / "east.npz", *draw_domain(0))
    before = contents(trained.folder)
    with pytest.raises(FudwsError, match="cannot join"):
        command("silo", "add", trained.folder, "east", "--data", tmp_path / "east.npz")
    assert contents(trained.folder) == before


KILL_AT_A_RENAME = """
import os, pathlib, sys
from fudws_core.files import scratch_folder, write_atomically
os.replace = lambda *_: os.kill(os.getpid(), 9)
with scratch_folder(pathlib.Path(sys.argv[1]), ".fudws-init-*"):
    write_atomically(pathlib.Path(sys.argv[2]), b"weights")
"""


def test_what_a_kill_leaves_goes_at_the_next_command(trained, tmp_path):
    (tmp_path / "new" / "workspace").mkdir(parents=True)
    command("export", trained.folder, tmp_path / "exports" / "model.safetensors")
    north = trained.simulated_home("north")
    for scratch, file in (
        (tmp_path / "new", trained.folder / "inbox" / "a.json"),
        (tmp_path / "new" / "workspace", north.state / "trained" / "1.u64"),
        (trained.folder, tmp_path / "exports" / "model.safetensors"),
    ):
        subprocess.run([sys.executable, "-c", KILL_AT_A_RENAME, scratch, file])
    half_added = SiloHome.create(trained.simulated_folder("east"), Policy(images="/"))
    ModelStore(half_added).write("anything", b"")
    assert len(list(tmp_path.rglob(".fudws-*"))) == 6
    make_workspace(tmp_path / "new", write_data(tmp_path / "data"))
    command("forget", trained.folder, "west", "--yes")
    assert not list(tmp_path.rglob(".fudws-*")) and not half_added.folder.exists()


def test_scratch_space_that_is_in_use_is_left_alone(tmp_path):
    with scratch_folder(tmp_path, ".a-*") as first, scratch_folder(tmp_path, ".a-*") as second:
        assert set(tmp_path.iterdir()) == {first, second}
    assert not list(tmp_path.iterdir())
