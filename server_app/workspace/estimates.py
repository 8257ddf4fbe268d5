"""What work will cost, judged by the latest ordinary rounds. No torch here.

Estimates are for people to read. No choice rests on them, as the leaver took part in those rounds.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median

from fudws_core.audit.verdict import pooled_accuracy
from fudws_core.methods.schedule import (
    FROZEN_HEAD_EXCHANGES,
    GENERALISES,
    HEAD_EXCHANGES,
    merge_recovery,
    surgery_recovery,
)
from fudws_core.settings import Settings
from server_app.workspace import Workspace, events
from server_app.workspace.history import History
from server_app.workspace.secure_sums import has_secure_sums
from server_app.workspace.solo_models import rounds_lacking

START_SECONDS, EXCHANGE_SECONDS = 2.0, 0.2
SECURE_EXCHANGES = 3
# Passing the images through a network once, as a share of training it on them.
FORWARD_PASS = 0.5
# A patch is this share of the model.
PATCH = 1 / 8
USUAL_FEATURES = 512
TIMED_ROUNDS = 9
NO_COST = events.Cost(rounds=0, silo_seconds=0, traffic_bytes=0, wait_seconds=0)


@dataclass(frozen=True)
class Workload:
    rounds: int
    # At each silo: training, in ordinary rounds, and traffic both ways, in whole models.
    training: float
    models: float
    head_exchanges: int = 0
    # Silo -> rounds that only it has to train.
    solo_rounds: Mapping[str, int] = field(default_factory=dict)


def latest_parts(workspace: Workspace) -> tuple[dict[str, events.Part], float]:
    """Each silo's part in its latest ordinary round, and the usual seconds of such a round."""
    rounds = [
        (entry.time, step)
        for entry in workspace.ledger.entries
        if isinstance(step := entry.event, events.Round) and step.method is None
    ]
    parts = {silo: part for _, step in rounds for silo, part in step.silos.items()}
    gaps = [(b - a).total_seconds() for (a, _), (b, _) in pairwise(rounds[-TIMED_ROUNDS:])]
    return parts, median(gaps) if len(gaps) > 2 else sum(part.seconds for part in parts.values())


def estimate(
    workspace: Workspace, settings: Settings, silos: Sequence[str], work: Workload
) -> events.Cost:
    exchanges_a_sum = SECURE_EXCHANGES if has_secure_sums(workspace.history, settings) else 1
    parts, round_seconds = latest_parts(workspace)
    own = {silo: parts[silo] for silo in silos if silo in parts}
    lengths = {silo: work.training + work.solo_rounds.get(silo, 0) for silo in own}
    compute = sum(lengths[silo] * part.seconds for silo, part in own.items())
    busy = {silo: part.elapsed or part.seconds for silo, part in parts.items()}
    training = max((lengths[silo] * busy[silo] for silo in own), default=0)
    if workspace.deployed:
        # What a round takes beyond its slowest silo goes on carrying the model.
        carrying = max(0, round_seconds - max(busy.values(), default=0))
        largest = max((part.received + part.sent for part in parts.values()), default=1)
        wait = training + carrying * max(
            work.rounds / 8, work.models * workspace.model_bytes / largest
        )
    else:
        # Simulated silos take turns on the same cores.
        everyone = sum(part.seconds for part in parts.values()) or 1
        wait = max(training, round_seconds * compute / everyone)
    wait += START_SECONDS + work.head_exchanges * EXCHANGE_SECONDS * exchanges_a_sum
    classes = len(workspace.history.classes)
    head_bytes = 8 * (classes + 1) * USUAL_FEATURES * work.head_exchanges
    return events.Cost(
        rounds=work.rounds,
        silo_seconds=compute,
        traffic_bytes=round(len(silos) * (work.models * workspace.model_bytes + head_bytes)),
        # An adopted model has had no round here to judge by.
        wait_seconds=wait if parts else None,
    )


def fits_head(history: History, settings: Settings) -> bool:
    """A ledger of format 1 does not say whether the network has one. Nearly all do."""
    return settings.fit_head and history.created.head != ""


def cost_of_rounds(
    workspace: Workspace, settings: Settings, silos: Sequence[str], rounds: int
) -> events.Cost:
    """With the head that ends them."""
    if workspace.history.has_frozen_backbone:
        return estimate(workspace, settings, silos, Workload(1, 0, 0, FROZEN_HEAD_EXCHANGES))
    models = rounds if settings.half_traffic else 2 * rounds
    if not fits_head(workspace.history, settings):
        return estimate(workspace, settings, silos, Workload(rounds, rounds, models))
    training = rounds + FORWARD_PASS / settings.local_epochs
    return estimate(
        workspace, settings, silos, Workload(rounds + 1, training, models + 1, HEAD_EXCHANGES)
    )


def cost_of_surgery(
    workspace: Workspace, settings: Settings, silos: Sequence[str], tested: bool
) -> events.Cost:
    """A test takes the same recovery once more, for its control."""
    pretrained, trained_rounds = workspace.blueprint.pretrained, workspace.history.current.rounds
    recovery, times = surgery_recovery(settings, pretrained, trained_rounds), 2 if tested else 1
    work = Workload(
        rounds=times * (recovery.rounds + bool(workspace.history.created.head)),
        training=times * (recovery.epochs + FORWARD_PASS) / settings.local_epochs,
        # θ and θ_prev in 16 bits, then patches. A test sends four whole models.
        models=1 + times * 2 * PATCH * recovery.rounds + 4 * tested,
        head_exchanges=times * HEAD_EXCHANGES,
    )
    return estimate(workspace, settings, silos, work)


def cost_of_merge(workspace: Workspace, settings: Settings, silos: Sequence[str]) -> events.Cost:
    """With one recovery, or none where the old model suggests that the images are easy."""
    history, pretrained = workspace.history, workspace.blueprint.pretrained
    scores = history.scores[history.current.number]
    accuracy = pooled_accuracy(scores[silo] for silo in silos if silo in scores) or 0
    recovery = merge_recovery(settings, pretrained, history.current.rounds)
    is_easy = pretrained and accuracy >= GENERALISES
    short, epochs = (0, 0) if is_easy else (recovery.rounds, recovery.epochs)
    heads = 2 if pretrained and short else 1
    work = Workload(
        rounds=short + 1 + heads,
        training=(epochs + heads * FORWARD_PASS) / settings.local_epochs,
        models=2 * PATCH * (short + 1),
        head_exchanges=heads * HEAD_EXCHANGES,
        solo_rounds=rounds_lacking(workspace, settings, silos),
    )
    return estimate(workspace, settings, silos, work)
