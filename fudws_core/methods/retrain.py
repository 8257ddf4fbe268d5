"""Retrain: the same rounds again from the origin, without the leaver. Exact."""

from fudws_core.methods.base import Federation, Method, Outcome, catch_up


def server(federation: Federation) -> Outcome:
    if federation.settings.frozen_backbone:
        return Outcome(federation.fit_head(federation.origin)[0])
    return Outcome(catch_up(federation, federation.origin))


METHOD = Method(server, gives_evidence=True)
