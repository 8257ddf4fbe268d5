"""Retrain with surgery's head fit and recovery, so that costs compare fairly. Exact."""

from fudws_core.methods.base import Federation, Method, Outcome
from fudws_core.methods.recovery import Recovery, calibration_batch, short_round
from fudws_core.site import Site
from fudws_core.surgery import trim


def server(federation: Federation) -> Outcome:
    recovery = Recovery(federation, epochs=federation.settings.recovery_rounds)
    return Outcome(recovery.run(federation.origin))


def silo(site: Site) -> None:
    if site.options["round"] == 0:
        with site.recipe.autocast():
            # The model is the origin, so this only fits its head.
            trim(site.model, site.received["model"], *calibration_batch(site.training), reach=0)
    short_round(site, site.training)


METHOD = Method(server, silo, gives_evidence=True)
