"""The FU-DWS paper's two diagnostics: saliency by domain (Figure 1c) and layer CKA (Figure 6)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from fudws.compare.silo_steps.measuring import report, silo_only
from fudws_core.site import Site
from fudws_core.surgery.channels import saliency
from fudws_core.surgery.layers import Layer, observe

IMAGES = 128
# Wider outputs are thinned evenly to this many values an image, to bound the memory.
FEATURES = 16384


def similarities(model: nn.Module, batches: Sequence[Tensor]) -> dict[str, Tensor]:
    """For each layer, the centred Gram matrix of its outputs: images x images."""
    outputs: dict[str, list[Tensor]] = {}

    def keep(name: str, _: Layer, __: Tensor, output: Tensor) -> None:
        flat = output.flatten(1)
        outputs.setdefault(name, []).append(flat[:, :: -(-flat.shape[1] // FEATURES)].clone())

    observe(model, batches, keep)
    centred = ((name, torch.cat(parts).double()) for name, parts in outputs.items())
    return {name: (rows - rows.mean(0)) @ (rows - rows.mean(0)).T for name, rows in centred}


def cka(first: Tensor, second: Tensor) -> Tensor:
    """Linear centred kernel alignment (Kornblith et al., 2019), from two centred Gram matrices."""
    return (first * second).sum() / (first.norm() * second.norm()).clamp(min=1e-30)


def diagnose(site: Site) -> None:
    batches = list(site.training.at_least_two().sample(IMAGES).inputs())
    original = similarities(site.model, batches)
    for role, weights in (("global", site.received["model"]), ("local", site.local_weights())):
        for layer, scores in saliency(site.load(weights), batches).items():
            report(site, f"saliency/{role}/{layer}", scores)
    for role, weights in (("retrain", site.received["retrain"]), ("local", site.local_weights())):
        for layer, gram in similarities(site.load(weights), batches).items():
            report(site, f"cka/{role}/{layer}", cka(original[layer], gram))


DIAGNOSE = silo_only(diagnose)
