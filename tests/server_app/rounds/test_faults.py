"""Bad replies, crashes and full disks."""

import errno
import json
import os
import shutil
import tempfile
from contextlib import suppress
from functools import partial

import pytest
import torch
from federations import LocalGrid, global_models, make_workspace, operate
from flwr.app import Array

from client_app.state import SiloState
from fudws_core.errors import FudwsError
from fudws_core.weights import pack, unpack
from server_app.workspace import Workspace
from server_app.workspace.exports import check_exportable
from server_app.workspace.requests import submit
from server_app.workspace.status import read_status


def test_the_order_of_replies_and_the_number_of_nodes_change_no_bit(trained, tmp_path):
    grid = LocalGrid(nodes=5, order=lambda messages: messages[::-1])
    assert operate(make_workspace(tmp_path / "a"), "train", grid).history.current.hash == (
        trained.history.current.hash
    )
    other_seed = operate(make_workspace(tmp_path / "b", seed=1), "train")
    assert other_seed.history.current.hash != trained.history.current.hash


def change_weights(change):
    def meddle(content):
        weights = unpack(content["models"]["0"].data)
        change(weights)
        content["models"]["0"] = Array("uint8", (1,), "safetensors", pack(weights))

    return meddle


def set_count(count):
    def meddle(content):
        reply = json.loads(content["reply"]["json"])
        reply["results"][0]["images"] = count
        content["reply"]["json"] = json.dumps(reply)

    return meddle


@pytest.mark.parametrize(
    ("meddle", "message"),
    [
        (change_weights(lambda w: w["0.weight"].view(-1)[5].fill_(torch.nan)), "NaN"),
        (change_weights(lambda w: w["0.bias"][1].fill_(torch.inf)), "infinity"),
        (change_weights(lambda w: w.update({"0.bias": w["0.bias"][:1]})), "wrong shape"),
        (change_weights(lambda w: w.pop("0.bias")), "wrong keys"),
        (set_count(0), "not positive"),
        (set_count(-3), "malformed"),
        (lambda content: content["models"].clear(), "malformed"),
    ],
)
def test_a_bad_reply_is_rejected_and_its_silo_named(trained, meddle, message):
    def on_reply(task, reply):
        if task.silo == "south" and task.jobs:
            meddle(reply.content)
        return reply

    with pytest.raises(FudwsError, match=f"Silo 'south' sent .*{message}"):
        operate(trained, "train", LocalGrid(on_reply=on_reply), rounds=1)
    assert Workspace(trained.folder).history.current == trained.history.current


def test_a_silo_s_file_names_stay_out_of_its_error(tmp_path):
    workspace = make_workspace(tmp_path)
    (tmp_path / "data" / "south.npz").write_bytes(b"broken")
    with pytest.raises(FudwsError, match="Silo 'south' has problems with its images") as caught:
        operate(workspace, "train")
    assert "south.npz" not in str(caught.value)
    assert "south.npz" in workspace.simulated_home("south").log.read_text()


class Killed(BaseException):
    """Nothing in the product catches it."""


def run_failing(monkeypatch, nth, error, work):
    """Run `work` with every sync from the nth on failing. Returns how many it asked for."""
    calls = []

    def fsync(descriptor):
        calls.append(descriptor)
        if len(calls) > nth:
            raise error

    with monkeypatch.context() as patch, suppress(Killed, FudwsError):
        patch.setattr(os, "fsync", fsync)
        work()
    return len(calls)


FULL_DISK = OSError(errno.ENOSPC, "No space left on device")


def test_a_silo_with_a_full_disk_can_still_say_that_it_has_withdrawn(trained, monkeypatch):
    def log(*arguments, **facts):
        raise FULL_DISK

    trained.simulated_home("west").withdrawn.touch()
    monkeypatch.setattr(SiloState, "log", log)
    assert [request.names for request in operate(trained, "contact").history.pending] == [["west"]]


SCENARIOS = {
    "solo": ({}, 11),
    "surgery": ({"method": "fudws", "accept_unverified": True}, 9),
    "paper": ({"method": "fudws-paper", "accept_unverified": True}, 4),
    "retrain": ({"method": "retrain"}, 11),
    "standby": ({}, 1),
}


@pytest.mark.parametrize("scenario", SCENARIOS)
@pytest.mark.slow
def test_an_erasure_survives_a_crash_or_a_full_disk_anywhere(trained, monkeypatch, scenario):
    choices, stride = SCENARIOS[scenario]
    start = operate(trained, "prepare", names="west") if scenario == "standby" else trained
    submit(start, ["west"], **choices)

    def fresh():
        folder = tempfile.mkdtemp(dir=start.folder.parent)
        return Workspace(shutil.copytree(start.folder, folder, dirs_exist_ok=True))

    def finish(workspace):
        return operate(workspace, "forget", recovery_epochs=0.75)

    whole = fresh()
    syncs = run_failing(monkeypatch, 10**9, None, lambda: finish(whole))
    expected = read_status(whole)
    assert expected.forgotten and not expected.pending
    for turn, nth in enumerate(range(0, syncs, stride)):
        workspace, error = fresh(), FULL_DISK if turn % 2 else Killed()
        assert run_failing(monkeypatch, nth, error, partial(finish, workspace)) > nth
        between = read_status(workspace)
        if between.pending:
            assert (between.forgotten, between.model) == ([], start.history.current.hash)
            with pytest.raises(FudwsError, match="cannot be exported"):
                check_exportable(workspace, workspace.folder / "model.pt2")
        else:
            assert between.model == expected.model
        after = operate(workspace, "train", rounds=0, recovery_epochs=0.75)
        assert read_status(after) == expected
        assert len({file.read_bytes() for file in global_models(after.folder)}) == 2


def test_training_resumes_to_the_same_model(trained, tmp_path, monkeypatch):
    workspace = make_workspace(tmp_path / "killed", rounds=3)
    run_failing(monkeypatch, 40, Killed(), lambda: operate(workspace, "train"))
    assert 0 < read_status(workspace).rounds < 3
    assert operate(workspace, "train").history.current.hash == trained.history.current.hash
