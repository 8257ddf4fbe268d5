"""The end of a training: the silos agree on a head, which serves small sites and rare classes."""

from collections.abc import Sequence

from server_app.rounds.head import agree_on_head
from server_app.strategy import UnlearningStrategy
from server_app.workspace import events


def head_is_due(strategy: UnlearningStrategy, track: str, silos: Sequence[str]) -> bool:
    """After an ordinary round, and while there is a silo or a class that the head does not know."""
    workspace, model = strategy.workspace, strategy.history.tracks[track][-1]
    made = workspace.ledger.entries[model.number].event
    if not (strategy.settings.fit_head and workspace.head and silos):
        return False
    if not isinstance(made, events.Round):
        return False
    left_out = made.head_exchanges and set(silos) - (made.silos.keys() - made.missing.keys())
    return made.method is None or bool(left_out) or strategy.history.predates_a_class(model)


def finish_training(strategy: UnlearningStrategy, track: str, silos: Sequence[str]) -> None:
    if head_is_due(strategy, track, silos):
        body = strategy.history.body_of(strategy.history.tracks[track][-1])
        agree_on_head(strategy, track, body, events.HEAD, silos=silos)
