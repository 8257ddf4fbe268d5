"""Rounds of fudws against the peer's, alternating, on the same model, images and cores."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import mean, median

from flwr.cli.build import build_fab_from_disk

from fudws.runtime.flower.superlink import Link, simulation
from fudws_core.audit.verdict import pooled_accuracy
from server_app.workspace import Workspace, events
from timing.tools import fudws, init

PEER = Path(__file__).parent.parent / "peer"


@dataclass(frozen=True)
class Run:
    ends: list[float]
    bytes: float
    accuracy: float

    @property
    def seconds(self) -> list[float]:
        """Without the first round, which waits for processes to start."""
        return [end - start for start, end in pairwise(self.ends)]


def read_run(folder: Path) -> Run:
    workspace = Workspace(folder)
    rounds = [entry for entry in workspace.ledger.entries if isinstance(entry.event, events.Round)]
    history = workspace.history
    return Run(
        ends=[entry.time.timestamp() for entry in rounds],
        bytes=mean(part.sent + part.received for part in rounds[-1].event.silos.values()),
        accuracy=pooled_accuracy(history.scores[history.current.number].values()),
    )


def run_peer(link: Link, workspace: Path, data: Path, rounds: int) -> Run:
    out = workspace.with_suffix(".json")
    config = {"workspace": str(workspace), "data": str(data), "out": str(out), "rounds": rounds}
    link.follow(link.start(build_fab_from_disk(PEER), config))
    return Run(**json.loads(out.read_text()))


def side_by_side(pair: Callable[[int], tuple[Run, Run]], repeats: int) -> dict[str, object]:
    ours, peers = zip(*map(pair, range(repeats)), strict=True)
    seconds = [median(s for run in runs for s in run.seconds) for runs in (ours, peers)]
    return {
        "round_seconds": seconds[0],
        "peer_round_seconds": seconds[1],
        "times_faster": seconds[1] / seconds[0],
        "share_of_peer_bytes": ours[0].bytes / peers[0].bytes,
        "accuracy_by_seed": [run.accuracy for run in ours],
        "peer_accuracy_by_seed": [run.accuracy for run in peers],
    }


def simulated(
    scratch: Path, data: Path, model: str, size: int, rounds: int, repeats: int
) -> dict[str, object]:
    def pair(seed: int) -> tuple[Run, Run]:
        # The peer does not augment, so neither do we: the accuracies then compare.
        settings = {"model": model, "image_size": size, "rounds": rounds, "augment": "none"}
        folder = init(scratch / f"{model}-{seed}", data, seed=seed, **settings)
        fudws("train", folder)
        with simulation(len(list(data.iterdir())), folder / "peer.log") as link:
            return read_run(folder), run_peer(link, folder, data, rounds)

    return side_by_side(pair, repeats)
