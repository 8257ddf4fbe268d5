"""Figures from the ledger, by domain."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from fudws_core.audit.verdict import BySilo, pooled_accuracy
from fudws_core.protocol import Scores
from server_app.workspace import events
from server_app.workspace.history import History
from server_app.workspace.ledger import Entry


def by_domain(history: History, scores: BySilo) -> dict[str, Scores]:
    domains = {}
    for domain in history.domains_of(scores):
        own = [scores[silo] for silo in scores if history.silos[silo].domain == domain]
        domains[domain] = Scores(
            images=sum(silo.images for silo in own),
            accuracy=pooled_accuracy(own) or 0,
            balanced_accuracy=pooled_accuracy(own, balanced=True) or 0,
        )
    return domains


def scores_in(parts: Mapping[str, events.Part]) -> dict[str, Scores]:
    return {silo: part.scores for silo, part in parts.items() if part.scores}


def scores_by_model(entries: Iterable[Entry]) -> dict[int, dict[str, Scores]]:
    """By model and silo, rough ones too. A model is scored by the steps that start from it."""
    scores: dict[int, dict[str, Scores]] = defaultdict(dict)
    for entry in entries:
        if isinstance(step := entry.event, events.Step):
            scores[step.parent].update(scores_in(step.silos))
    return scores
