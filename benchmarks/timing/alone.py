"""What has no peer: surgery, memory, many silos, start-up, and every command at two sizes."""

import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import numpy as np

from server_app import events
from server_app.workspace import Workspace
from timing.rounds import read_run
from timing.tools import FUDWS, draw_folders, fudws, init


def surgery(scratch: Path, data: Path, model: str, size: int) -> dict[str, float]:
    """The surgery round includes an eighth of an epoch of fine-tuning."""
    settings = {"model": model, "image_size": size, "rounds": 2, "recovery_epochs": 0.4}
    folder = init(scratch / f"surgery-{model}", data, **settings)
    fudws("train", folder)
    fudws("forget", folder, sorted(data.iterdir())[-1].name, "--accept-unverified", "--yes")
    rounds = [
        e.event for e in Workspace(folder).ledger.entries if isinstance(e.event, events.Round)
    ]
    epoch, cut = rounds[1], rounds[2]
    seconds = [sum(step.silos[silo].seconds for silo in cut.silos) for step in (cut, epoch)]
    return {"seconds": seconds[0], "share_of_an_epoch": seconds[0] / seconds[1]}


def memory(scratch: Path) -> dict[str, float]:
    peaks = {}
    for silos in (3, 30):
        data = draw_folders(scratch / f"memory-data-{silos}", silos, 12)
        folder = init(scratch / f"memory-{silos}", data, model="resnet18", image_size=32)
        peaks[silos] = fudws("train", folder, "--rounds", 2).coordinator_megabytes
    return {"megabytes_3": peaks[3], "megabytes_30": peaks[30], "ratio": peaks[30] / peaks[3]}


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
            ("forget", folder, "site0", "--accept-unverified", "--yes"),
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
