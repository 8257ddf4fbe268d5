"""Two retrains that serve as yardsticks."""

from fudws_core.audit.verdict import CandidateTest
from fudws_core.methods.base import Federation, Method, Outcome
from fudws_core.site import Site
from fudws_core.training.loop import train


def shortened(federation: Federation) -> Outcome:
    """The whole schedule of the `rounds` setting, however long the original trained."""
    model = federation.origin
    for _ in range(federation.settings.rounds):
        model = federation.train(model)
    return Outcome(model)


def probed(federation: Federation) -> Outcome:
    """A perfect surgery: the model never sees the probes. Would their test say so?"""
    before, model = federation.probe(federation.current, "before"), federation.origin
    for number in range(1, federation.settings.rounds + 1):
        model = federation.round(model, {"number": number})
    after = federation.probe(model, "after")
    return Outcome(model, [CandidateTest.of(before, after, federation.settings.accuracy_tolerance)])


def train_without_probes(site: Site) -> None:
    train(site.recipe, site.without_probes, site.recipe.rate(int(site.options["number"])))


SHORTENED, PROBED = Method(shortened), Method(probed, train_without_probes)
