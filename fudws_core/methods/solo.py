"""The default: merge the remaining silos' solo models, and agree on a head. Exact.

Nothing here may look at the current model or its scores, as the leaver has shaped both.
"""

import math
from dataclasses import replace

from fudws_core.methods.base import Federation, HeadFit, Method, ModelVersion, Outcome
from fudws_core.methods.recovery import recover, short_round
from fudws_core.methods.schedule import FITS_TRAINING, GENERALISES, Recovery, merge_recovery
from fudws_core.site import Site

# A recovery that puts right this share of the errors, and so many points, earns a longer one.
WORTHWHILE_SHARE, WORTHWHILE_POINTS = 0.15, 0.02
# Over the root of the held-out images: two standard errors, if one answer in six changes.
CHANCE_GAIN = 0.8
MOST_RECOVERIES = 3


def server(federation: Federation) -> Outcome:
    merged, length = federation.merge_solo_models(), first_recovery(federation)
    # From scratch, the silos' features have too little in common for a head alone to join them.
    if not (federation.blueprint.pretrained and federation.has_head):
        return Outcome(recover_and_fit(federation, merged, length))
    fit = federation.fit_head(merged)
    if fit.training_accuracy >= FITS_TRAINING and fit.accuracy >= GENERALISES:
        return Outcome(fit.model)
    for _ in range(MOST_RECOVERIES):
        federation.note(
            f"Training may still improve the new model, so it gets {length.rounds} short rounds."
        )
        before, fit = fit, federation.fit_head(recover(federation, fit.model, length))
        if fit.accuracy < before.accuracy - WORTHWHILE_POINTS:
            return Outcome(before.model)
        if not was_worthwhile(before, fit):
            break
        length = replace(length, epochs=2 * length.epochs)
    return Outcome(fit.model)


def was_worthwhile(before: HeadFit, after: HeadFit) -> bool:
    gain = after.accuracy - before.accuracy
    by_chance = CHANCE_GAIN / math.sqrt(after.held_out_images or 1)
    return gain >= max(WORTHWHILE_POINTS, WORTHWHILE_SHARE * (1 - before.accuracy), by_chance)


def retrain_short(federation: Federation) -> Outcome:
    """The same recovery and head from the origin, which shows what the solo models are worth."""
    start, length = federation.origin, first_recovery(federation)
    if federation.blueprint.pretrained and federation.has_head and length.rounds:
        start = federation.fit_head(start).model
    return Outcome(recover_and_fit(federation, start, length))


def first_recovery(federation: Federation) -> Recovery:
    pretrained, rounds = federation.blueprint.pretrained, federation.current.rounds
    return merge_recovery(federation.settings, pretrained, rounds)


def recover_and_fit(federation: Federation, model: ModelVersion, length: Recovery) -> ModelVersion:
    model = recover(federation, model, length)
    return federation.fit_head(model).model if federation.has_head else model


def silo(site: Site) -> None:
    site.suit_recipe()
    short_round(site, site.training)


METHOD = Method(server, silo, gives_evidence=True)
WITHOUT_SOLO_MODELS = Method(retrain_short, silo, gives_evidence=True)
