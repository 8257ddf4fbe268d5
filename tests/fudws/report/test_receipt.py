"""Cases, recipients and receipts: what each document says, and what it must leave out."""

from datetime import UTC, date, datetime, timedelta

import pytest
from federations import command, report

import fudws
from fudws.report.signing import HTML_ENDING, sign, signing_key
from fudws_core.errors import FudwsError
from server_app.workspace.cases import CaseDetails, read_case
from server_app.workspace.requests import submit

pytestmark = pytest.mark.usefixtures("commands_in_this_process")


def test_the_case_is_on_the_receipt_and_in_neither_the_ledger_nor_the_report(trained, tmp_path):
    command("export", trained.folder, tmp_path / "a.safetensors", "--recipient", "Imaging Lab")
    details = ("--asked-by", "Legal office", "--case", "DP-7", "--due", "2031-02-03")
    command("forget", trained.folder, "west", "--yes", *details)
    assert report(trained)["requests"][0]["due"] == "2031-02-03"
    command("receipt", trained.folder, "west", "--out", tmp_path / "out")
    receipt = next((tmp_path / "out").iterdir()).read_text()
    for text in ("Legal office", "DP-7", "2031-02-03", "Forgotten exactly", "Imaging Lab"):
        assert text in receipt
    assert "north" not in receipt
    for file in (trained.ledger.path, *(trained.folder / "report").iterdir()):
        assert "Legal office" not in file.read_text() and "DP-7" not in file.read_text()
    assert "Imaging Lab" not in trained.ledger.path.read_text()


def test_those_must_be_told_whose_export_is_older_than_the_erasure_that_counts(trained, tmp_path):
    def export(recipient):
        fudws.export(trained.folder, tmp_path / "model.safetensors", recipient=recipient)

    def to_tell():
        return [export["recipient"] for export in report(trained)["requests"][0]["must_be_told"]]

    export("first")
    export("")
    fudws.forget(trained.folder, "west", method="fudws", accept_unverified=True)
    export("after surgery")
    assert to_tell() == ["first", None]
    receipt = fudws.write_receipt(trained.folder, "west").read_text()
    assert "what an inexact erasure left of it (1)" in receipt and "No export on" not in receipt
    fudws.forget(trained.folder, "west", method="solo")
    export("last")
    assert to_tell() == ["first", None, "after surgery"]


def test_a_pending_request_s_receipt_confirms_no_erasure_and_cannot_be_made_to(trained):
    (request,) = submit(trained, ["west"])
    assert request.due == request.time.date() + timedelta(days=30)
    file = fudws.write_receipt(trained.folder, request.id)
    assert "This is no confirmation" in (text := file.read_text())
    assert "west: NOT forgotten yet" in command("check-report", file, "--workspace", trained.folder)

    forged = text.replace('"standing": "pending"', '"standing": "exact"').encode()
    file.write_bytes(forged)
    with pytest.raises(FudwsError, match="changed after it was signed"):
        command("check-report", file)
    body = forged[: forged.rindex(HTML_ENDING[0])]
    file.write_bytes(sign(body, HTML_ENDING, signing_key(trained.secret)))
    with pytest.raises(FudwsError, match="does not bear out"):
        command("check-report", file, "--workspace", trained.folder)


def test_a_request_that_is_made_again_keeps_its_case_and_its_due_date(trained):
    submit(trained, ["west"], CaseDetails(reference="DP-1"), date(2031, 1, 1))
    (again,) = submit(trained, ["west"], CaseDetails(asked_by="Legal office", reference="DP-2"))
    assert again.due == date(2031, 1, 1)
    assert read_case(trained, again.id) == CaseDetails(asked_by="Legal office", reference="DP-1")


def test_bad_details_change_nothing(trained):
    with pytest.raises(FudwsError, match="No request names 'west'"):
        fudws.write_receipt(trained.folder, "west")
    with pytest.raises(FudwsError, match="printable"):
        fudws.forget(trained.folder, "west", asked_by="\x1b[2J")
    with pytest.raises(FudwsError, match="datetime.date"):
        fudws.forget(trained.folder, "west", due=datetime.now(UTC))
    assert not fudws.status(trained.folder).pending
