"""Standby: a retraining that `fudws prepare` did in advance. Exact."""

from fudws_core.methods.base import Federation, Method, Outcome, catch_up


def server(federation: Federation) -> Outcome:
    return Outcome(catch_up(federation, federation.standby or federation.origin))


METHOD = Method(server, gives_evidence=True)
