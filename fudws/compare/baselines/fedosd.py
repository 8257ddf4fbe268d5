"""FedOSD (AAAI 2025): unlearn at right angles to the other silos' steps, and never step back."""

from collections.abc import Iterable
from functools import partial

import torch
from torch import Tensor

from fudws_core.methods.base import Federation, Method, Outcome, Update, finish
from fudws_core.methods.local import flatten, mean_of, steps, unflatten
from fudws_core.settings import MethodSettings, setting
from fudws_core.site import Site
from fudws_core.tasks.classification import Classification, weighted_mean
from fudws_core.training.loop import train
from fudws_core.weights import Weights, average

CUT_OFF = 1e-6


class FedOsdSettings(MethodSettings):
    fedosd_rate: float = setting(1.0, "Its unlearning rate, in first learning rates.", gt=0)


def unlearning_loss(logits: Tensor, labels: Tensor, weight: Tensor | None = None) -> Tensor:
    """Bounded, unlike a negated cross-entropy."""
    right = logits.softmax(1).gather(1, labels[:, None])[:, 0]
    return weighted_mean(-torch.log1p(-right / 2), labels, weight)


def orthogonal(step: Tensor, others: Tensor) -> Tensor:
    """The part of `step` at right angles to every row of `others`, at the length of `step`."""
    step, others = step.double(), others.double()
    inverse = torch.linalg.pinv(others @ others.T, rtol=CUT_OFF, hermitian=True)
    rest = step - others.T @ (inverse @ (others @ step))
    # What is left of a step inside their span is rounding noise, with no direction to follow.
    return rest * step.norm() / rest.norm() if rest.norm() > CUT_OFF * step.norm() else 0 * rest


def server(federation: Federation) -> Outcome:
    def unlearn(start: Weights, replies: Iterable[Update]) -> Weights:
        updates, here = list(replies), flatten(start)
        leaving = mean_of([update for update in updates if update.silo in federation.leavers])
        staying = [update for update in updates if update.silo not in federation.leavers]
        others = torch.stack([flatten(update.weights) - here for update in staying])
        return unflatten(here + orthogonal(flatten(leaving) - here, others), mean_of(staying))

    def recover(start: Weights, replies: Iterable[Update]) -> Weights:
        here = flatten(start)
        away = (here - flatten(federation.weights(federation.current)))[None]
        moved = (
            (unflatten(here + orthogonal(flatten(u.weights) - here, away), u.weights), u.images)
            for u in replies
        )
        return average(moved, like=start)

    model, rounds = federation.current, federation.settings.recovery_rounds
    for _ in range(rounds):
        everyone = federation.remaining + federation.leavers
        model = federation.round(model, silos=everyone, combine=unlearn)
    for number in range(1, rounds + 1):
        model = federation.round(model, {"recovery": number}, combine=recover)
    return Outcome(finish(federation, model))


def silo(site: Site) -> None:
    recipe, rate = site.recipe, FedOsdSettings.of(site.settings).fedosd_rate * site.recipe.base_rate
    if "recovery" in site.options:
        site.fine_tune(site.training)
    elif site.is_leaver:
        task = Classification(recipe.blueprint.classes)
        weight = task.class_weights(site.training.labels, site.settings)
        loss = partial(unlearning_loss, weight=weight)
        for _ in steps(recipe, site.training, recipe.optimizer(rate), loss):
            pass
    else:
        train(recipe, site.training, rate)


METHOD = Method(server, silo, settings=FedOsdSettings, needs_leaver=True)
