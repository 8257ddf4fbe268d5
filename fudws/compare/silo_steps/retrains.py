"""Two retrains that serve as yardsticks."""

from fudws_core.audit.verdict import CandidateTest
from fudws_core.methods.base import Federation, Method, Outcome, finish
from fudws_core.site import Site


def shortened(federation: Federation) -> Outcome:
    """The whole schedule of the `rounds` setting, however long the original trained."""
    model = federation.origin
    for _ in range(federation.settings.rounds):
        model = federation.train(model)
    return Outcome(finish(federation, model))


def probed(federation: Federation) -> Outcome:
    """A perfect surgery: the model never sees the probes. Would their test say so?"""
    before, model = federation.probe(federation.current, "before"), federation.origin
    for number in range(1, federation.settings.rounds + 1):
        model = federation.round(model, {"number": number})
    model = finish(federation, model, without_probes=True)
    after = federation.probe(model, "after")
    return Outcome(model, [CandidateTest.of(before, after, federation.settings.accuracy_tolerance)])


def train_without_probes(site: Site) -> None:
    site.train_round(site.without_probes, int(site.options["number"]))


SHORTENED, PROBED = Method(shortened), Method(probed, train_without_probes)
