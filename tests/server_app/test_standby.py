import shutil

import pytest
from federations import LocalGrid, make_workspace, operate

from fudws_core.errors import FudwsError
from server_app.workspace import Workspace
from server_app.workspace.requests import submit
from server_app.workspace.status import read_status


def copy_of(workspace, folder):
    return Workspace(shutil.copytree(workspace.folder, folder))


def test_a_domain_neither_trains_nor_receives_its_own_standby(trained):
    grid = LocalGrid()
    history = operate(trained, "prepare", grid, names="west").history
    assert history.standbys["west"].silos == {"north", "south"}
    assert not [task for task in grid.tasks if task.silo == "west" and task.jobs]


def test_promotion_takes_no_round_and_removes_every_other_standby(trained):
    workspace, grid = operate(trained, "prepare"), LocalGrid()
    standby = workspace.history.standbys["west"]
    workspace = operate(workspace, "forget", grid, names="west")
    assert not [task for task in grid.tasks if task.jobs]
    assert workspace.history.current == standby
    assert read_status(workspace).standbys == []
    assert len(list(workspace.models.iterdir())) == 2


def test_a_second_request_uses_no_standby_that_either_leaver_touched(trained):
    workspace = operate(operate(trained, "prepare"), "forget", names="west")
    history = operate(workspace, "forget", names="south").history
    assert (history.forgotten["south"].method, history.current.silos) == ("solo", {"north"})


def test_two_leavers_at_once_use_neither_standby(trained):
    history = operate(operate(trained, "prepare"), "forget", names="west,south").history
    assert (history.forgotten["west"].method, history.current.silos) == ("solo", {"north"})


def ordinary_rounds(grid):
    work = ((task, task.jobs[0]) for task in grid.tasks if task.jobs)
    return [task for task, job in work if (job.action, job.subject) == ("train", "model")]


def test_a_lagging_standby_catches_up_first_and_an_explicit_method_wins(trained, tmp_path):
    workspace = operate(operate(trained, "prepare", names="west"), "train", rounds=2)
    assert read_status(workspace).standbys[0].rounds_behind == 2
    retrained = operate(
        copy_of(workspace, tmp_path / "c"), "forget", names="west", method="retrain"
    )
    assert retrained.history.forgotten["west"].method == "retrain"
    grid = LocalGrid()
    promoted = operate(workspace, "forget", grid, names="west")
    assert {task.jobs[0].number for task in ordinary_rounds(grid)} == {4, 5}
    assert promoted.history.current.hash == retrained.history.current.hash


def test_standbys_kept_during_training_share_its_messages_and_change_nothing(trained, tmp_path):
    grid = LocalGrid()
    kept = operate(make_workspace(tmp_path / "kept", keep_standbys=True), "train", grid).history
    prepared = operate(trained, "prepare").history
    assert kept.current.hash == prepared.current.hash
    for name, standby in prepared.standbys.items():
        assert kept.standbys[name].hash == standby.hash
    assert [len(task.jobs) for task in ordinary_rounds(grid)] == [3] * 9


def test_preparing_gives_way_to_a_request(trained):
    def ask_once(task, reply):
        if task.jobs and task.jobs[0].number == 2 and not (task.pending or task.notices):
            submit(Workspace(trained.folder), ["west"], method="retrain")
        return reply

    history = operate(trained, "prepare", LocalGrid(on_reply=ask_once)).history
    assert history.forgotten["west"].verdict == "exact"
    assert {name: model.silos for name, model in history.standbys.items()} == {
        "north": {"south"},
        "south": {"north"},
    }


def test_a_leaver_gets_no_standby(trained):
    with pytest.raises(FudwsError, match="left already"):
        operate(operate(trained, "forget", names="west"), "prepare", names="west")
