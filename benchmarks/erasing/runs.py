"""One case on one seed, through the `fudws` command.

The remaining silos first train by themselves, which is Retrain. The leavers then join for a round,
and are forgotten. No exact route looks at the old model, so a longer stay would change nothing.
"""

import re
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import numpy as np
import torch
from deployments import Deployment, eventually
from pydantic import BaseModel
from timing.link import Link, deployed_behind_links, limited
from timing.tools import FUDWS

import fudws
from erasing.cases import Case, write_sites
from fudws.report.work import cost_of
from fudws_core.addresses import parse_address
from fudws_core.audit.verdict import pooled_accuracy
from fudws_core.images.silo import scan_silo
from fudws_core.models.build import build_model
from fudws_core.policy import SiloHome
from fudws_core.tasks.classification import Classification
from fudws_core.training.batches import Subset
from fudws_core.training.loop import outputs_of
from fudws_core.weights import unpack
from server_app.workspace import Workspace, events
from server_app.workspace.contacts import read_contacts
from server_app.workspace.summary import scores_in

# The search for a retrain of equal accuracy: its lengths, how near it must come, and how many
# times our own wait it may take before the search stops.
SHORT_EPOCHS, NEAR, PATIENCE = (0.01, 2, 4, 7, 11, 15), 0.005, 2


class Outcome(BaseModel):
    """Of a command, and of the model that it left. Scores are of all held-out images together."""

    seconds: float
    bytes: int
    accuracy: float
    balanced: float
    calibration_error: float


class Run(BaseModel):
    retrain: Outcome
    ours: Outcome
    planned_seconds: float
    # The silos' compute: for solo models, and for Retrain's rounds.
    solo_seconds: float
    training_seconds: float
    # The cheapest retrain that came near our accuracy, or else the longest that was tried.
    equal_seconds: float | None = None
    equal_reached: bool = False
    one_patient: Outcome | None = None
    # After one more ordinary round.
    further_accuracy: float


def calibration_error(logits: torch.Tensor, labels: torch.Tensor) -> float:
    """Expected calibration error, in ten bins of confidence."""
    confidence, answers = logits.softmax(1).max(1)
    bins = (confidence * 10).long().clamp(max=9)
    gaps = bins.bincount((answers == labels).float() - confidence)
    return gaps.abs().sum().item() / len(labels)


class Bench:
    """A simulated federation, or a deployed one with its links."""

    def __init__(
        self, folder: Path, deployment: Deployment | None, links: dict[str, Link], stack: ExitStack
    ) -> None:
        self.folder, self.deployment, self.links, self.stack = folder, deployment, links, stack

    @property
    def workspace(self) -> Workspace:
        return Workspace(self.folder)

    def home(self, silo: str) -> SiloHome:
        return (
            self.deployment.home(silo) if self.deployment else self.workspace.simulated_home(silo)
        )

    def command(self, verb: str, *arguments: object) -> None:
        words = [FUDWS, *verb.split(), self.folder, *map(str, arguments)]
        if (done := subprocess.run(words, capture_output=True, text=True)).returncode:
            raise RuntimeError(done.stderr)

    def timed(self, verb: str, *arguments: object) -> Outcome:
        time.sleep(3)  # until `fudws serve` has finished with the last command's news
        known = len(self.workspace.ledger.entries)
        with limited(self.links) as traffic:
            started = time.perf_counter()
            self.command(verb, *arguments)
            seconds = time.perf_counter() - started
        size = sum(traffic.values()) or cost_of(self.steps(events.Step, known)).traffic_bytes
        return Outcome(seconds=seconds, bytes=size, **self.scores())

    def steps(self, kind: type, since: int = 0) -> list:
        return [e.event for e in self.workspace.ledger.entries[since:] if isinstance(e.event, kind)]

    def scores(self) -> dict[str, float]:
        workspace, outputs, targets = self.workspace, [], []
        model = build_model(workspace.blueprint)
        model.load_state_dict(unpack(workspace.load(workspace.history.current)))
        for silo in workspace.history.remaining:
            scan = scan_silo(self.home(silo), workspace.blueprint)
            images = scan.split(workspace.history.created.fixed["seed"])
            held_out = Subset(images, np.flatnonzero(images.held_out), torch.device("cpu"))
            outputs.append(outputs_of(model, held_out))
            targets.append(held_out.labels)
        logits, labels = torch.cat(outputs), torch.cat(targets)
        scores = Classification.scores(logits, labels)
        return {
            "accuracy": scores.accuracy,
            "balanced": scores.balanced_accuracy,
            "calibration_error": calibration_error(logits, labels),
        }

    def set(self, key: str, value: object) -> None:
        file = self.folder / "fudws.toml"
        file.write_text(re.sub(f"(?m)^{key} = .*", f"{key} = {value}", file.read_text()))

    def join(self, silo: str, images: Path, connect: bool = True) -> None:
        if not self.deployment:
            return self.command("silo add", silo, "--data", images)
        self.deployment.enrol(silo, images)
        if connect:
            link = Link(parse_address(self.deployment.address).port)
            self.links[silo] = self.stack.enter_context(closing(link))
            self.deployment.set_policy(silo, address=link.address)
            self.deployment.run_silo(silo)
            eventually(lambda: silo in read_contacts(self.workspace))
        return None


