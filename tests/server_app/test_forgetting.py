"""What an erasure promises, through the real ServerApp and ClientApp."""

import hashlib
import shutil

import numpy as np
import pytest
from federations import (
    CLASSES,
    LocalGrid,
    draw_domain,
    global_models,
    make_workspace,
    operate,
    write_data,
    write_domain,
)

from fudws.api.local_silos import recount
from fudws_core.errors import FudwsError
from fudws_core.images.silo import scan_silo
from fudws_core.weights import halve, pack, unpack
from server_app.workspace import Workspace, events
from server_app.workspace.requests import submit
from server_app.workspace.status import read_status


def verdicts(workspace):
    return {r.name: (r.method, r.verdict) for r in read_status(workspace).forgotten}


def stored_models(workspace):
    files = global_models(workspace.folder)
    return {hashlib.sha256(file.read_bytes()).hexdigest() for file in files}


def with_noise_for_west(folder):
    data = write_data(folder / "data")
    noise = np.random.default_rng(1).integers(0, 256, (45, 8, 8, 3), dtype=np.uint8)
    write_domain(data / "west.npz", noise, np.arange(45) % 3)
    return operate(make_workspace(folder, data), "train")


def test_training_learns_every_domain(tmp_path):
    status = read_status(operate(make_workspace(tmp_path, rounds=8, batch_size=8), "train"))
    assert (status.rounds, status.contributors) == (8, ["north", "south", "west"])
    assert min(scores.accuracy for scores in status.accuracy.values()) > 0.9


@pytest.mark.parametrize("method", ["solo", "fudws", "fudws-paper", "retrain"])
def test_the_leaver_is_neither_asked_nor_read_and_no_old_model_is_left(tmp_path, method):
    workspace = operate(make_workspace(tmp_path), "train")
    old, origin = stored_models(workspace), workspace.history.origin.hash
    (tmp_path / "data" / "west.npz").unlink()
    log, grid = workspace.simulated_home("west").log.read_bytes(), LocalGrid()
    workspace = operate(
        workspace, "forget", grid, names="west", method=method, accept_unverified=True
    )
    assert verdicts(workspace) == {
        "west": (method, "exact" if method in ("solo", "retrain") else "unverified")
    }
    assert stored_models(workspace) == {origin, workspace.history.current.hash}
    assert workspace.history.current.hash not in old
    assert not workspace.simulated_home("west").pixels.exists()
    assert read_status(workspace).outstanding_deletions == []
    workspace = operate(workspace, "train", grid, rounds=1)
    assert {task.silo for task in grid.tasks} == {"north", "south"}
    assert workspace.simulated_home("west").log.read_bytes() == log
    assert read_status(workspace).contributors == ["north", "south"]


def test_surgery_sends_the_previous_model_and_gets_back_only_weights(trained):
    replies = []
    grid = LocalGrid(on_reply=lambda task, reply: replies.append(reply.content) or reply)
    history = trained.history
    sent = {"current": history.current, "previous": history.previous}
    sent = {role: pack(halve(unpack(trained.load(model)))) for role, model in sent.items()}
    push, messages = grid.push_messages, []
    grid.push_messages = lambda batch: push(batch) or messages.extend(batch)
    operate(trained, "forget", grid, names="west", method="fudws", accept_unverified=True)
    surgery = next(m.content["models"] for m in messages if m.metadata.message_type == "train")
    assert {role: surgery[role].data for role in sent} == sent
    assert {key for content in replies for key in content} == {"reply", "models"}
    sizes = {len(a.data) for content in replies for a in content["models"].values()}
    assert max(sizes) < len(sent["current"]) / 2
    assert max(len(content["reply"]["json"]) for content in replies) < 2500


def test_retrain_and_standby_are_identical_whatever_the_leaver_held(trained, tmp_path):
    noisy = with_noise_for_west(tmp_path / "noisy")
    assert noisy.history.current.hash != trained.history.current.hash
    results = []
    for number, workspace in enumerate((trained, noisy)):
        copy = Workspace(shutil.copytree(workspace.folder, tmp_path / f"copy{number}"))
        results.append(operate(workspace, "forget", names="west", method="retrain"))
        results.append(operate(operate(copy, "prepare"), "forget", names="west"))
    assert [verdicts(result)["west"][0] for result in results] == ["retrain", "standby"] * 2
    assert len({result.history.current.hash for result in results}) == 1


def test_an_untestable_surgery_gives_way_to_an_exact_route_and_says_why(trained):
    workspace = operate(trained, "forget", names="west", method="fudws")
    assert verdicts(workspace) == {"west": ("solo", "exact")}
    notes = [e.event.text for e in workspace.ledger.entries if isinstance(e.event, events.Note)]
    assert "too few images" in notes[0]


def test_a_request_during_training_discards_the_round_in_flight(trained):
    def ask_once(task, reply):
        if task.silo == "north" and task.jobs and task.jobs[0].number == 5 and not task.notices:
            submit(Workspace(trained.folder), ["west"], method="retrain")
        return reply

    grid = LocalGrid(on_reply=ask_once)
    workspace = operate(trained, "train", grid, rounds=3)
    history = workspace.history
    assert (history.current.rounds, history.current.silos) == (6, {"north", "south"})
    assert max(model.rounds for model in history.models.values() if "west" in model.silos) == 4
    assert not [t for t in grid.tasks if t.silo == "west" and (t.pending or t.notices)]


