"""A silo's part in agreeing on a head. Its images pass through the network's body only once."""

import hashlib

import safetensors.torch
import torch
import torch.nn.functional as F
from torch import Tensor

from client_app.jobs import Trained, Workbench
from client_app.store import FEATURES
from client_app.trained import record_consulted, record_job
from fudws_core.audit.probes import is_probe
from fudws_core.files import write_atomically
from fudws_core.models.head import features_of
from fudws_core.models.norm import estimate_statistics
from fudws_core.protocol import Result
from fudws_core.tasks import task_of
from fudws_core.tasks.consensus import as_layer, losses_by_sharpness, propose
from fudws_core.weights import pack, unpack


def head_job(bench: Workbench) -> tuple[Result, Trained | None]:
    return fit_head(bench) if bench.job.action == "train" else (score_head(bench), None)


def fit_head(bench: Workbench) -> tuple[Result, Trained]:
    job, store, training, held_out = bench.job, bench.store, bench.training, bench.held_out
    settings = bench.task.settings
    record_job(bench.home, job, training.ids, held_out.ids)
    # They calibrate the head, so a patient among them has shaped it too.
    record_consulted(bench.home, job.lineage, held_out.ids)
    agreed, (features, held_out_features) = bench.received("model"), kept_features(bench)
    if job.options.get("without_probes"):
        others = ~is_probe(training.groups, settings.probe_share, len(bench.task.notices))
        training, features = training.where(others), features[others]
    importance = task_of(bench.task.blueprint).importance(training.labels, settings)
    last = store.read(job.local) if job.local else None
    proposal, fit = propose(
        agreed, unpack(last) if last else None, features, training.labels, importance
    )
    if job.keep_as:
        store.write(job.keep_as, pack({"weight": proposal["weight"], "fit": fit}))
        store.discard("head-", but=(job.keep_as, job.local))
    measures = {}
    if job.options.get("calibrate") and len(held_out):
        logits = F.linear(held_out_features, *as_layer(agreed))
        measures = losses_by_sharpness(logits, held_out.labels)
    weight = job.weight_of(len(training))
    result = Result(images=len(bench.training), seconds=0, weight=weight, measures={**measures})
    return result, Trained(proposal, agreed)


def score_head(bench: Workbench) -> Result:
    layer, head, task = bench.received("model"), bench.job.head, task_of(bench.task.blueprint)
    if bench.is_on_the_current_model:
        bench.keep_for_verification(pack(bench.received("body") | layer))
    weight, bias = layer[f"{head}.weight"].flatten(1), layer[f"{head}.bias"]
    training, held_out = (F.linear(features, weight, bias) for features in kept_features(bench))
    right = task.scores(training, bench.training.labels).accuracy * len(training)
    labels, groups = bench.held_out.labels, bench.held_out.groups
    return Result(
        images=len(training),
        seconds=0,
        scores=task.scores(held_out, labels) if len(labels) else None,
        evaluation=task.evaluation(held_out, labels, groups) if len(labels) else None,
        measures={"right_in_training": round(right)},
    )


def kept_features(bench: Workbench) -> tuple[Tensor, Tensor]:
    """Of the training images and of the held-out ones. The origin's outlive erasures."""
    source, body = bench.images.source, bench.job.parcel.hash if bench.job.parcel else ""
    grounds = [body, source.pixel_rule, bench.task.settings.precision, bench.job.head]
    digest = hashlib.sha256(
        source.ids.tobytes() + source.held_out.tobytes() + str(grounds).encode()
    )
    name, of_origin = digest.hexdigest(), body == bench.task.origin
    file = (bench.home.solo if of_origin else bench.home.models) / f"{FEATURES}.safetensors"
    kept = safetensors.torch.load_file(file) if file.exists() else {}
    if name not in kept:
        kept = {name: compute_features(bench)}
        if of_origin:
            write_atomically(file, pack(kept))
        else:
            bench.store.write(FEATURES, pack(kept))
    return kept[name][: len(bench.training)], kept[name][len(bench.training) :]


def compute_features(bench: Workbench) -> Tensor:
    recipe, head = bench.recipe, bench.job.head
    recipe.model.load_state_dict(bench.received("body"))
    if recipe.blueprint.norm == "per-silo":
        estimate_statistics(recipe.model, bench.training.at_least_two().inputs())
    with recipe.autocast():
        training = features_of(recipe.model, head, bench.training.inputs())
    # Figures that go on record are of the model as it is exported.
    return torch.cat([training, features_of(recipe.model, head, bench.held_out.inputs())])
