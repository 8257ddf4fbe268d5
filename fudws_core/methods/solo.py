"""The default: merge the remaining silos' solo models, and agree on a head. Exact.

Nothing here may look at the current model or its scores, as the leaver has shaped both.
"""

from fudws_core.methods.base import Federation, Method, ModelVersion, Outcome
from fudws_core.methods.recovery import short_round
from fudws_core.methods.schedule import MergeRecovery, merge_recovery
from fudws_core.site import Site

MOMENTUM = 0.6


def server(federation: Federation) -> Outcome:
    pretrained = federation.blueprint.pretrained
    model = federation.merge_solo_models()
    if not pretrained:
        length = merge_recovery(federation.settings, pretrained, federation.current.rounds)
        model = recover(federation, model, length)
    return Outcome(federation.fit_head(model)[0] if federation.has_head else model)


def retrain_short(federation: Federation) -> Outcome:
    """The same recovery and head from the origin, which shows what the solo models are worth."""
    pretrained, rounds = federation.blueprint.pretrained, federation.current.rounds
    length = merge_recovery(federation.settings, pretrained, rounds)
    model = recover(federation, federation.origin, length)
    return Outcome(federation.fit_head(model)[0] if federation.has_head else model)


def recover(federation: Federation, model: ModelVersion, length: MergeRecovery) -> ModelVersion:
    previous, rounds = None, length.rounds
    for number in range(rounds):
        options = {"round": number, "rounds": rounds, "rounds_an_epoch": length.rounds_an_epoch}
        momentum = MOMENTUM if number < rounds - 1 else 0
        previous, model = (
            model,
            federation.patch_round(model, {**options, "score": 0}, previous, momentum),
        )
    return model


def silo(site: Site) -> None:
    short_round(site, site.training)


METHOD = Method(server, silo, gives_evidence=True)
WITHOUT_SOLO_MODELS = Method(retrain_short, silo, gives_evidence=True)
