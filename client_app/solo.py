"""The solo model: the origin, trained on this silo's images alone."""

import math
import time

import safetensors.torch
import torch

from client_app.jobs import Trained, Workbench
from client_app.solo_record import IDS, LABELS, solo_file, usable_solo_model
from client_app.trained import record_training
from fudws_core.files import write_atomically
from fudws_core.methods.schedule import solo_recipe, solo_schedule
from fudws_core.patches import compress
from fudws_core.protocol import Result, Scores, SoloModel
from fudws_core.training.loop import condensed_outputs, train
from fudws_core.weights import Weights, difference, weights_of

# Preparation reports back after this long, so that a kill or a deadline loses little.
SECONDS_A_MESSAGE = 60


def solo_job(bench: Workbench) -> tuple[Result, Trained | None]:
    """Train up to the job's number of rounds. A training job also returns the model."""
    origin, images = bench.received("model"), len(bench.training)
    if bench.job.action == "evaluate":
        patience = min(SECONDS_A_MESSAGE, bench.task.settings.round_deadline / 4)
        solo = train_solo_model(bench, origin, time.monotonic() + patience)
        scores = score_alone(bench, solo) if bench.job.options.get("score") else None
        return Result(images=images, seconds=0, scores=scores), None
    solo = train_solo_model(bench, origin, math.inf)
    record_training(bench.home, bench.job.lineage, bench.training.ids, bench.held_out.ids)
    result = Result(images=images, seconds=0, weight=bench.job.weight_of(images))
    return result, Trained(compress(difference(solo, origin)), origin)


def score_alone(bench: Workbench, solo: Weights) -> Scores | None:
    """What this silo would have without the federation."""
    recipe, held_out = bench.recipe, bench.held_out
    if not len(held_out):
        return None
    recipe.model.load_state_dict(solo)
    outputs = condensed_outputs(recipe.model.eval(), held_out, recipe.task)
    if recipe.blueprint.pretrained:
        outputs += recipe.task.priors(bench.training.labels, recipe.settings)
    return recipe.task.scores(outputs, held_out.labels)


def train_solo_model(bench: Workbench, origin: Weights, pause_at: float) -> Weights:
    task, source = bench.task, bench.images.source
    if bench.job.parcel is None or bench.job.parcel.hash != task.origin:
        raise ValueError("A solo model starts from the origin, and from no other model.")
    if bench.job.number < 1:
        raise ValueError("A solo model has at least one round. Without one, it would add zeros.")
    kind = solo_recipe(task.settings, task.origin)
    weights, done = origin, 0
    stored = usable_solo_model(bench.home, source.ids, source.labels, source.pixel_rule)
    if stored and stored.recipe == kind:
        tensors = safetensors.torch.load_file(solo_file(bench.home))
        weights, done = {name: tensors[name] for name in origin}, stored.rounds
    if done >= bench.job.number:
        return weights

    length = solo_schedule(task.settings, task.blueprint.pretrained)
    recipe = bench.recipe.suited_to(origin, len(bench.training))
    recipe.model.load_state_dict(weights)
    loss = None
    if task.blueprint.pretrained:
        # Or a silo with one common class bends good features toward always answering that.
        loss = recipe.task.loss_without_priors(bench.training.labels, task.settings)
    while True:
        done += 1
        bench.seed(f"solo-{done}")
        train(recipe, bench.training, recipe.rate(done, length), loss=loss)
        if done == bench.job.number or time.monotonic() > pause_at:
            break
    weights = weights_of(recipe.model)
    images = {IDS: torch.tensor(source.ids.view("int64")), LABELS: torch.tensor(source.labels)}
    about = {
        "about": SoloModel(recipe=kind, rounds=done).model_dump_json(),
        "pixel_rule": source.pixel_rule,
    }
    write_atomically(solo_file(bench.home), safetensors.torch.save(weights | images, about))
    return weights
