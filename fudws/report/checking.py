"""Is this file what a coordinator signed, and does its ledger bear it out?"""

import json
import re
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from fudws.report.facts import FORMAT, Receipt, Standing
from fudws.report.signing import (
    HTML_ENDING,
    JSON_ENDING,
    fingerprint_of,
    signer_of,
    signing_key,
)
from fudws.report.timeline import Timeline, label_of
from fudws_core.errors import FudwsError
from server_app.workspace import Workspace
from server_app.workspace.ledger import Ledger

DATA = re.compile(rb'<script type="application/json" id="report">(.*?)</script>', re.DOTALL)
RECEIPT = re.compile(rb'<script type="application/json" id="receipt">(.*?)</script>', re.DOTALL)


@dataclass(frozen=True)
class Checked:
    fingerprint: str
    written: datetime
    # A request's label, and where it stands: by a report's ledger, or by a receipt's word.
    standings: list[tuple[str, Standing]]
    # Of the ledger that it was written from.
    ledger_entries: int
    ledger_head: str
    # A report has the one, and a receipt is the other.
    timeline: Timeline | None = None
    receipt: Receipt | None = None


def read_document(path: Path) -> Checked:
    """A report or a receipt."""
    content = path.read_bytes()
    if content.startswith(b"{") or not (found := RECEIPT.search(content)):
        return read_report(path)
    fingerprint = signer_of(content, HTML_ENDING)
    try:
        receipt = Receipt.model_validate_json(found[1])
    except ValueError:
        raise FudwsError(f"{path} is not a whole receipt, or is from a newer fudws.") from None
    if receipt.key_fingerprint != fingerprint:
        raise FudwsError("The receipt names one key and is signed by another. Do not trust it.")
    standings = [(receipt.label, receipt.standing)]
    ledger = receipt.ledger_entries, receipt.ledger_head
    return Checked(fingerprint, receipt.written, standings, *ledger, receipt=receipt)


def read_report(path: Path) -> Checked:
    content = path.read_bytes()
    is_json = content.startswith(b"{")
    fingerprint = signer_of(content, JSON_ENDING if is_json else HTML_ENDING)
    try:
        stated = json.loads(content if is_json else DATA.findall(content)[0])
        if stated["format"] > FORMAT:
            raise FudwsError(f"{path} is from a newer fudws. Upgrade fudws to check it.")
        if stated["key_fingerprint"] != fingerprint:
            raise FudwsError("The report names one key and is signed by another. Do not trust it.")
        ledger = carried_ledger(path, stated["ledger"])
        standings = confirm_standings(stated, timeline := Timeline(ledger.entries))
        written = datetime.fromisoformat(stated["written"])
        return Checked(fingerprint, written, standings, len(ledger.entries), ledger.head, timeline)
    except (ValueError, LookupError, TypeError, AttributeError):
        raise FudwsError(f"{path} is signed, but not a whole report. Do not trust it.") from None


def carried_ledger(path: Path, lines: list[Any]) -> Ledger:
    ledger = Ledger(path)
    try:
        for fields in lines:
            ledger.accept(json.dumps(fields).encode())
    except FudwsError:
        raise FudwsError(
            f"Entry {len(ledger.entries)} of the report's ledger breaks its hash chain, or is from "
            "a newer fudws. Unless upgrading fudws helps, do not trust the report."
        ) from None
    return ledger


def confirm_standings(stated: dict[str, Any], timeline: Timeline) -> list[tuple[str, Standing]]:
    claims = {request["id"]: request for request in stated["requests"]}
    standings = []
    agrees = stated["model"] == timeline.history.current.hash
    for request in timeline.history.requests.values():
        standings.append((label_of(request), standing := timeline.standing(request)))
        agrees &= claims.pop(request.id, {}).get("standing") == standing
    # The rest were still in the inbox.
    if not agrees or any(claim["standing"] != "pending" for claim in claims.values()):
        raise FudwsError("The report says what its own ledger does not bear out. Do not trust it.")
    return standings + [(claim["label"], "pending") for claim in claims.values()]


def confirm_key(checked: Checked, given: str) -> None:
    expected = re.sub(r"[\s:]", "", given).lower()
    if not re.fullmatch(r"[0-9a-f]{64}", expected):
        raise FudwsError("Give --key the whole fingerprint: 64 digits and letters from a to f.")
    if checked.fingerprint != expected:
        raise FudwsError(
            f"The report is signed by the key {checked.fingerprint}, which is not the expected "
            "one. It is from another federation, or someone changed it and signed it again. Ask "
            "the coordinator for the original."
        )


def confirm_workspace(checked: Checked, workspace: Workspace) -> int:
    """Returns how many entries the workspace has gained since."""
    confirm_key(checked, fingerprint_of(signing_key(workspace.secret).public_key()))
    entries, length = workspace.ledger.entries, checked.ledger_entries
    if len(entries) < length or entries[length - 1].hash != checked.ledger_head:
        raise FudwsError(
            "The workspace's ledger does not continue the report's. The workspace was restored "
            "from an older backup, or its ledger was rewritten: it may lack an erasure. Let the "
            "silos restore that, with `fudws train WORKSPACE --rounds 0`."
        )
    if receipt := checked.receipt:
        timeline = Timeline(entries[:length])
        request = timeline.history.requests.get(receipt.request)
        if receipt.standing != (timeline.standing(request) if request else "pending"):
            raise FudwsError("The receipt says what the ledger does not bear out. Do not trust it.")
    return len(entries) - length
