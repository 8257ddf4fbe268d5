"""FU-DWS surgery: prune and trim toward the origin, test on probes, recover. See docs/method.md."""

import math

from fudws_core.audit.verdict import LOOKS, BySilo, CandidateTest, has_enough_images, why_untestable
from fudws_core.methods.base import Federation, Method, Outcome, catch_up
from fudws_core.methods.recovery import Recovery, calibration_batch, short_round
from fudws_core.methods.schedule import recovery_epochs
from fudws_core.site import Site
from fudws_core.surgery import channels_to_keep, channels_to_train, saliency, trim
from fudws_core.surgery.channels import ChannelMask
from fudws_core.training.batches import Subset

# τ, the share of the layers that keep anything, and ρ in the first and the last of those.
DEPTHS = (
    {"threshold": 0.1, "reach": 0.5, "first": 1.0, "last": 10.0},
    {"threshold": 0.3, "reach": 0.25, "first": 10.0, "last": 100.0},
    {"threshold": 0.3, "reach": 0.1, "first": 100.0, "last": 100.0},
)
FREEZE_THRESHOLD = 0.05
SALIENCY_IMAGES = 64
# The share of the recovery after which the probes are tested, and then rejoin it.
TESTED_AT = 0.5


def server(federation: Federation) -> Outcome:
    before = federation.probe(federation.current, "before")
    untestable, looks = why_untestable(before), list[CandidateTest]()
    if untestable and not federation.accept_unverified:
        federation.note(f"Surgery cannot be tested: {untestable}. Retraining instead.")
    elif outcome := operate(federation, before, looks, lenient=bool(untestable)):
        return outcome
    return Outcome(catch_up(federation, federation.origin), looks)


def operate(
    federation: Federation, before: BySilo, looks: list[CandidateTest], lenient: bool
) -> Outcome | None:
    """`lenient`: the test cannot tell, so only a clear failure stops the surgery."""
    settings, pretrained = federation.settings, federation.blueprint.pretrained
    lengths = recovery_epochs(settings, pretrained)
    tolerance = settings.accuracy_tolerance
    send = {"previous": federation.previous, "origin": federation.origin}
    # A short recovery overwrites little, so the cut must do more.
    start = 1 if pretrained or not has_enough_images(before) else 0
    for depth in DEPTHS[start:][:LOOKS]:
        first, *further = (Recovery(federation, epochs) for epochs in lengths)
        model = first.run(first.round(federation.current, send, **depth), until=TESTED_AT)
        look = CandidateTest.of(before, federation.probe(model, "after"), tolerance)
        if not (look.forgot or (lenient and not look.still_remembers)):
            looks.append(look.model_copy(update={"accuracy_after": None}))
            continue
        for recovery in (first, *further):
            model = recovery.run(model, with_probes=True)
            finished = CandidateTest.of(before, federation.probe(model, "before"), tolerance)
            if finished.kept_accuracy:
                break
        looks.append(finished.model_copy(update={"before": look.before, "after": look.after}))
        if finished.kept_accuracy or (lenient and not clearly_lost_accuracy(finished, before)):
            return Outcome(model, looks)
        federation.note("Surgery cost too much accuracy. Retraining instead.")
        return None
    federation.note("No depth of surgery passed the probe test. Retraining instead.")
    return None


def clearly_lost_accuracy(look: CandidateTest, before: BySilo) -> bool:
    """By two standard errors more than the tolerance."""
    if (accuracy := look.accuracy_before) is None:
        return False
    error = math.sqrt(accuracy * (1 - accuracy) / sum(s.images for s in before.values()))
    return (look.accuracy_after or 0) < accuracy - look.accuracy_tolerance - 2 * error


def silo(site: Site) -> None:
    images = site.training if site.options.get("with_probes") else site.without_probes
    short_round(site, images, cut(site, images) if "threshold" in site.options else None)


def cut(site: Site, images: Subset) -> ChannelMask | None:
    """Operate on `site.model`. Returns the channels that the first round may train."""
    depth, (pixels, labels), trainable = site.options, calibration_batch(images), None
    with site.recipe.autocast():
        local = saliency(site.load(site.local_weights()), [pixels[:SALIENCY_IMAGES]])
        keep = channels_to_keep(local, depth["threshold"])
        if "previous" in site.received:
            previous = saliency(site.load(site.received["previous"]), [pixels[:SALIENCY_IMAGES]])
            moved = channels_to_train(local, previous, FREEZE_THRESHOLD)
            # A pruned channel has nothing left to protect.
            trainable = {layer: moved[layer] | ~keep[layer] for layer in keep}
        model, strengths = site.load(site.received["model"]), (depth["first"], depth["last"])
        trim(model, site.received["origin"], pixels, labels, keep, strengths, depth["reach"])
    return trainable


METHOD = Method(server, silo, gives_evidence=True)
