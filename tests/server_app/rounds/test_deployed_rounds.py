"""What the coordinator does about absent, withdrawn and better-informed silos, in one process."""

import json
import shutil

import pytest
from deployments import TINY, Deployment
from federations import (
    CLASSES,
    DOMAINS,
    FleetGrid,
    draw_domain,
    make_workspace,
    operate,
    report,
    write_data,
    write_domain,
)

from client_app.state import SiloState
from fudws.cli.views import show_erasures_since
from fudws_core.errors import FudwsError
from server_app.workspace.events import Round
from server_app.workspace.requests import submit
from server_app.workspace.status import read_status

WITH_ONE_SILO = {"quorum": 0.5, "secure_sums": "off"}


@pytest.fixture
def federation(tmp_path):
    data = write_data(tmp_path / "data")
    federation = Deployment(tmp_path, CLASSES, {**TINY, "connect_wait": 0})
    for silo in DOMAINS:
        federation.enrol(silo, data / f"{silo}.npz")
    run(federation, "train")
    return federation


def run(federation, operation, online=DOMAINS, **arguments):
    return operate(federation.workspace, operation, FleetGrid(federation, online), **arguments)


def last_round(workspace):
    return [entry.event for entry in workspace.ledger.entries if isinstance(entry.event, Round)][-1]


def test_deployment_and_simulation_give_the_same_model(federation, tmp_path):
    simulated = operate(make_workspace(tmp_path / "simulated", tmp_path / "data"), "train")
    assert simulated.history.current.hash == federation.workspace.history.current.hash


def test_a_round_goes_on_with_a_quorum_and_stops_without_one(federation):
    workspace = run(federation, "train", ["north", "south"], rounds=1)
    assert last_round(workspace).missing == {"west": "is offline"}
    with pytest.raises(FudwsError, match="needs 2 of 3"):
        run(federation, "train", ["north"], rounds=1, secure_sums="off")
    with pytest.raises(FudwsError, match='needs 2 silos, and has 1.*secure-sums = "off"'):
        run(federation, "train", ["north"], rounds=1, quorum=0.3)
    assert federation.workspace.history.current == workspace.history.current


def test_a_silent_silo_is_missing_at_the_deadline(federation):
    def lose_west(task, reply):
        return None if task.silo == "west" and task.jobs else reply

    grid = FleetGrid(federation, on_reply=lose_west)
    workspace = operate(federation.workspace, "train", grid, rounds=1, round_deadline=1)
    assert last_round(workspace).missing == {"west": "did not answer before round-deadline"}


def test_a_node_with_a_key_that_is_not_enrolled_is_sent_nothing(federation, tmp_path):
    federation.invite("stranger", tmp_path / "data" / "west.npz")
    grid = FleetGrid(federation, ["north", "south"])
    grid.homes[99] = federation.home("stranger")
    workspace = operate(federation.workspace, "train", grid, rounds=1)
    assert "west" in last_round(workspace).missing and not grid.homes[99].log.exists()


def test_surgery_needs_every_domain_unless_the_operator_says_otherwise(federation):
    choices = {"names": "west", "method": "fudws-paper", "accept_unverified": True, **WITH_ONE_SILO}
    with pytest.raises(FudwsError, match="every remaining domain"):
        run(federation, "forget", ["north"], **choices)
    assert read_status(federation.workspace).pending == ["west"]
    workspace = run(federation, "forget", ["north"], **choices, allow_missing=True)
    assert "west" in workspace.history.forgotten


def test_an_offline_silo_deletes_and_confirms_when_it_returns(federation):
    models = federation.home("south").models
    workspace = run(
        federation, "forget", ["north"], names="west", method="retrain", **WITH_ONE_SILO
    )
    assert read_status(workspace).outstanding_deletions == ["south"] and any(models.iterdir())
    assert read_status(run(federation, "contact")).outstanding_deletions == []
    assert not models.exists()


def test_a_withdrawal_is_heard_before_an_export(federation, tmp_path):
    out = tmp_path / "model.safetensors"
    SiloState(federation.home("west")).withdraw()
    with pytest.raises(FudwsError, match="Cannot ask west"):
        run(federation, "export", ["north", "south"], out=str(out), connect_wait=0)
    with pytest.raises(FudwsError, match=r"asked to forget \(west\)"):
        run(federation, "export", out=str(out))
    assert not out.exists() and not federation.home("west").pixels.exists()
    assert federation.workspace.history.pending[0].source == "silo"


def test_damaged_settings_stop_neither_an_export_nor_a_withdrawal(federation, tmp_path):
    (federation.folder / "fudws.toml").write_text("not = [toml")
    run(federation, "export", out=str(tmp_path / "model.safetensors"))
    assert (tmp_path / "model.safetensors").exists()
    SiloState(federation.home("west")).withdraw()
    assert read_status(run(federation, "contact")).pending == ["west"]


