"""Increase Loss (arXiv 2207.05521): projected gradient ascent at the leaver, then recovery."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from fudws_core.methods.base import Federation, Method, Outcome
from fudws_core.methods.finetune import recover
from fudws_core.methods.local import steps
from fudws_core.models.build import build_model
from fudws_core.settings import MethodSettings, setting
from fudws_core.site import Site
from fudws_core.training.loop import outputs_of

RATE, MOMENTUM = 0.01, 0.9
ASCENT = {"batch_size": 128, "clip_norm": 5, "local_epochs": 5}
RANDOM_MODELS, VALIDATION_IMAGES = 10, 256


class IncreaseLossSettings(MethodSettings):
    increase_loss_accuracy: float = setting(
        0.12, "The ascent stops below this accuracy on the leaver.", ge=0, le=1
    )


def as_vector(parameters: Iterable[Tensor]) -> Tensor:
    return torch.cat([parameter.detach().flatten().cpu() for parameter in parameters])


def radius(reference: Tensor, random_models: Iterable[Tensor]) -> float:
    """δ² is a third of the mean squared distance to freshly initialised models."""
    squares = [(reference - other).square().sum() for other in random_models]
    return float((torch.stack(squares).mean() / 3).sqrt())


@torch.no_grad()
def project(parameters: Sequence[Tensor], reference: Sequence[Tensor], most: float) -> None:
    """Back onto the ball around the reference."""
    pairs = list(zip(parameters, reference, strict=True))
    distance = float(torch.stack([(own - centre).norm() for own, centre in pairs]).norm())
    if distance > most:
        for own, centre in pairs:
            own.lerp_(centre, 1 - most / distance)


def server(federation: Federation) -> Outcome:
    # (w − p_f·w_f)/(1 − p_f) is the mean of the remaining silos' last local models.
    reference = federation.round(federation.current)
    ascended = federation.round(reference, silos=federation.leavers)
    return Outcome(recover(federation, ascended))


def silo(site: Site) -> None:
    if site.is_leaver:
        ascend(site)
    elif "recovery" in site.options:
        site.fine_tune(site.training)
    else:
        site.load(site.local_weights())


def ascend(site: Site) -> None:
    recipe = replace(site.recipe, settings=site.settings.changed(ASCENT))
    parameters = list(site.model.parameters())
    reference = [parameter.detach().clone() for parameter in parameters]
    fresh = (build_model(recipe.blueprint).parameters() for _ in range(RANDOM_MODELS))
    most = radius(as_vector(reference), map(as_vector, fresh))
    # Not its held-out images, on which the result is judged.
    validation = (site.probes or site.training).sample(VALIDATION_IMAGES)
    optimizer = torch.optim.SGD(parameters, RATE, MOMENTUM, maximize=True)
    enough = IncreaseLossSettings.of(site.settings).increase_loss_accuracy
    for _ in steps(recipe, site.without_probes, optimizer):
        project(parameters, reference, most)
        scores = recipe.task.scores(outputs_of(site.model, validation), validation.labels)
        if scores.accuracy < enough:
            break


METHOD = Method(server, silo, settings=IncreaseLossSettings, needs_leaver=True)