def test_several_silos_a_domain_and_several_requests(tmp_path):
    workspace = operate(make_workspace(tmp_path, silos_per_domain=2), "train")
    workspace = operate(
        workspace, "forget", names="west, south-1", method="fudws", accept_unverified=True
    )
    assert workspace.history.remaining == ["north-1", "north-2", "south-2"]
    assert read_status(workspace).contributors == ["north", "south"]
    assert not list(workspace.folder.glob("silos/west*/**/*.rgb"))
    assert verdicts(workspace) == dict.fromkeys(["west", "south-1"], ("fudws", "unverified"))
    workspace = operate(workspace, "forget", names="south", method="retrain")
    assert verdicts(workspace) == dict.fromkeys(["west", "south-1", "south"], ("retrain", "exact"))


def test_a_share_of_a_domain_knows_its_patients(tmp_path):
    data, (images, labels) = write_data(tmp_path / "data"), draw_domain(0)
    patients = np.arange(60) // 5
    np.savez(data / "north.npz", images=images, labels=labels, classes=CLASSES, patients=patients)
    workspace = make_workspace(tmp_path, data, silos_per_domain=2)
    share = scan_silo(workspace.simulated_home("north-1"), workspace.blueprint).table
    assert (len(share.ids), len(set(share.groups))) == (30, 6)


@pytest.mark.parametrize("method", ["solo", "retrain"])
def test_a_new_model_upgrades_an_inexact_erasure_once(trained, method):
    workspace = operate(trained, "forget", names="west", method="fudws", accept_unverified=True)
    with pytest.raises(FudwsError, match="but not exactly. --method solo"):
        operate(workspace, "forget", names="west")
    workspace = operate(workspace, "forget", names="west", method=method)
    assert verdicts(workspace) == {"west": (method, "exact")}
    with pytest.raises(FudwsError, match="already forgotten, exactly"):
        operate(workspace, "forget", names="west", method="retrain")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"names": "wets"}, "Did you mean 'west'"),
        ({"names": "north,south,west"}, "last domain"),
        ({"names": ""}, "Name at least one"),
        ({"names": "west", "method": "retain"}, "Did you mean 'retrain'"),
        ({"names": "west", "method": "finetune"}, "--accept-unverified"),
        ({"names": "west", "method": "standby"}, "no standby"),
        ({"names": "west", "batch_size": 0}, "batch-size = 0"),
        ({"names": "west", "seed": 5}, "seed was fixed"),
    ],
)
def test_a_bad_request_changes_nothing(trained, arguments, message):
    with pytest.raises(FudwsError, match=message):
        operate(trained, "forget", **arguments)
    assert not trained.refresh()
    assert not read_status(trained).pending


def test_an_untrained_model_has_nothing_to_forget(tmp_path):
    with pytest.raises(FudwsError, match="untrained"):
        operate(make_workspace(tmp_path), "forget", names="west")


def test_vanished_images_are_reported_until_a_retraining(tmp_path):
    workspace = operate(make_workspace(tmp_path), "train")
    remove_some_of_north(tmp_path)
    at_once = read_status(recount(Workspace(workspace.folder))).vanished_images
    workspace = operate(workspace, "evaluate")
    assert read_status(workspace).vanished_images == at_once
    assert 10 < at_once["north"] <= 20
    status = read_status(operate(workspace, "forget", method="retrain"))
    assert (status.vanished_images, status.forgotten, len(status.contributors)) == ({}, [], 3)


def test_a_simulated_withdrawal_blocks_export_and_becomes_a_request(trained, tmp_path):
    trained.simulated_home("west").withdrawn.touch()
    assert read_status(trained).pending == ["west"]
    with pytest.raises(FudwsError, match="cannot be exported"):
        operate(trained, "export", out=str(tmp_path / "model.safetensors"))
    assert verdicts(operate(trained, "train", rounds=0)) == {"west": ("solo", "exact")}


def test_a_request_during_the_first_round_keeps_the_leaver_out(tmp_path):
    workspace = make_workspace(tmp_path)

    def ask_once(task, reply):
        if task.silo == "north" and task.jobs and not task.notices:
            submit(Workspace(workspace.folder), ["west"])
        return reply

    after = operate(workspace, "train", LocalGrid(on_reply=ask_once))
    assert verdicts(after) == {"west": ("none", "exact")}
    assert all("west" not in model.silos for model in after.history.models.values())


def test_repeating_pending_requests_changes_their_choices_and_adds_none(trained):
    first = [submit(trained, [name])[0].id for name in ("west", "south")]
    again = submit(trained, ["south", "west"], allow_missing=True)
    assert [(request.id, request.allow_missing) for request in again] == [
        (id, True) for id in first
    ]


def test_part_of_a_pending_request_is_refused(trained):
    submit(trained, ["west", "south"])
    with pytest.raises(FudwsError, match="give all of its names"):
        submit(trained, ["west"])


def remove_some_of_north(folder):
    images, labels = draw_domain(0)
    write_domain(folder / "data" / "north.npz", images[:40], labels[:40])


def test_a_stopped_retraining_starts_again_if_more_images_vanish(tmp_path):
    def fail_in_round_two(task, reply):
        if task.jobs and task.jobs[0].number == 2:
            raise FudwsError("stopped")
        return reply

    workspace = operate(make_workspace(tmp_path), "train")
    with pytest.raises(FudwsError, match="stopped"):
        operate(workspace, "forget", LocalGrid(on_reply=fail_in_round_two), method="retrain")
    remove_some_of_north(tmp_path)
    assert read_status(operate(workspace, "forget", method="retrain")).vanished_images == {}


def test_an_export_cannot_be_an_origin(trained, tmp_path):
    operate(trained, "export", out=str(file := tmp_path / "model.safetensors"))
    with pytest.raises(FudwsError, match="could never be forgotten"):
        make_workspace(tmp_path / "next", weights=str(file))
