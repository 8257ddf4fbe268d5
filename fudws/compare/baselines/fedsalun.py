"""FedSalUn: SalUn (arXiv 2310.12508) over silos. Random labels at the leaver, under a mask."""

from collections.abc import Iterable
from functools import partial

import torch
from torch import Tensor

from fudws_core.methods.base import Federation, Method, Outcome, Update
from fudws_core.methods.finetune import recover
from fudws_core.methods.local import flatten, mean_of, steps, unflatten
from fudws_core.settings import MethodSettings, setting
from fudws_core.site import Site
from fudws_core.tasks.classification import Classification, log_loss, weighted_mean
from fudws_core.weights import Weights

MASKED_ROUNDS, RATE_SHARE = 3, 0.5


class FedSalUnSettings(MethodSettings):
    fedsalun_share: float = setting(0.5, "Share of the weights that move.", gt=0, le=1)


def class_weights(site: Site) -> Tensor | None:
    task = Classification(site.recipe.blueprint.classes)
    return task.class_weights(site.training.labels, site.settings)


def salient(gradient: Weights, share: float) -> Weights:
    """1 on the largest gradients, ranked across the whole model, and 0 elsewhere."""
    sizes = flatten(gradient).abs()
    chosen = sizes.topk(round(share * len(sizes)), sorted=False).indices
    return unflatten(torch.zeros_like(sizes).index_fill_(0, chosen, 1), like=gradient)


def server(federation: Federation) -> Outcome:
    def combine(start: Weights, updates: Iterable[Update]) -> Weights:
        return salient(
            mean_of(list(updates)), FedSalUnSettings.of(federation.settings).fedsalun_share
        )

    model, everyone = federation.current, federation.remaining + federation.leavers
    mask = federation.round(model, silos=federation.leavers, combine=combine)
    for number in range(MASKED_ROUNDS):
        send = {} if number else {"mask": mask}
        model = federation.round(model, {"masked": 1}, send, everyone)
    return Outcome(recover(federation, model))


def silo(site: Site) -> None:
    if "recovery" in site.options:
        site.fine_tune(site.training)
    elif "masked" in site.options:
        train_masked(site)
    else:
        reply_with_gradient(site)


def reply_with_gradient(site: Site) -> None:
    model, images = site.model.eval(), site.training
    weights = class_weights(site)
    total = len(images) if weights is None else weights[images.labels].sum()
    for pixels, labels in images.batches(site.settings.batch_size):
        (log_loss(model(pixels), labels, weights, reduction="sum") / total).backward()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter[...] = 0 if parameter.grad is None else parameter.grad
    model.zero_grad()


def random_label_loss(logits: Tensor, labels: Tensor, weight: Tensor | None = None) -> Tensor:
    """An image counts as its true class does."""
    random = torch.randint_like(labels, logits.shape[1])
    return weighted_mean(log_loss(logits, random, reduction="none"), labels, weight)


def train_masked(site: Site) -> None:
    if "mask" in site.received:
        site.remember("mask", site.received["mask"])
    mask = site.recall("mask") or site.received["mask"]
    fixed = [
        (parameter.detach(), mask[name].to(parameter.device) == 0, parameter.detach().clone())
        for name, parameter in site.model.named_parameters()
    ]
    optimizer = site.recipe.optimizer(RATE_SHARE * site.recipe.base_rate)
    loss = partial(random_label_loss, weight=class_weights(site)) if site.is_leaver else None
    for _ in steps(site.recipe, site.training, optimizer, loss):
        # Masking the gradient is not enough: weight decay would move them.
        for parameter, outside, before in fixed:
            parameter.copy_(torch.where(outside, before, parameter))


METHOD = Method(server, silo, settings=FedSalUnSettings, needs_leaver=True)