@contextmanager
def federation_of(
    case: Case, root: Path, sites: Mapping[str, Path], classes: list[str], seed: int
) -> Iterator[Bench]:
    # Retrain is not charged for solo models.
    settings = {**case.settings, "seed": seed, "keep_solo_models": False}
    with ExitStack() as stack:
        if case.simulated:
            (data := root / "remaining").mkdir()
            for site in sites.values():
                (data / site.name).hardlink_to(site)
            fudws.init(root / "workspace", data, classes=classes, **settings)
            yield Bench(root / "workspace", None, {}, stack)
        else:
            # The silos share this machine's cores.
            behind_links = deployed_behind_links(root, sites, classes, {**settings, "threads": 1})
            deployment, links = stack.enter_context(behind_links)
            yield Bench(deployment.folder, deployment, links, stack)


def measure(case: Case, data: Path, root: Path, seed: int, most_images: int | None) -> Run:
    sites, classes = write_sites(case, data, root, seed, most_images or case.most_images)
    leavers = {name: sites.pop(name) for name in case.leavers}
    frozen = bool(case.settings.get("frozen_backbone"))
    with federation_of(case, root, sites, classes, seed) as bench:
        retrain, rounds = bench.timed("train"), bench.steps(events.Round)
        if not frozen:
            bench.command("prepare", "--solo-only")
        solo_seconds = cost_of(bench.steps(events.Prepared)).silo_seconds
        for name, images in leavers.items():
            bench.join(name, images)
        bench.command("train", "--rounds", 1)
        if len(leavers) > 1:
            bench.command("prepare", "--solo-only")
        for name in leavers:
            ours = bench.timed("forget", name, "--yes")
        assert bench.workspace.history.current.silos == sites.keys()
        planned = bench.steps(events.AttemptStarted)[-1].expected_cost.wait_seconds
        one_patient = withdraw_a_patient(bench, sites) if case.one_patient else None
        bench.command("train", "--rounds", 1)
        run = Run(
            retrain=retrain,
            ours=ours,
            planned_seconds=planned,
            solo_seconds=solo_seconds,
            training_seconds=cost_of(rounds).silo_seconds,
            one_patient=one_patient,
            further_accuracy=bench.scores()["accuracy"],
        )
        # The search takes as long as the rest, so only the first seed has it.
        if bench.deployment and not frozen and seed == 1:
            run.equal_seconds, run.equal_reached = cheapest_retrain(bench, run, rounds, root)
    return run


def withdraw_a_patient(bench: Bench, sites: Mapping[str, Path]) -> Outcome:
    largest = max(sites, key=lambda silo: sites[silo].stat().st_size)
    with np.load(sites[largest]) as archive:
        fudws.withdraw_images(bench.home(largest).folder, str(archive["patients"][0]))
    return bench.timed("forget", "--yes")


def cheapest_retrain(
    bench: Bench, run: Run, rounds: list[events.Round], root: Path
) -> tuple[float, bool]:
    """`retrain-short` at growing lengths, or Retrain stopped early, whichever gets there sooner."""
    goal = run.ours.accuracy - NEAR
    # A round scores the model that it received.
    accuracies = [pooled_accuracy(scores_in(step.silos).values()) or 0 for step in rounds]
    reached = [n for n, found in enumerate([*accuracies, run.retrain.accuracy]) if found >= goal]
    stopped_early = [run.retrain.seconds * n / len(rounds) for n in reached[:1]]
    for number, epochs in enumerate(SHORT_EPOCHS):
        # An exact route does the same whoever leaves, so a silo that never connects will do.
        bench.join(f"absent-{number}", root / "no-images", connect=False)
        bench.set("recovery-epochs", epochs)
        short = bench.timed(
            "forget", f"absent-{number}", "--method=retrain-short", "--keep-classes", "--yes"
        )
        if short.accuracy >= goal or short.seconds > min(stopped_early, default=np.inf):
            return min([short.seconds, *stopped_early]), True
        if short.seconds > PATIENCE * run.ours.seconds:
            break
    return short.seconds, False
