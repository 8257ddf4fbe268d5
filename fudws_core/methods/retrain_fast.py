"""Surgery's recovery and head from the origin, which shows what the cut leaves. Exact."""

from dataclasses import replace

from fudws_core.methods import fudws, solo
from fudws_core.methods.base import Federation, Method, Outcome
from fudws_core.methods.recovery import calibration_batch, recover
from fudws_core.methods.schedule import surgery_recovery
from fudws_core.site import Site
from fudws_core.surgery import trim


def server(federation: Federation) -> Outcome:
    settings, pretrained = federation.settings, federation.blueprint.pretrained
    usual = surgery_recovery(settings, pretrained, federation.current.rounds)
    model = recover(federation, federation.origin, replace(usual, epochs=settings.recovery_rounds))
    return Outcome(fudws.with_head(federation, model, without_probes=False)[0])


def silo(site: Site) -> None:
    if site.options["round"] == 0:
        with site.recipe.autocast():
            # The model is the origin, so this only fits its head.
            trim(site.model, site.received["model"], *calibration_batch(site.training), reach=0)
    solo.silo(site)


METHOD = Method(server, silo, gives_evidence=True)
