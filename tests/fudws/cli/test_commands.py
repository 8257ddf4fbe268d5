"""The `fudws` command and a bare `flwr run`, on real processes."""

import json
import os
import signal
import subprocess
from contextlib import contextmanager, suppress
from importlib.metadata import version

import psutil
import pytest
from deployments import eventually
from federations import (
    FUDWS,
    ROOT,
    command,
    draw_domain,
    fudws,
    global_models,
    make_workspace,
    operate,
    write_data,
)
from flwr_runs import flwr_run
from PIL import Image

from fudws import train
from fudws_core.errors import FudwsError
from server_app.workspace import Workspace


def status(folder):
    return json.loads(fudws("status", folder, "--json").stdout)


@contextmanager
def training(folder, rounds):
    """A `fudws train` that has finished a round, and its processes. All must be gone afterwards."""
    before = Workspace(folder).history.current.rounds
    command = [FUDWS, "train", folder, "--rounds", str(rounds)]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        eventually(lambda: Workspace(folder).history.current.rounds > before)
        family = process.children(recursive=True)
        yield process, family
    finally:
        with suppress(psutil.NoSuchProcess):
            process.kill()
        process.wait()

    def alive(member):
        with suppress(psutil.NoSuchProcess):
            return member.status() != psutil.STATUS_ZOMBIE
        return False

    eventually(lambda: not any(map(alive, family)))


def test_help_version_and_a_timm_model_print_nothing_odd(tmp_path):
    assert fudws("--version").stdout == f"fudws {version('fudws')}\n"
    assert "  [required]" in fudws("forget", "--help").stdout
    options = ["--model", "resnet18", "--image-size", 8]
    assert (
        fudws("init", tmp_path / "w", "--data", write_data(tmp_path / "d"), *options).stderr == ""
    )


def test_names_stay_text_and_forget_asks_first(tmp_path, commands_in_this_process):
    data, folder, out = write_data(tmp_path / "data"), tmp_path / "w", tmp_path / "m.safetensors"
    (data / "west.npz").rename(data / "[red]west, 2.npz")
    command("init", folder, "--data", data, "--image-size", 8)
    assert "[red]west, 2" in command("train", folder, "--rounds", 2)
    asked = fudws("forget", folder, "[red]west, 2", fails=True, input="n\n")
    assert "deleted for good" in asked.stdout and "Verdict to expect: exact" in asked.stdout
    assert status(folder)["pending"] == []
    assert "Before" in command("forget", folder, "[red]west, 2", input="y\n")
    found = status(folder)
    assert (found["rounds"], found["contributors"]) == (2, ["north", "south"])
    assert found["forgotten"] == [{"name": "[red]west, 2", "method": "retrain", "verdict": "exact"}]
    assert "already forgotten" in fudws("forget", folder, "[red]west, 2", fails=True).stderr
    with pytest.raises(FudwsError, match="not empty"):
        command("init", folder, "--data", data)
    command("export", folder, out)
    Image.fromarray(draw_domain(5)[0][0]).save(tmp_path / "new.png")
    (result,) = json.loads(command("predict", out, tmp_path / "new.png", "--json"))
    assert sum(result["probabilities"].values()) == pytest.approx(1)


@pytest.mark.slow
def test_kill_and_resume_give_the_model_of_an_unbroken_run(tmp_path):
    unbroken = operate(make_workspace(tmp_path / "a", rounds=20), "train")
    folder = make_workspace(tmp_path / "b", rounds=20).folder
    with training(folder, 20) as (process, _):
        process.kill()
    assert status(folder)["rounds"] < 20
    fudws("train", folder)
    assert status(folder)["model"] == unbroken.history.current.hash


def test_a_running_train_refuses_a_second_takes_up_a_request_and_stays_local(trained):
    with training(trained.folder, 10**6) as (process, family):
        assert "Another command" in fudws("train", trained.folder, fails=True).stderr
        assert not any(member.net_connections("inet") for member in family)
        sockets = [line for member in family for line in member.net_connections("unix")]
        assert not any(line.laddr for line in sockets)
        choices = ["--method", "fudws-paper", "--accept-unverified", "--yes"]
        assert "verdict unverified" in fudws("forget", trained.folder, "west", *choices).stdout
        rounds = status(trained.folder)["rounds"]
        eventually(lambda: status(trained.folder)["rounds"] > rounds)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) != 0
    assert status(trained.folder)["contributors"] == ["north", "south"]


def test_a_dead_worker_ends_the_command_with_the_reason(trained):
    def kill_a_worker(event):
        for process in psutil.Process().children(recursive=True):
            if "fudws.runtime.simulation.host" in process.parent().cmdline()[:4]:
                process.kill()

    with pytest.raises(FudwsError, match="plays the silos died with code -9"):
        train(trained.folder, 10**6, on_event=kill_a_worker)


def test_help_status_and_a_standby_s_promotion_need_neither_torch_nor_flower(trained):
    folder = operate(trained, "prepare").folder
    for arguments in (["--help"], ["forget", folder, "west", "--yes"], ["status", folder]):
        imports = fudws(*arguments, env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}).stderr
        modules = {line.split("|")[-1].strip() for line in imports.splitlines()}
        assert "typer" in modules and not modules & {"torch", "flwr"}
    found = status(folder)
    assert found["forgotten"] == [{"name": "west", "method": "standby", "verdict": "exact"}]
    assert found["outstanding_deletions"] == []
    assert len(global_models(folder)) == 2


@pytest.mark.slow
def test_a_bare_flwr_run_runs_the_demo(tmp_path):
    folder = tmp_path / "demo"
    flwr_run(ROOT, tmp_path / "flwr", f"workspace='{folder}' rounds=1 method='retrain'")
    assert [record["name"] for record in status(folder)["forgotten"]] == ["photo-blend"]
