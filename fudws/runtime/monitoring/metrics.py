"""The state of a federation in Prometheus's format."""

from collections.abc import Mapping
from datetime import UTC, datetime

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from fudws.runtime.coordinator.listing import read_listing
from fudws.runtime.monitoring.health import health_problems
from fudws.runtime.monitoring.last_run import failed_runs
from server_app.workspace import Workspace
from server_app.workspace.history import WEAKEST_FIRST
from server_app.workspace.requests import unfinished
from server_app.workspace.status import read_status


def read_metrics(workspace: Workspace) -> bytes:
    registry = CollectorRegistry()

    def gauge(name: str, meaning: str, value: float) -> None:
        Gauge(f"fudws_{name}", meaning, registry=registry).set(value)

    def gauges(name: str, meaning: str, label: str, values: Mapping[str, float | None]) -> None:
        family = Gauge(f"fudws_{name}", meaning, [label], registry=registry)
        for key, value in values.items():
            if value is not None:
                family.labels(key).set(value)

    status, listing = read_status(workspace), read_listing(workspace)
    waiting, today = unfinished(workspace), datetime.now(UTC).date()
    overdue = [request for request in waiting if request.due and request.due < today]
    outstanding, removed = status.outstanding_deletions, status.vanished_images
    gauge("healthy", "1 if `fudws health` finds no problem.", not health_problems(workspace))
    gauge("failed", "1 if the latest command or contact failed.", bool(failed_runs(workspace)))
    gauge("model_rounds", "Rounds that the current model has had.", status.rounds)
    gauge("requests_pending", "Requests that are not carried out yet.", len(waiting))
    gauge("requests_overdue", "Those of them that are past their due date.", len(overdue))
    gauge("deletions_outstanding", "Places that may still hold older models.", len(outstanding))
    gauge("removed_images", "Removed images that the model still holds.", sum(removed.values()))
    if expiry := listing.certificate_expires:
        gauge("certificate_expiry_timestamp_seconds", "When it expires.", expiry.timestamp())

    verdicts = [record.verdict for record in status.forgotten]
    counts: dict[str, float] = {verdict: verdicts.count(verdict) for verdict in WEAKEST_FIRST}
    gauges("erased", "Domains and silos that were erased, by their verdict now.", "verdict", counts)
    accuracy = {domain: scores.accuracy for domain, scores in status.accuracy.items()}
    gauges("accuracy_ratio", "Of the current model, on held-out images.", "domain", accuracy)

    silos = [silo for silo in listing.silos if silo.state == "enrolled"]
    gauges("silo_online", "1 if it is connected.", "silo", {s.name: s.online for s in silos})
    approved = {silo.name: silo.approved for silo in silos}
    gauges("silo_approved", "1 if it runs today's app bundle.", "silo", approved)
    heard = {silo.name: silo.last_contact.timestamp() for silo in silos if silo.last_contact}
    gauges("silo_last_contact_timestamp_seconds", "When it last answered.", "silo", heard)
    return generate_latest(registry)
