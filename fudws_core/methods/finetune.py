"""A control: recovery rounds with no surgery before them."""

from fudws_core.methods.base import Federation, Method, ModelVersion, Outcome, finish
from fudws_core.site import Site


def recover(federation: Federation, model: ModelVersion, first: int = 1) -> ModelVersion:
    """Rounds `first` to the last of a recovery, and the head. Silos get the number as an option."""
    for number in range(first, federation.settings.recovery_rounds + 1):
        model = federation.round(model, {"recovery": number})
    return finish(federation, model)


def server(federation: Federation) -> Outcome:
    return Outcome(recover(federation, federation.current))


def silo(site: Site) -> None:
    site.fine_tune(site.training)


METHOD = Method(server, silo)
