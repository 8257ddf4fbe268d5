"""What users stored with a release opens, whole, in every later one. The fixtures never change."""

import json
import shutil
import tarfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from fastapi.testclient import TestClient
from federations import FleetGrid, command, operate, report, status

from fudws.console.access import Tokens
from fudws.console.app import console_app
from fudws_core.errors import FudwsError
from fudws_core.policy import SiloHome
from fudws_core.prediction import predict
from server_app.workspace import Workspace

RELEASED = Path(__file__).with_name("released")
pytestmark = pytest.mark.usefixtures("commands_in_this_process")


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(RELEASED)
    from format1_sites import write_sites

    with tarfile.open(RELEASED / "format1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    write_sites(tmp_path / "data")
    for policy in tmp_path.glob("simulated/silos/*/silo.toml"):
        policy.write_text(policy.read_text().replace("/tmp/format1", str(tmp_path)))
    return tmp_path


def assert_status_is_as_it_was(stored, name):
    then, now = json.loads((stored / f"{name}.json").read_text()), status(Workspace(stored / name))
    for standby in now["standbys"]:
        assert not standby.pop("holds_removed_images")
    assert {key: now[key] for key in then} == then


def verdicts(workspace):
    return {r["name"]: (r["method"], r["verdict"]) for r in status(workspace)["forgotten"]}


@pytest.mark.parametrize("file", ["model.safetensors", "model.pt2", "small-cnn.safetensors"])
def test_exports_predict_what_they_did(stored, file):
    expected = json.loads((stored / f"{file}.json").read_text())
    found = predict(stored / file, [stored / "images"], trust_code=True)
    for then, now in zip(expected, found, strict=True):
        assert now.probabilities == pytest.approx(then["probabilities"], abs=1e-4)


@pytest.mark.parametrize("name", ["simulated", "deployed"])
def test_the_console_shows_requests_that_have_no_due_date(stored, name):
    workspace, tokens = Workspace(stored / name), Tokens()
    client = TestClient(console_app(workspace, tokens), f"http://localhost/{tokens.officer}/")
    assert "None on record" in client.get("requests").text
    own = [f"requests/{id}{end}" for id in workspace.history.requests for end in ("", "/receipt")]
    for path in ("", "lineage", "silos", *own):
        assert client.get(path).status_code == 200


def test_a_simulation_gains_a_class(stored):
    workspace = Workspace(stored / "simulated")
    before = status(workspace)["classes"]
    command("train", workspace.folder, "--rounds", 0)  # an erasure is pending
    command("add-class", workspace.folder, "ring")
    command("train", workspace.folder, "--rounds", 1)
    assert status(workspace)["classes"] == [*before, "ring"]


def test_a_simulation_opens_forgets_and_trains_on(stored):
    assert_status_is_as_it_was(stored, "simulated")
    workspace = Workspace(stored / "simulated")
    assert verdicts(workspace) == {"centre": ("retrain", "exact"), "west": ("fudws", "passed")}
    standby = workspace.history.standbys["south"]
    command("forget", workspace.folder, "south", "--yes")
    assert status(workspace)["model"] == standby.hash
    assert {verdict for _, verdict in verdicts(workspace).values()} == {"exact"}
    command("train", workspace.folder, "--rounds", 1)
    command("forget", workspace.folder, "north", "--method", "retrain", "--yes")
    command("export", workspace.folder, stored / "new.safetensors")
    assert (status(workspace)["contributors"], status(workspace)["rounds"]) == (["east"], 13)
    assert len(report(workspace)["erasures"]) == 4
    command("check-report", stored / "report" / "report.html", "--workspace", workspace.folder)


@pytest.mark.parametrize("export", ["model.safetensors", "model.pt2"])
@pytest.mark.parametrize("document", ["report.json", "report.html"])
def test_a_report_still_checks_and_knows_its_exports(stored, document, export):
    arguments = ["--silo", stored / "simulated/silos/west", "--trust-code", "--json"]
    found = command(
        "verify", stored / export, "--report", stored / "report" / document, *arguments, code=4
    )
    assert json.loads(found)["report"]["requests"] == {"centre": "exact", "west": "passed"}


def fleet(stored):
    homes = SimpleNamespace(home=lambda silo: SiloHome(stored / silo))
    return FleetGrid(homes, ["south", "west"])


def test_a_deployment_and_its_silos_train_on_and_forget(stored):
    assert_status_is_as_it_was(stored, "deployed")
    assert "revoked" in command("silo", "list", stored / "deployed")
    workspace = operate(Workspace(stored / "deployed"), "train", fleet(stored), rounds=1)
    assert (workspace.history.current.rounds, status(workspace)["vanished_images"]) == (4, {})
    workspace = operate(workspace, "forget", fleet(stored), names="west")
    assert verdicts(workspace).keys() == {"centre", "west"}
    assert status(workspace)["outstanding_deletions"] == []


def test_silos_still_guard_against_a_backup_from_before_their_erasure(stored):
    workspace = operate(
        Workspace(stored / "backup"), "train", fleet(stored), rounds=0, connect_wait=0
    )
    assert verdicts(workspace) == {"centre": ("retrain", "exact")}


def test_silos_with_copies_train_on_and_do_not_pretend_to_see_removals(stored):
    workspace = operate(Workspace(stored / "dealt"), "train", rounds=1)
    with pytest.raises(FudwsError, match="hold copies of their images"):
        command("retrain", workspace.folder, "--yes")
    assert verdicts(operate(workspace, "forget", names="west")) == {"west": ("solo", "exact")}
    assert not list(workspace.folder.glob("silos/west*/images.npz"))


def test_a_cut_ledger_costs_no_model(stored):
    ledger = stored / "simulated" / "ledger.jsonl"
    models = sorted((stored / "simulated" / "models").iterdir())
    lines = ledger.read_bytes().splitlines(keepends=True)
    for kept in (6, len(lines) // 2):
        ledger.write_bytes(b"".join(lines[:kept]))
        with pytest.raises(FudwsError, match="from a backup"):
            command("train", stored / "simulated", "--rounds", 0)
        assert sorted((stored / "simulated" / "models").iterdir()) == models


def test_weights_of_unknown_descent_must_be_declared_before_an_erasure(stored, monkeypatch):
    """As if the fixture's factory had loaded weights, which 0.1.0 did not ask about."""
    monkeypatch.setattr("fudws_core.models.origin.loads_own_weights", lambda *_: True)
    folder = shutil.copytree(stored / "dealt", stored / "undeclared")
    with pytest.raises(FudwsError, match='trained-by = "none"'):
        operate(Workspace(folder), "forget", names="west")
    with (folder / "fudws.toml").open("a") as settings:
        settings.write('trained-by = "none"\n')
    workspace = operate(Workspace(folder), "forget", names="west")
    assert report(workspace)["origin"] == {"weights": "factory", "trained_by": "none"}
