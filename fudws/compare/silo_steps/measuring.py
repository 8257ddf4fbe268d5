"""Silo steps that measure a model image by image. Only simulated silos run them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from fudws.compare.silo_steps.triggers import TRIGGERS
from fudws_core.audit.probes import is_probe
from fudws_core.methods.base import Federation, Method, Outcome
from fudws_core.models.norm import batch_norms, estimate_statistics
from fudws_core.site import Site
from fudws_core.training.batches import Subset
from fudws_core.training.loop import outputs_of, train

RELEARNING_SHARE, RELEARNING_IMAGES, RELEARNING_EPOCHS, RELEARNING_RATE = 0.25, 64, 5, 0.1


def silo_only(step: Callable[[Site], None]) -> Method:
    def server(federation: Federation) -> Outcome:
        return Outcome(federation.current)

    return Method(server, step, needs_leaver=True)


def report(site: Site, name: str, values: Tensor | np.ndarray) -> None:
    site.measures[name] = torch.as_tensor(values).double().round(decimals=5).flatten().tolist()


def report_images(site: Site, side: str, images: Subset) -> None:
    logits = outputs_of(site.model, images)
    report(site, f"{side}/label", images.labels)
    report(site, f"{side}/group", np.unique(images.groups, return_inverse=True)[1])
    report(site, f"{side}/predicted", logits.argmax(1))
    report(site, f"{side}/margin", site.recipe.task.membership_scores(logits, images.labels))


def adapt(site: Site) -> None:
    """Where silos keep their own statistics, a model is measured as this silo would use it."""
    if site.recipe.blueprint.norm == "per-silo":
        estimate_statistics(site.model, site.training.at_least_two().inputs())


@torch.no_grad()
def measure(site: Site) -> None:
    """Options: `training`, `statistics` and each trigger's name ask for more than accuracy."""
    adapt(site)
    report_images(site, "held-out", site.held_out)
    if "training" in site.options:
        report_images(site, "training", site.training)
    for name, stamp in TRIGGERS.items():
        if name in site.options:
            predicted = []
            for batch in site.held_out.inputs():
                stamped = torch.from_numpy(stamp(batch.permute(0, 2, 3, 1).cpu().numpy()))
                predicted.append(site.model(stamped.to(batch.device).permute(0, 3, 1, 2)).argmax(1))
            report(site, f"held-out/{name}", torch.cat(predicted))
    if "statistics" in site.options and batch_norms(site.model):
        estimate_statistics(site.model, site.training.at_least_two().shuffled().inputs())
        report(site, "held-out/statistics", outputs_of(site.model, site.held_out).argmax(1))


def relearn(site: Site) -> None:
    """Fine-tune on a slice of the leaver's held-out images, which no trigger has touched."""
    in_slice = is_probe(site.held_out.groups, RELEARNING_SHARE, draw=0)
    rest = site.held_out.where(~in_slice)
    adapt(site)
    report_images(site, "before", rest)
    if in_slice.any():
        images = site.held_out.where(in_slice).sample(RELEARNING_IMAGES)
        train(site.recipe, images, RELEARNING_RATE * site.recipe.base_rate, RELEARNING_EPOCHS)
    report_images(site, "after", rest)


def warm_up(site: Site) -> None:
    """A worker's first training step takes seconds longer, and no method should pay for that."""
    images = replace(site.training, rows=site.training.rows[: 2 * site.settings.batch_size])
    train(site.recipe, images, site.recipe.base_rate, epochs=1)


MEASURE, RELEARN, WARM_UP = silo_only(measure), silo_only(relearn), silo_only(warm_up)
