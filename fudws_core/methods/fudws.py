"""The default: prune and trim toward the origin, recover, and test the result on probes."""

from fudws_core.audit.verdict import Look, why_untestable
from fudws_core.methods.base import Federation, Method, Model, Outcome, catch_up
from fudws_core.methods.finetune import recover
from fudws_core.site import Site
from fudws_core.surgery import channels_to_keep, channels_to_train, prune, saliency, trim
from fudws_core.surgery.layers import find_layers, restore

DEPTHS = ({"threshold": 0.2, "strength": 10.0}, {"threshold": 0.3, "strength": 40.0})
CALIBRATION_IMAGES = 512


def server(federation: Federation) -> Outcome:
    before = federation.probe(federation.current, "before")
    untestable = why_untestable(before)
    looks: list[Look] = []
    if untestable and not federation.accept_unverified:
        federation.note(f"Surgery cannot be tested: {untestable}. Retraining instead.")
    else:
        for depth in DEPTHS:
            model = cut(federation, depth)
            after = federation.probe(model, "after")
            looks.append(look := Look.of(before, after, federation.settings.accuracy_tolerance))
            if look.passed or (untestable and look.kept_accuracy and not look.still_remembers):
                return Outcome(model, looks)
        federation.note("No depth of surgery passed its test. Retraining instead.")
    return Outcome(catch_up(federation, federation.origin), looks)


def cut(federation: Federation, depth: dict[str, float]) -> Model:
    send = {"previous": federation.previous, "origin": federation.origin}
    model = federation.round(federation.current, {"recovery": 1, **depth}, send)
    return recover(federation, model, first=2)


def silo(site: Site) -> None:
    images, trainable = site.without_probes, None
    if "strength" in site.options:
        origin, threshold = site.received["origin"], site.options["threshold"]
        batches = list(images.sample(CALIBRATION_IMAGES).inputs())
        local = saliency(site.load(site.local_weights()), batches)
        if "previous" in site.received:
            previous = saliency(site.load(site.received["previous"]), batches)
            trainable = channels_to_train(local, previous, threshold)
        model = site.load(site.received["model"])
        trim(model, origin, batches, site.options["strength"])
        prune(model, channels_to_keep(local, threshold), origin)
        restore(model, origin, find_layers(model, batches[0]).unreached(model))
    site.fine_tune(images, trainable)


METHOD = Method(server, silo, gives_evidence=True)
