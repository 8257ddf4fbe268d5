"""Time to accuracy, against the stock Flower app and NVIDIA FLARE's simulator."""

import json
import os
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import mean

from pydantic import BaseModel
from timing.rounds import PEER, Run, read_run, run_peer, simulate_peer
from timing.tools import fudws, init

from fudws_core.hardware import cpu_allowance
from server_app.workspace import Workspace, events
from serving.cases import CASES, MODELS, deal, write_folders

FLARE = PEER.with_name("flare")
SCHEDULE = {"resnet18": 15, "small-cnn": 30}
# The rounds after which ours may stop. After one it would prepare no solo model.
STOPS = (2, 3, 4, 6, 8, 11, 15, 20, 30)
# The accuracy to reach is this far below a peer's mean over its last rounds.
MARGIN, LAST_ROUNDS = 0.01, 5


class Point(BaseModel):
    """From the start of the command. The bytes are a site's, and the accuracy the sites' mean."""

    rounds: int
    seconds: float
    bytes: float
    accuracy: float


class Race(BaseModel):
    peers: dict[str, list[Point]]
    ours: list[Point]


def target_of(points: list[Point]) -> float:
    return mean(point.accuracy for point in points[-LAST_ROUNDS:]) - MARGIN


def run_flare(python: Path, folder: Path, data: Path, rounds: int) -> Run:
    workspace, scratch = Workspace(folder), folder.with_name("flare")
    config = {
        "data": str(data),
        "rounds": rounds,
        "origin": str(workspace.models / f"{workspace.history.origin.hash}.safetensors"),
        "blueprint": workspace.blueprint.model_dump_json(),
        "settings": workspace.read_settings().model_dump_json(),
        "head": workspace.head,
    }
    scratch.mkdir()
    (file := scratch / "job.json").write_text(json.dumps(config))
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(map(str, (FLARE, PEER, PEER.parent.parent))),
        "OMP_NUM_THREADS": str(max(1, cpu_allowance() // len(workspace.history.silos))),
    }
    done = subprocess.run(
        [python, FLARE / "job.py", file], env=environment, capture_output=True, text=True
    )
    notes = [list(map(json.loads, own.read_text().splitlines())) for own in scratch.glob("*.jsonl")]
    if not notes or any(len(own) <= rounds for own in notes):
        raise RuntimeError(done.stdout[-4000:] + done.stderr[-4000:])
    by_round = list(zip(*notes, strict=True))[1:]
    return Run(
        ends=[min(came for came, _ in sites) for sites in by_round],
        bytes=2 * workspace.model_bytes,
        accuracies=[mean(accuracy for _, accuracy in sites) for sites in by_round],
    )


def points_of(run: Run, started: float) -> list[Point]:
    return [
        Point(rounds=number, seconds=end - started, bytes=number * run.bytes, accuracy=accuracy)
        for number, (end, accuracy) in enumerate(zip(run.ends, run.accuracies, strict=True), 1)
    ]


def our_points(scratch: Path, data: Path, settings: dict[str, object]) -> Iterator[Point]:
    """Each is a whole `init` and `train`, with the head, the evaluation and the solo models."""
    for rounds in (stop for stop in STOPS if stop <= settings["rounds"]):
        started = time.time()
        fudws(
            "train",
            folder := init(scratch / f"ours-{rounds}", data, **settings),
            "--rounds",
            rounds,
        )
        seconds, workspace = time.time() - started, Workspace(folder)
        steps = [e.event for e in workspace.ledger.entries if isinstance(e.event, events.Step)]
        traffic = sum(part.sent + part.received for step in steps for part in step.silos.values())
        yield Point(
            rounds=rounds,
            seconds=seconds,
            bytes=traffic / len(workspace.history.silos),
            accuracy=read_run(folder).accuracies[-1],
        )


def measure(
    name: str, network: str, data: Path, scratch: Path, seed: int, flare_python: Path
) -> Race:
    settings = {**MODELS[network], "rounds": (rounds := SCHEDULE[network]), "seed": seed}
    dealt = deal(CASES[name], data, scratch / "cache", settings["image_size"], seed)
    images = write_folders(*dealt, scratch / "images")
    start, race = init(scratch / "start", images, **settings), Race(peers={}, ours=[])
    for peer, run in (
        ("FLARE", lambda: run_flare(flare_python, start, images, rounds)),
        ("Stock Flower", lambda: run_peer(simulate_peer, start, images, rounds)),
    ):
        started = time.time()
        race.peers[peer] = points_of(run(), started)
    for point in our_points(scratch, images, settings):
        race.ours.append(point)
        if point.accuracy >= max(map(target_of, race.peers.values())):
            break
    return race
