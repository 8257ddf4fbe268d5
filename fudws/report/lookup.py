"""Finding an export in a signed report, by the hash of its weights."""

from pathlib import Path

from client_app.verification import OnRecord, Subject
from fudws.report.checking import confirm_key, read_document
from fudws.report.facts import Standing
from fudws.report.timeline import Timeline, label_of, select
from fudws_core.errors import FudwsError
from fudws_core.keys import read_public_key
from fudws_core.methods.base import ModelVersion
from fudws_core.policy import SiloHome
from server_app.workspace import events
from server_app.workspace.history import WEAKEST_FIRST


def standing_in(timeline: Timeline, model: ModelVersion, silos: set[str]) -> Standing:
    """How far these silos were forgotten in this model, which need not be the latest."""
    history, standings = timeline.history, list[Standing](["exact"])
    for silo in silos & model.silos:
        verdicts = (
            erasure.verdict
            for erasure in history.erasures.values()
            if erasure.model <= model.number
            and history.models[erasure.model].lineage == model.lineage
            and any(silo in notice.silos for notice in erasure.notices)
        )
        standings.append(next(verdicts, "pending"))
    return min(standings, key=("pending", *WEAKEST_FIRST).index)


def own_name(timeline: Timeline, home: SiloHome | None) -> str | None:
    silos = timeline.history.silos
    if home and home.public_key.exists():
        key = read_public_key(home.public_key)
        # It may have been revoked since.
        enrolments = select(timeline.entries, events.Enrolled)
        return next((own.silo for _, own in enrolments if own.public_key == key), None)
    return name if home and (name := home.folder.resolve().name) in silos else None


def look_up(report: Path, key: str | None, export: Subject, home: SiloHome | None) -> OnRecord:
    checked = read_document(report)
    if key is not None:
        confirm_key(checked, key)
    if (timeline := checked.timeline) is None:
        raise FudwsError(f"{report} is a receipt. Ask the coordinator for the erasure report.")
    history, digest = timeline.history, export.ledger_hash
    if digest not in history.hashes:
        raise FudwsError(
            f"{report} does not know the weights in {export.file}. They are newer than the report, "
            "or changed, or from another federation. Ask the coordinator for a report and an "
            "export of the same model."
        )
    model, own = history.models[history.hashes[digest]], own_name(timeline, home)
    return OnRecord(
        key_fingerprint=checked.fingerprint,
        model=digest,
        requests={
            label_of(request): standing_in(timeline, model, timeline.silos_of(request))
            for request in history.requests.values()
            if request.names
        },
        own_standing=standing_in(timeline, model, {own}) if own else None,
    )
