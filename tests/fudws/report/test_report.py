"""The erasure report says what the ledger says, and any change to it shows."""

import json
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from unittest import mock

import pytest
from federations import draw_domain, fudws, make_workspace, operate, write_data, write_domain

from fudws.cli.report import check_report, report
from fudws.report.account import build_report
from fudws.report.documents import as_html, as_json
from fudws.report.signing import signing_key
from fudws_core.audit.verdict import CandidateTest
from fudws_core.errors import FudwsError
from fudws_core.methods.base import Outcome
from fudws_core.protocol import Membership, Scores
from server_app.workspace import Workspace, erasure, events
from server_app.workspace.exports import export
from server_app.workspace.history import attempt_track
from server_app.workspace.plan import make_plan
from server_app.workspace.requests import submit, take_in


class Page(HTMLParser):
    """What a reader sees, and the tags that a browser would act on."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.words = [], []
        self.feed(html)
        self.text = " ".join("".join(self.words).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        if not self.cdata_elem:
            self.words.append(data)


def written(workspace):
    report(workspace.folder)
    files = [workspace.folder / "report" / name for name in ("report.json", "report.html")]
    for file in files:
        check_report(file, workspace=workspace.folder)
    return json.loads(files[0].read_text()), Page(files[1].read_text())


def forget(workspace, *names, **choices):
    submit(workspace, names, **choices)
    return operate(workspace, "forget")


def test_a_request_is_not_forgotten_in_the_inbox_or_in_the_ledger(trained):
    assert "Nothing has been forgotten" in written(trained)[1].text
    submit(trained, ["west"])
    for in_ledger in (False, True):
        facts, page = written(trained)
        (request,) = facts["requests"]
        assert (request["standing"], bool(request["recorded"])) == ("pending", in_ledger)
        assert [m["state"] for m in request["models_touched"]] == ["superseded"] + ["held"] * 3
        assert "west: NOT FORGOTTEN" in page.text
        with trained.writing():
            take_in(trained)


def test_a_fallback_shows_with_its_note_effects_deletions_and_earlier_exports(trained, tmp_path):
    export(trained, tmp_path / "old.safetensors")
    workspace = forget(trained, "west", method="fudws")
    export(workspace, tmp_path / "new.safetensors")
    facts, page = written(workspace)
    (request,), (erased,) = facts["requests"], facts["erasures"]
    assert (request["standing"], erased["method"]) == ("exact", "solo")
    assert erased["fell_back_from"] == "fudws"
    assert "too few images" in erased["work"]["notes"][0]["text"] and "too few images" in page.text
    assert {model["state"] for model in request["models_touched"]} == {"deleted"}
    scores = workspace.history.scores[workspace.history.current.number]
    after = {effect["silo"]: effect["after"]["accuracy"] for effect in erased["effects"]}
    assert after == {silo: scores[silo].accuracy for silo in ("north", "south")}
    assert [bool(deletion["confirmed"]) for deletion in erased["deletions"]] == [True] * 3
    assert [copy["holds"] for copy in facts["outside_copies"]] == [["west"], []]
    assert "Earlier exports still hold" in page.text and "OUTSTANDING" not in page.text
    assert "complian" not in page.text.lower() and "certif" not in page.text.lower()


def test_an_unverified_erasure_and_its_later_upgrade(trained, tmp_path):
    workspace = forget(trained, "west", method="finetune", accept_unverified=True)
    export(workspace, tmp_path / "between.safetensors")
    facts, page = written(workspace)
    assert "west: UNVERIFIED" in page.text and "--accept-unverified" in page.text
    assert facts["requests"][0]["models_touched"][-1]["state"] == "held"
    assert facts["outside_copies"][0]["holds_after_erasure"] == ["west"]

    facts, page = written(forget(workspace, "south", method="retrain"))
    first, second = facts["requests"]
    assert (first["standing"], first["made_exact_by"]) == ("exact", second["erasure"])
    assert [erased["verdict"] for erased in facts["erasures"]] == ["unverified", "exact"]
    assert "exact only since" in page.text and "A later step made it exact" in page.text


def test_a_domain_is_no_more_forgotten_than_its_weakest_silo(tmp_path):
    workspace = operate(make_workspace(tmp_path, silos_per_domain=2, rounds=1), "train")
    workspace = forget(workspace, "west-1", method="finetune", accept_unverified=True)
    commit_surgery(workspace, "west")
    facts, _ = written(workspace)
    assert facts["erasures"][1]["verdict"] == "passed"
    assert [request["standing"] for request in facts["requests"]] == ["unverified"] * 2
    assert workspace.history.forgotten["west"].verdict == "unverified"


def commit_surgery(workspace, name, **choices):
    """As release 0.1.0 could pass one: with `south` offline, and with one round after the test."""
    submit(workspace, [name], **choices)
    take_in(workspace)
    history = workspace.history
    work = make_plan(workspace, workspace.read_settings(), history.pending)
    number, old = erasure.begin(workspace, work, workspace.read_settings()), history.current

    def scores(auc):
        probes = Membership(auc=auc, variance=1e-4, members=1500, others=1400)
        return {"north": Scores(images=1400, accuracy=0.9, balanced_accuracy=0.9, probes=probes)}

    part = events.Part(images=1, seconds=1, scores=scores(0.505)["north"], received=9, sent=0)
    step = {"track": attempt_track(number), "parent": old.number}
    absent = {"south": "is offline"}
    workspace.record(events.Evaluated(**step, silos={"north": part}, missing=absent))
    step["silos"] = {"north": part.model_copy(update={"scores": None})}
    new = workspace.record(events.Round(**step, hash=old.hash, lineage=old.lineage, method="fudws"))
    looks = [CandidateTest.of(scores(0.7), scores(auc), 0.03) for auc in (0.6, 0.505)]
    with mock.patch.object(erasure, "has_passed", return_value=True):
        erasure.commit(workspace, work, number, Outcome(history.models[new], looks))


def test_a_passed_surgery_shows_its_tests_absences_and_outstanding_deletions(trained, monkeypatch):
    # As in a deployment, where the report cannot finish the silos' deletions for them.
    monkeypatch.setattr("fudws.api.local_silos.delete_old_models", lambda workspace: None)
    commit_surgery(trained, "west", allow_missing=True)
    facts, page = written(trained)
    (erased,) = facts["erasures"]
    outcomes = [(test["at_chance"], test["committed"]) for test in erased["tests"]]
    assert outcomes == [(False, False), (True, True)] and erased["rounds_after_test"] == 1
    for words in (
        "west: Erased, but not exactly",
        "memorised images only",
        "0.505 (0.485 to 0.525)",
        "1,500 / 1,400",
        "not of the finished model",
        "south is offline",
        "--allow-missing",
        "outstanding at: north, south",
    ):
        assert words in page.text


def test_a_deployed_leaver_keeps_its_last_model(trained):
    submit(trained, ["west"])
    created = trained.ledger.entries[0]
    deployed = created.event.model_copy(update={"deployed": True})
    trained.ledger.entries[0] = created.model_copy(update={"event": deployed})
    facts = build_report(trained)
    (copy,) = facts.outside_copies
    assert (copy.place, copy.model, copy.holds) == ("west", facts.model, ["west"])
    assert "west: not on record" in Page(as_html(facts, signing_key(b"")).decode()).text


def test_standbys_show_what_they_cost_up_front(trained):
    workspace = operate(trained, "prepare")
    assert len(written(workspace)[0]["since_last_erasure"]["standbys"]) == 3
    workspace = forget(workspace, "west")
    facts, page = written(workspace)
    work = facts["erasures"][0]["work"]
    assert work["cost"]["rounds"] == 0 and not facts["since_last_erasure"]["standbys"]
    assert [standby["name"] for standby in work["standbys"] if standby["promoted"]] == ["west"]
    for standby in work["standbys"]:
        assert standby["cost"]["rounds"] == 4 and standby["cost"]["silo_seconds"] > 0
        assert standby["storage_bytes"] == 2 * len(workspace.load(workspace.history.current))
    assert "west (took over)" in page.text and "All, up front 12" in page.text


def test_vanished_images_show_until_a_retraining(tmp_path):
    workspace = operate(make_workspace(tmp_path, rounds=1), "train")
    write_domain(tmp_path / "data" / "west.npz", *(part[:30] for part in draw_domain(2)))
    workspace = operate(workspace, "train", rounds=1)
    assert "removed from silo west remain in the model" in written(workspace)[1].text
    facts, page = written(forget(workspace, method="retrain"))
    assert "Images that sites have removed: Forgotten exactly" in page.text
    assert not facts["vanished_images"] and len(facts["requests"][0]["models_touched"]) == 4


def test_names_stay_text_and_the_page_loads_nothing(tmp_path):
    names = ["<img src=x onerror=alert(1)>", "$x^$ <!--<script> 医院"]
    data = write_data(tmp_path / "data")
    for old, name in zip(("west", "south"), names, strict=True):
        (data / f"{old}.npz").rename(data / f"{name}.npz")
    workspace = operate(make_workspace(tmp_path, data, rounds=1), "train")
    export(workspace, tmp_path / "<" / "script><img>.safetensors")
    _, page = written(forget(workspace, names[0], method="retrain"))
    assert all(name in page.text for name in names)
    tags = [tag for tag, _ in page.tags]
    assert "svg" in tags and "img" not in tags and tags.count("script") == 1
    links = [v for _, found in page.tags for k, v in found.items() if k.endswith(("src", "href"))]
    assert all(link.startswith("#") for link in links)


@pytest.mark.parametrize("name", ["report.html", "report.json"])
def test_any_change_to_a_file_fails(trained, name):
    submit(trained, ["west"])
    written(trained)
    file = trained.folder / "report" / name
    content = file.read_bytes()
    for changed in (
        content.replace(b"pending", b"exact", 1),
        b" " + content,
        content + b"<p>Forgotten.</p>\n",
        content[:-2] + b"<p>Forgotten.</p>\n",
        content[: len(content) // 2],
        b"",
    ):
        file.write_bytes(changed)
        with pytest.raises(FudwsError, match="changed"):
            check_report(file)


def test_a_signature_does_not_cover_for_a_false_ledger_or_summary(trained, tmp_path):
    submit(trained, ["west"])
    take_in(trained)
    facts, file = build_report(trained), tmp_path / "report.json"
    rosy = facts.requests[0].model_copy(update={"standing": "exact"})
    for change, message in (
        ({"ledger": facts.ledger[:4] + facts.ledger[5:]}, "Entry 4 .* hash chain"),
        ({"requests": [rosy]}, "does not bear out"),
        ({"requests": []}, "does not bear out"),
        ({"key_fingerprint": "0" * 64}, "signed by another"),
        ({"ledger": []}, "not a whole report"),
    ):
        file.write_bytes(as_json(facts.model_copy(update=change), signing_key(trained.secret)))
        with pytest.raises(FudwsError, match=message):
            check_report(file)


def test_only_a_known_key_or_workspace_shows_who_signed(trained, tmp_path, capsys):
    backup = shutil.copytree(trained.folder, tmp_path / "backup")
    trained.record(events.Planned(rounds=9))
    fingerprint = written(trained)[0]["key_fingerprint"]
    page = trained.folder / "report" / "report.html"
    check_report(page, key=fingerprint.upper())
    assert "NOT checked" not in capsys.readouterr().out
    for _ in ("shorter", "as long, but different"):
        with pytest.raises(FudwsError, match="does not continue"):
            check_report(page, workspace=backup)
        Workspace(backup).record(events.Planned(rounds=8))

    (backup / "keys" / "signing.key").write_bytes(bytes(32))
    report(backup)
    check_report(forged := backup / "report" / "report.html")
    assert "NOT checked" in capsys.readouterr().out
    for known in ({"key": fingerprint}, {"workspace": trained.folder}):
        with pytest.raises(FudwsError, match="not the expected"):
            check_report(forged, **known)
    with pytest.raises(FudwsError, match="whole fingerprint"):
        check_report(page, key="")


def test_the_command_needs_neither_torch_nor_the_lock(trained, tmp_path):
    script = "import sys; sys.modules['torch'] = None; from fudws.cli.main import main; main()"
    command = [sys.executable, "-c", script, "report", trained.folder, "--out", tmp_path / "out"]
    with trained.commanding(), trained.writing():
        printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    fingerprint = printed.split("Key fingerprint: ")[1][:64]
    fudws("check-report", tmp_path / "out" / "report.html", "--key", fingerprint)
    with pytest.raises(FudwsError, match="workspace's own"):
        report(trained.folder, trained.inbox)
