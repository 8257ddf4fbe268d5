"""Class-discriminative pruning (arXiv 2110.11794), in the form for domains of arXiv 2406.03078."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fudws_core.errors import FudwsError
from fudws_core.methods.base import Federation, Method, Outcome
from fudws_core.methods.finetune import recover
from fudws_core.settings import MethodSettings, setting
from fudws_core.site import Site
from fudws_core.surgery.layers import Layer, observe
from fudws_core.weights import Weights

TINY = 1e-12


class ClassPruningSettings(MethodSettings):
    class_pruning_share: float = setting(
        0.45, "Share of a layer's channels to prune for each class.", ge=0, le=1
    )


def tf_idf(activations: Tensor) -> Tensor:
    """Classes are the documents and channels the words. Both are classes x channels."""
    frequency = activations / activations.sum(1, keepdim=True).clamp(min=TINY)
    held = activations.any(1, keepdim=True)
    using = ((activations >= activations.mean(1, keepdim=True)) & held).sum(0)
    return frequency * ((1 + held.sum()) / (1 + using)).log()


def channels_to_zero(everyone: Tensor, leaver: Tensor, share: float) -> Tensor:
    """The union, over the leaver's classes, of each one's top share. Ties go to the first."""
    scores = (tf_idf(everyone) * leaver)[leaver.any(1)]
    ranked = scores.argsort(dim=1, descending=True, stable=True)
    return ranked[:, : round(share * scores.shape[1])].unique()


def server(federation: Federation) -> Outcome:
    silos = federation.remaining + federation.leavers
    results = federation.ask(federation.current, silos=silos)
    layers = list(results[silos[0]].measures)
    if not layers:
        raise FudwsError(
            "class-pruning prunes convolutions, and this model has none. Leave it out."
        )

    def mean(of: Sequence[str], layer: str) -> Tensor:
        """For each class, over the silos that hold it."""
        values = torch.tensor([results[silo].measures[layer] for silo in of])
        values = values.view(len(of), len(federation.blueprint.classes), -1)
        return values.sum(0) / values.any(2, keepdim=True).sum(0).clamp(min=1)

    def prune(weights: Weights) -> Weights:
        share = ClassPruningSettings.of(federation.settings).class_pruning_share
        for layer in layers:
            chosen = channels_to_zero(mean(silos, layer), mean(federation.leavers, layer), share)
            weights[f"{layer}.weight"][chosen] = 0
        return weights

    return Outcome(recover(federation, federation.edit(federation.current, prune)))


def silo(site: Site) -> None:
    if "recovery" in site.options:
        site.fine_tune(site.training)
    else:
        report_activations(site)


def report_activations(site: Site) -> None:
    """Each class's mean of ReLU(channel), under the silo's last local model."""
    means: dict[str, list[Tensor]] = {}

    def keep(name: str, layer: Layer, _: Tensor, output: Tensor) -> None:
        if isinstance(layer, nn.Conv2d):
            means.setdefault(name, []).append(output.relu().mean((2, 3)).cpu())

    observe(site.load(site.local_weights()), site.training.inputs(), keep)
    members = F.one_hot(site.training.labels, len(site.recipe.blueprint.classes)).T.float()
    for name, batches in means.items():
        by_class = members @ torch.cat(batches) / members.sum(1, keepdim=True).clamp(min=1)
        site.measures[name] = by_class.flatten().tolist()


METHOD = Method(server, silo, settings=ClassPruningSettings, needs_leaver=True)
