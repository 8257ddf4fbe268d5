"""Agreeing on a model's head. Each exchange carries only a head, and the last is committed."""

import secrets
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

from flwr.app import ArrayRecord

from fudws_core.methods.base import ModelVersion
from fudws_core.methods.schedule import FROZEN_HEAD_EXCHANGES, HEAD_EXCHANGES
from fudws_core.patches import replacing
from fudws_core.protocol import Job
from fudws_core.tasks.consensus import SHARPNESSES, as_layer, blank_head
from fudws_core.weights import Weights, pack, unpack
from server_app.rounds.aggregation import checked
from server_app.rounds.assignments import Assignment, evaluation, lineage_for
from server_app.strategy import UnlearningStrategy, as_array, log
from server_app.workspace import Workspace, events
from server_app.workspace.classes import classes_held_by

CLASS_UNSEEN = (
    "The last layer stays as the rounds left it, because a new one could lose a class without {}. "
    "`fudws train` fits it once every class has images at a silo that answers."
)


def layer_of(strategy: UnlearningStrategy, weights: Weights) -> Weights:
    names = (f"{strategy.workspace.head}.{part}" for part in ("weight", "bias"))
    return {name: weights[name] for name in names}


def agree_on_head(
    strategy: UnlearningStrategy,
    track: str,
    body: ModelVersion,
    method: str,
    also_shaped_by: Collection[str] = (),
    without_probes: bool = False,
    silos: Sequence[str] | None = None,
) -> int:
    """Returns the ledger's number for `body` with the new head. A kill starts this again."""
    workspace, history = strategy.workspace, strategy.history
    weights = unpack(workspace.load(body))
    old = layer_of(strategy, weights)
    head = blank_head(*next(iter(old.values())).flatten(1).shape)
    count = FROZEN_HEAD_EXCHANGES if history.has_frozen_backbone else HEAD_EXCHANGES
    lineage = lineage_for(workspace, track, body)
    # Silos keep each proposal under a name that no earlier, stopped run has used.
    names, steps = f"head-{secrets.token_hex(4)}", list[events.Step]()
    for number in range(1, count + 1):
        job = Job(
            action="train",
            subject="head",
            head=workspace.head,
            lineage=lineage,
            number=number,
            local=f"{names}-{number - 1}",
            keep_as=f"{names}-{number}",
            weighting=strategy.settings.site_weights,
            options={"calibrate": number == count, "without_probes": without_probes},
        )
        assignment = Assignment(track, body, silos or history.remaining, job, as_parcel=True)
        means, done = strategy.exchange([assignment], ArrayRecord({"model": as_array(pack(head))}))
        head = unpack(means["model"].data)
        steps.append(done[0])

    sharpness, fitted = best_sharpness(steps[-1]), zip(old.items(), as_layer(head), strict=True)
    layer = {name: (new * sharpness).reshape(was.shape) for (name, was), new in fitted}
    work = added_up(steps)
    # An erasure's own rebuild has no trained layer to fall back on.
    is_trained = method == events.HEAD or is_ordinary(workspace, body)
    if is_trained and (away := holders_of_unseen_classes(workspace, body, work)):
        log.info("%s", text := CLASS_UNSEEN.format(", ".join(away)))
        workspace.record(events.Note(track=events.MAIN, text=text))
        layer = old
    digest = workspace.store(pack(weights | checked(layer, like=old)))
    strategy.parcels.remember(digest, body, replacing(layer))
    made = events.Round(
        **dict(work),
        hash=digest,
        lineage=lineage,
        method=method,
        head_exchanges=count,
        also_shaped_by=sorted(set(also_shaped_by) - body.silos),
    )
    return strategy.commit([made])[0]


def is_ordinary(workspace: Workspace, model: ModelVersion) -> bool:
    made = workspace.ledger.entries[model.number].event
    return isinstance(made, events.Round) and made.method is None


def holders_of_unseen_classes(
    workspace: Workspace, body: ModelVersion, work: events.Step
) -> list[str]:
    """A head is fitted from nothing, so it never gives a class that it was not shown."""
    leavers = {silo for request in workspace.history.requests.values() for silo in request.silos}
    present = work.silos.keys() - work.missing.keys()
    seen, away = classes_held_by(workspace, present), sorted(body.silos - leavers - present)
    return [silo for silo in away if not classes_held_by(workspace, [silo]) <= seen]


def best_sharpness(step: events.Step) -> float:
    """Temperature scaling: the factor on the logits with the least loss on all held-out images."""
    losses = Counter[str]()
    for part in step.silos.values():
        losses.update({name: x for name, x in part.measures.items() if isinstance(x, float)})
    return min(SHARPNESSES, key=lambda sharpness: losses[str(sharpness)]) if losses else 1.0


def added_up(steps: Sequence[events.Step]) -> events.Step:
    """A silo that took part in any exchange has shaped the head."""
    silos, amounts = {}, ("seconds", "elapsed", "received", "sent")
    for silo in sorted({silo for step in steps for silo in step.silos}):
        parts = [step.silos[silo] for step in steps if silo in step.silos]
        totals = {name: sum(getattr(part, name) for part in parts) for name in amounts}
        silos[silo] = parts[-1].model_copy(update={**totals, "measures": {}})
    missing = {silo: why for step in steps for silo, why in step.missing.items()}
    return steps[-1].model_copy(update={"silos": silos, "missing": missing})


def score_head(
    strategy: UnlearningStrategy, track: str, model: ModelVersion, body: ModelVersion, **job: object
) -> int:
    """Evaluate a model that differs from `body` only in its head, on the features at the silos."""
    workspace = strategy.workspace
    usual = evaluation(
        track, model, strategy.history.remaining, subject="head", head=workspace.head, **job
    )
    layer = pack(layer_of(strategy, unpack(workspace.load(model))))
    _, steps = strategy.exchange(
        [replace(usual, model=body, as_parcel=True)], ArrayRecord({"model": as_array(layer)})
    )
    scored = steps[0].model_copy(update={"parent": model.number})
    return strategy.commit([events.Evaluated(**dict(scored))])[0]


def score(strategy: UnlearningStrategy, model: ModelVersion) -> None:
    """Its probe test lets `forget` say beforehand whether surgery could be tested."""
    history = strategy.history
    if history.has_frozen_backbone:
        score_head(strategy, events.MAIN, model, history.origin)
    else:
        test = evaluation(events.MAIN, model, history.remaining, probes="before")
        strategy.run_round([replace(test, as_parcel=True)])
