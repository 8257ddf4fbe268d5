"""Retrain with the default's recovery in place of ordinary rounds, so that costs compare fairly."""

from fudws_core.methods.base import Federation, Method, Outcome
from fudws_core.methods.recovery import Recovery, short_round
from fudws_core.site import Site


def server(federation: Federation) -> Outcome:
    recovery = Recovery(federation, epochs=federation.settings.recovery_rounds)
    return Outcome(recovery.run(federation.origin))


def silo(site: Site) -> None:
    short_round(site, site.training)


METHOD = Method(server, silo, gives_evidence=True)
