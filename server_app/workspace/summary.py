"""Figures from the ledger, by domain."""

from collections.abc import Mapping

from fudws_core.audit.verdict import BySilo, pooled_accuracy
from fudws_core.protocol import Scores
from server_app.workspace import events
from server_app.workspace.history import History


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
