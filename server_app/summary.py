"""Figures from the ledger, by domain."""

from collections.abc import Mapping

from fudws_core.audit.verdict import BySilo, pooled_accuracy
from fudws_core.protocol import Scores
from server_app import events
from server_app.history import History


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


def accuracies(history: History, step: events.Step) -> str:
    domains = by_domain(history, scores_in(step.silos))
    return ", ".join(f"{domain} {scores.accuracy:.1%}" for domain, scores in domains.items())


def describe_step(history: History, step: events.Step) -> str:
    """A round's scores are of the model that it began with."""
    if isinstance(step, events.Round):
        number = history.models[step.parent].rounds + 1
        what = f"{step.method} round" if step.method else f"round {number}"
        text = f"{step.track}, {what}, from: {accuracies(history, step) or 'no scores'}"
    else:
        text = f"{step.track}, accuracy: {accuracies(history, step)}"
    return text + "".join(f"; silo '{silo}' {why}" for silo, why in step.missing.items())
