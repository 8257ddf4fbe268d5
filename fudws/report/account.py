"""From a workspace's ledger, and the requests on their way into it, to a report."""

import json
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime

from fudws.report.changes import changes_of
from fudws.report.erasures import erasure_facts
from fudws.report.facts import Origin, OutsideCopy, Purpose, Report, RequestFacts, StoredModel
from fudws.report.recall import exports_to_recall
from fudws.report.signing import fingerprint_of, signing_key
from fudws.report.timeline import Timeline, label_of, select
from fudws.report.work import work_until
from fudws_core.audit.verdict import MEANINGS
from server_app.workspace import Workspace, events
from server_app.workspace.history import STANDBY, History
from server_app.workspace.recipients import read_recipients
from server_app.workspace.requests import unfinished

STANDINGS = {
    "pending": "The request has not been carried out. Whatever the model learned is still in it.",
    **{str(verdict): meaning for verdict, meaning in MEANINGS.items()},
}
NOT_TESTED = [
    "The leaver's own images. The coordinator never reads them; the leaver can test an export "
    "against them with fudws verify. The result of that is not in this report.",
    "After an erasure that is not exact: anything but memorised images. General knowledge of the "
    "leaver's domain, planted behaviour such as a backdoor, and stronger attacks were not tested, "
    "nor whether further training brings anything back.",
    "Whether other silos hold other images of the same patients, or altered copies of the "
    "leaver's, or the origin's weights learned from them. Even an exact erasure removes only "
    "what came through the leaver.",
    "Whether the silos' figures and confirmations are true. They are the silos' own word.",
    "Backups and snapshots, and whether deleted files can be recovered from a disk.",
    "A withdrawal, or a removal of images, of which the coordinator has not heard yet.",
    "Whether any legal duty is met. This report states what was done and measured.",
]


SAME_IMAGES_UNSEEN = (
    "Whether another silo, old or new, holds the very same images as the leaver. The coordinator "
    "has not seen the leaver's, and cannot tell. If one does, they are still in the model."
)


def origin_of(history: History) -> Origin:
    fixed, declared = history.created.fixed, history.declared
    from_factory = ":" in fixed["model"] and (declared or history.created.blueprint.pretrained)
    file = fixed["origin"] if history.adoption else fixed["weights"]
    kinds = {"file": file, "factory": from_factory, "public": fixed["pretrained"]}
    weights = next((kind for kind, applies in kinds.items() if applies), "random")
    return Origin.model_validate(
        {"weights": weights, "trained_by": declared and declared.trained_by}
    )


def purpose_of(track: str) -> Purpose:
    if track == events.MAIN:
        return "training"
    return "standby" if track.startswith(STANDBY) else "erasure"


def models_touched(timeline: Timeline, request: events.Request) -> list[StoredModel]:
    return [
        StoredModel(
            entry=entry.number,
            hash=digest,
            time=entry.time,
            purpose=purpose_of(step.track),
            state=timeline.model_states[digest],
        )
        for entry, step in select(timeline.entries, events.Round)
        if timeline.touched(request, model := timeline.history.models[entry.number])
        # A model that lost or gained a class has had several.
        for digest in dict.fromkeys(
            [step.hash, *timeline.former_hashes[entry.number].values(), model.hash]
        )
    ]


def request_facts(
    timeline: Timeline, request: events.Request, recipients: Mapping[int, str]
) -> RequestFacts:
    records = select(timeline.entries, events.Request)
    revocations = select(timeline.entries, events.Revoked)
    return RequestFacts(
        id=request.id,
        label=label_of(request),
        names=request.names,
        silos=request.silos,
        source=request.source,
        requested=request.time,
        due=request.due,
        recorded=next((entry.time for entry, other in records if other.id == request.id), None),
        method_asked=request.method,
        accept_unverified=request.accept_unverified,
        allow_missing=request.allow_missing,
        keep_classes=request.keep_classes,
        erasure=timeline.erasure_of(request),
        standing=timeline.standing(request),
        made_exact_by=timeline.made_exact_by(request),
        keys_revoked={key.silo: at.time for at, key in revocations if key.silo in request.silos},
        models_touched=models_touched(timeline, request),
        must_be_told=exports_to_recall(timeline, request, recipients),
    )


def outside_copies(timeline: Timeline, requests: Sequence[events.Request]) -> Iterator[OutsideCopy]:
    def describe(sent_at: int, model_number: int) -> dict[str, object]:
        model = timeline.history.models[model_number]
        inside = [request for request in requests if timeline.touched(request, model)]
        erased = {label_of(r) for r in inside if (timeline.erasure_of(r) or sent_at) < sent_at}
        return {
            "time": timeline.time(sent_at),
            "model": timeline.hash_at(model_number, sent_at),
            "holds": sorted(set(map(label_of, inside)) - erased),
            "holds_after_erasure": sorted(erased),
        }

    for entry, export in select(timeline.entries, events.Exported):
        place = {"kind": "export", "place": export.file, "not_asked": export.not_asked}
        yield OutsideCopy.model_validate(place | describe(entry.number, export.model))
    if not timeline.history.created.deployed:
        return  # a simulated leaver's models lie in the workspace
    steps = select(timeline.entries, events.Step)
    for silo in sorted({silo for request in requests for silo in request.silos}):
        # A silo that did not answer may have received the model all the same.
        sent = [
            (entry.number, step.parent)
            for entry, step in steps
            if step.track == events.MAIN and (silo in step.silos or silo in step.missing)
        ]
        if sent:
            yield OutsideCopy.model_validate(
                {"kind": "leaver", "place": silo} | describe(*sent[-1])
            )


def build_report(workspace: Workspace) -> Report:
    """It only reads, so it works while another command does."""
    waiting = unfinished(workspace)
    timeline = Timeline(workspace.ledger.entries)
    history, length = timeline.history, len(timeline.entries)
    requests = list((history.requests | {request.id: request for request in waiting}).values())
    leavers = {silo for request in requests for silo in request.silos}
    recipients = read_recipients(workspace)
    sees_all_images = not (history.created.deployed or history.absent_trainers)
    # The lines as they were hashed. A writer may have added more since.
    lines = workspace.ledger.path.read_bytes().split(b"\n")[:length]
    return Report(
        written=datetime.now(UTC),
        key_fingerprint=fingerprint_of(signing_key(workspace.secret).public_key()),
        created=timeline.time(0),
        deployed=history.created.deployed,
        architecture=history.created.blueprint.model,
        origin=origin_of(history),
        adopted_from=history.trainers,
        model=history.current.hash,
        rounds=history.current.rounds,
        remaining_silos=sorted(history.silos.keys() - leavers),
        requests=[request_facts(timeline, request, recipients) for request in requests],
        erasures=[
            erasure_facts(timeline, number).model_copy(update=changes_of(workspace, erasure))
            for number, erasure in history.erasures.items()
        ],
        since_last_erasure=work_until(timeline, length),
        vanished_images=workspace.history.removed_from(history.current),
        archived_images=workspace.history.removed_from(history.current, archived=True),
        outside_copies=list(outside_copies(timeline, requests)),
        meanings=STANDINGS,
        not_tested=NOT_TESTED if sees_all_images else [SAME_IMAGES_UNSEEN, *NOT_TESTED],
        ledger=[json.loads(line) for line in lines],
    )