def test_a_withdrawal_is_understood_between_releases(federation):
    said = []

    def as_a_silo_of_format_1(task, reply):
        if task.silo == "west":
            said.append(json.loads(reply.content["reply"]["json"]))
            reply.content["reply"]["json"] = '{"refusal": "withdrawn", "vanished": 0}'
        return reply

    SiloState(federation.home("west")).withdraw()
    grid = FleetGrid(federation, on_reply=as_a_silo_of_format_1)
    assert read_status(operate(federation.workspace, "contact", grid)).pending == ["west"]
    assert said[0].keys() <= {"refusal", "era"}


def test_classes_that_could_not_be_asked_about_go_on_record(federation):
    (federation.folder / "holdings.json").unlink()
    workspace = run(
        federation, "forget", ["north"], names="west", method="retrain", **WITH_ONE_SILO
    )
    assert (
        "south could not be asked" in report(workspace)["erasures"][0]["work"]["notes"][0]["text"]
    )


def test_a_withdrawn_silo_says_so_to_a_task_that_it_cannot_read(federation):
    class NewerGrid(FleetGrid):
        def push_messages(self, messages):
            super().push_messages(messages)
            for task in (message.content["task"] for message in messages):
                task["json"] = '{"newer": 1, ' + task["json"][1:]

    SiloState(federation.home("west")).withdraw()
    workspace = operate(federation.workspace, "contact", NewerGrid(federation))
    assert read_status(workspace).pending == ["west"]


@pytest.mark.parametrize("case", ["unaware", "pending", "asked again", "standby"])
def test_a_restored_backup_repeats_an_erasure_exactly_and_lists_it_once(federation, tmp_path, case):
    surgery = {"method": "fudws", "accept_unverified": True}
    if case == "pending":
        submit(federation.workspace, ["west"], **surgery)
    if case == "standby":
        run(federation, "prepare", names="west")
    backup = shutil.copytree(federation.folder, tmp_path / "backup")
    method = "standby" if case == "standby" else "solo"
    erased = run(federation, "forget", names="west", method=method).history.current
    shutil.rmtree(federation.folder)
    backup.rename(federation.folder)
    if case in ("asked again", "standby"):
        submit(federation.workspace, ["west"], **surgery)
    workspace = run(federation, "train", rounds=0)
    facts = report(workspace)
    assert [(r["label"], r["standing"]) for r in facts["requests"]] == [("west", "exact")]
    assert [(e["labels"], e["fell_back_from"]) for e in facts["erasures"]] == [(["west"], None)]
    assert facts["model"] == erased.hash and "very same images" in facts["not_tested"][0]
    assert last_round(run(federation, "train", rounds=1)).silos.keys() == {"north", "south"}


def test_a_standby_s_removed_images_show_once_a_silo_is_heard_and_stop_an_export(
    federation, tmp_path
):
    run(federation, "prepare", names="west")
    write_domain(tmp_path / "data" / "north.npz", *(part[:40] for part in draw_domain(0)))
    workspace = run(federation, "forget", [], names="west")
    assert workspace.history.forgotten["west"].method == "standby"
    with pytest.raises(FudwsError, match="from north"):
        run(federation, "export", out=str(tmp_path / "model.safetensors"))
    assert report(workspace)["vanished_images"]["north"] > 10


def test_a_silo_that_fails_has_not_been_asked_about_its_images(federation, tmp_path):
    (federation.home("north").state / "trained" / "archived").write_bytes(b"odd")
    with pytest.raises(FudwsError, match="Cannot ask north"):
        run(federation, "export", out=str(tmp_path / "model.safetensors"))


def test_a_restored_backup_does_not_bring_a_leaver_back(federation, tmp_path):
    backup = shutil.copytree(federation.folder, tmp_path / "backup")
    erased = run(federation, "forget", names="west").history.current
    shutil.rmtree(federation.folder)
    backup.rename(federation.folder)
    assert "west" in read_status(federation.workspace).contributors
    with pytest.raises(FudwsError, match="west"):
        run(federation, "export", out=str(tmp_path / "model.safetensors"))
    grid = FleetGrid(federation)
    history = operate(federation.workspace, "train", grid, rounds=0).history
    assert (history.forgotten["west"].method, history.current.hash) == ("solo", erased.hash)
    assert "west" not in {task.silo for task in grid.tasks}


def test_a_silo_that_misses_an_erasure_is_named_and_can_be_built_in_again(federation, capsys):
    federation.enrol("east", federation.root / "data" / "east.npz")
    write_domain(federation.root / "data" / "east.npz", *draw_domain(8))
    workspace = run(federation, "forget", ["south", "east"], names="west")
    show_erasures_since(workspace, 1)
    assert "learned nothing from north" in capsys.readouterr().out
    workspace = run(federation, "forget", ["north", "south", "east"], method="solo")
    assert workspace.history.current.silos == {"north", "south", "east"}
