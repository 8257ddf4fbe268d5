"""FU-DWS as published: Algorithm 1, then recovery rounds under the same freezing masks."""

from collections.abc import Callable

from fudws_core.methods.base import Federation, Method, Outcome
from fudws_core.methods.finetune import recover
from fudws_core.models.norm import batch_norms
from fudws_core.settings import MethodSettings, setting
from fudws_core.site import Site
from fudws_core.surgery.channels import (
    ChannelMask,
    channels_to_keep,
    channels_to_train,
    prune,
    saliency,
)
from fudws_core.surgery.layers import find_layers, keys_outside, restore

Arrange = Callable[[ChannelMask], ChannelMask]


class PaperSettings(MethodSettings):
    paper_prune_threshold: float = setting(0.3, "τ_p.", ge=0, lt=1)
    paper_freeze_threshold: float = setting(0.3, "τ_f.", ge=0, lt=1)
    paper_prune: bool = setting(True, "Prune channels.")
    paper_freeze: bool = setting(True, "Freeze channels.")
    paper_reset: bool = setting(True, "Reset normalisation and use the local head.")


def server(federation: Federation) -> Outcome:
    send = {"previous": federation.previous, "origin": federation.origin}
    model = federation.round(federation.current, {"recovery": 1}, send)
    return Outcome(recover(federation, model, first=2))


def silo(site: Site, arrange: Arrange = dict) -> None:
    """`arrange` lets a control swap the masks for others."""
    if site.options["recovery"] == 1:
        operate(site, arrange)
    site.fine_tune(site.training, trainable=site.recall("trainable"))


def operate(site: Site, arrange: Arrange) -> None:
    settings, images, local = PaperSettings.of(site.settings), site.training, site.local_weights()
    local_saliency = saliency(site.load(local), images.inputs())
    if settings.paper_freeze and "previous" in site.received:
        previous = saliency(site.load(site.received["previous"]), images.inputs())
        trainable = channels_to_train(local_saliency, previous, settings.paper_freeze_threshold)
        site.remember("trainable", arrange(trainable))
    model = site.load(site.received["model"])
    if settings.paper_prune:
        prune(model, arrange(channels_to_keep(local_saliency, settings.paper_prune_threshold)))
    if settings.paper_reset:
        layers = find_layers(model, next(images.inputs()))
        restore(model, local, layers.head_keys)
        # The paper knows only BatchNorm. All else that pruning cannot reach starts over too.
        restore(model, site.received["origin"], keys_outside(model, [*layers.body, layers.head]))
        if site.recipe.blueprint.norm != "frozen":
            for layer in batch_norms(model).values():
                layer.reset_parameters()


METHOD = Method(server, silo, settings=PaperSettings)
