"""Rounds of fudws against the peer's, alternating, on the same model, images and cores."""

import json
import os
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import mean, median

from fudws.runtime.processes import child, flower_environment, module_command, run_folder
from server_app.workspace import Workspace, events
from timing.tools import fudws, init

PEER = Path(__file__).parent.parent / "peer"
Config = dict[str, str | int]


@dataclass(frozen=True)
class Run:
    ends: list[float]
    bytes: float
    # The mean over the sites. Ours has only the last round's.
    accuracies: list[float]

    @property
    def seconds(self) -> list[float]:
        """Without the first round, which waits for processes to start."""
        return [end - start for start, end in pairwise(self.ends)]


def read_run(folder: Path) -> Run:
    workspace = Workspace(folder)
    steps = [entry for entry in workspace.ledger.entries if isinstance(entry.event, events.Round)]
    rounds = [entry for entry in steps if entry.event.method is None]
    history = workspace.history
    return Run(
        ends=[entry.time.timestamp() for entry in rounds],
        bytes=mean(part.sent + part.received for part in rounds[-1].event.silos.values()),
        accuracies=[mean(own.accuracy for own in history.scores[history.current.number].values())],
    )


def run_peer(run: Callable[[Config], object], workspace: Path, data: Path, rounds: int) -> Run:
    out = workspace.with_suffix(".json")
    run({"workspace": str(workspace), "data": str(data), "out": str(out), "rounds": rounds})
    return Run(**json.loads(out.read_text()))


def simulate_peer(config: Config) -> None:
    with run_folder() as scratch, Path(f"{config['workspace']}.log").open("wb") as log:
        environment = flower_environment(
            FLWR_HOME=str(scratch),
            RAY_TMPDIR=str(scratch),
            # Ray's ports would otherwise run code for any user of the machine.
            RAY_AUTH_MODE="token",
            RAY_AUTH_TOKEN=secrets.token_hex(),
        )
        environment["PYTHONPATH"] += f"{os.pathsep}{PEER}"
        command = module_command("timing.stock_simulation", json.dumps(config))
        with child(command, environment, log, scratch) as process:
            process.wait()


def side_by_side(pair: Callable[[int], tuple[Run, Run]], repeats: int) -> dict[str, object]:
    ours, peers = zip(*map(pair, range(repeats)), strict=True)
    seconds = [median(s for run in runs for s in run.seconds) for runs in (ours, peers)]
    return {
        "round_seconds": seconds[0],
        "peer_round_seconds": seconds[1],
        "times_faster": seconds[1] / seconds[0],
        "share_of_peer_bytes": ours[0].bytes / peers[0].bytes,
        "accuracy_by_seed": [run.accuracies[-1] for run in ours],
        "peer_accuracy_by_seed": [run.accuracies[-1] for run in peers],
    }


def simulated(
    scratch: Path, data: Path, model: str, size: int, rounds: int, repeats: int
) -> dict[str, object]:
    def pair(seed: int) -> tuple[Run, Run]:
        settings = {"model": model, "image_size": size, "rounds": rounds}
        folder = init(scratch / f"{model}-{seed}", data, seed=seed, **settings)
        fudws("train", folder)
        return read_run(folder), run_peer(simulate_peer, folder, data, rounds)

    return side_by_side(pair, repeats)
