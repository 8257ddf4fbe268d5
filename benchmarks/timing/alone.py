"""What has no peer: surgery, memory, many silos, start-up, and every command at two sizes."""

import multiprocessing
import shutil
import subprocess
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

import numpy as np
from federations import operate

from fudws_core.methods import fudws as default_method
from server_app.workspace import Workspace, events
from timing.rounds import read_run
from timing.tools import FUDWS, draw_folders, fudws, init


def surgery(scratch: Path, data: Path, model: str, size: int) -> dict[str, float]:
    """In one process, to time the cut apart from the fine-tuning that shares its round."""
    settings = {"model": model, "image_size": size, "rounds": 2, "recovery_epochs": 0.4}
    workspace = operate(Workspace(init(scratch / f"surgery-{model}", data, **settings)), "train")
    cuts, untimed = [], default_method.cut

    def timed(*arguments: Any, **models: Any) -> object:
        started = time.process_time()
        trainable = untimed(*arguments, **models)
        cuts.append(time.process_time() - started)
        return trainable

    with patch.object(default_method, "cut", timed):
        leaver = sorted(data.iterdir())[-1].name
        workspace = operate(
            workspace, "forget", names=leaver, method="fudws", accept_unverified=True
        )
    rounds = [e.event for e in workspace.ledger.entries if isinstance(e.event, events.Round)]
    silos = rounds[2].silos
    epoch, first = (sum(step.silos[silo].seconds for silo in silos) for step in rounds[1:3])
    return {
        "epoch_seconds": epoch,
        "cut_in_epochs": sum(cuts[: len(silos)]) / epoch,
        "first_round_in_epochs": first / epoch,
    }


def train_in_this_process(folder: Path) -> float:
    """Peak megabytes. A silo works only when its reply is pulled, so none waits in a queue."""
    with redirect_stdout(None):
        operate(Workspace(folder), "train", rounds=2)
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def memory(scratch: Path) -> dict[str, float]:
    """The ServerApp without Flower's queues, and the simulation's process, which holds both."""
    peaks = {}
    for silos in (3, 30):
        data = draw_folders(scratch / f"memory-data-{silos}", silos, 12)
        folder = init(scratch / f"memory-{silos}", data, model="resnet18", image_size=32)
        copy = shutil.copytree(folder, scratch / f"memory-alone-{silos}")
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            peaks[f"own_megabytes_{silos}"] = pool.apply(train_in_this_process, [copy])
        usage = fudws("train", folder, "--rounds", 2)
        peaks[f"simulation_megabytes_{silos}"] = usage.coordinator_megabytes
    return peaks | {
        f"{kind}_ratio": peaks[f"{kind}_megabytes_30"] / peaks[f"{kind}_megabytes_3"]
        for kind in ("own", "simulation")
    }


def many_silos(scratch: Path) -> dict[str, float]:
    seconds = {}
    for silos in (5, 50):
        data = draw_folders(scratch / f"many-data-{silos}", silos, 200)
        fudws("train", folder := init(scratch / f"many-{silos}", data), "--rounds", 4)
        seconds[silos] = median(read_run(folder).seconds)
    return {
        "round_seconds_5": seconds[5],
        "round_seconds_50": seconds[50],
        "ratio": seconds[50] / seconds[5],
    }


def start_up(scratch: Path) -> dict[str, float]:
    fudws("train", folder := init(scratch / "start", draw_folders(scratch / "start-data", 3, 20)))
    libraries = "import typer, rich.console, rich.table; from pydantic import BaseModel"
    commands = {
        "libraries": [sys.executable, "-c", libraries],
        "help": [FUDWS, "--help"],
        "status": [FUDWS, "status", folder],
    }
    times: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(9):
        for name, command in commands.items():
            started = time.perf_counter()
            subprocess.run(command, check=True, capture_output=True)
            times[name].append(time.perf_counter() - started)
    base = median(times.pop("libraries"))
    return {
        "import_seconds": base,
        **{f"{name}_ratio": median(t) / base for name, t in times.items()},
    }


def standby(scratch: Path, digits: Path) -> dict[str, float]:
    """Whole commands, from the request until the exact model is committed and the old ones gone."""
    (data := scratch / "standby-data").mkdir()
    for file in digits.glob("*.npz"):
        with np.load(file) as whole:
            first = {key: whole[key][:2000] for key in ("images", "labels", "classes")}
        np.savez(data / file.name, **first)
    folder = init(scratch / "standby", data, image_size=28)
    fudws("train", folder)
    copy = shutil.copytree(folder, scratch / "standby-retrain")
    prepare = fudws("prepare", folder, "mnist_m").seconds
    promote = fudws("forget", folder, "mnist_m", "--yes").seconds
    retrain = fudws("forget", copy, "mnist_m", "--method", "retrain", "--yes").seconds
    return {
        "prepare_seconds": prepare,
        "forget_seconds": promote,
        "retrain_seconds": retrain,
        "times_sooner": retrain / promote,
        "same_model": Workspace(folder).history.current.hash
        == Workspace(copy).history.current.hash,
    }


def commands(scratch: Path) -> dict[str, object]:
    table: dict[str, dict[str, float]] = {}
    for images in (200, 2000):
        data = draw_folders(scratch / f"commands-data-{images}", 3, images)
        folder = scratch / f"commands-{images}"
        before, after = folder / "before.safetensors", folder / "after.safetensors"
        quick = ["--methods", "retrain", "--rounds", 2, "--seeds", 1, "--out", folder / "compare"]
        for name, *arguments in (
            ("check", data / "site0"),
            ("init", folder, "--data", data),
            ("train", folder, "--rounds", 3),
            ("export", folder, before),
            ("forget", folder, "site0", "--method=fudws", "--accept-unverified", "--yes"),
            ("export", folder, after),
            ("verify", after, "--silo", folder / "silos" / "site0", "--before", before),
            ("report", folder, "--out", folder / "report"),
            ("predict", after, data / "site0"),
            ("compare", "--data", data, "--forget", "site0", *quick),
        ):
            usage = fudws(name, *arguments, may_fail=name == "verify")
            measured = {f"seconds_{images}": usage.seconds, f"megabytes_{images}": usage.megabytes}
            table.setdefault(name, {}).update(measured)
    return dict(table)
