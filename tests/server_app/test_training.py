"""What training does for small sites and rare classes, and a class that joins later."""

import json

import numpy as np
import pytest
import torch
from deployments import TINY, Deployment
from federations import (
    CLASSES,
    DOMAINS,
    FleetGrid,
    command,
    draw_domain,
    make_workspace,
    operate,
    report,
    status,
    write_data,
    write_domain,
)

import fudws
from fudws_core.errors import FudwsError
from fudws_core.exported import load_export
from fudws_core.site import Site
from server_app.workspace import Workspace
from server_app.workspace.requests import submit

pytestmark = pytest.mark.usefixtures("commands_in_this_process")
WITH_RING = [*CLASSES, "ring"]


def write_ring_site(path, count=40, seed=7):
    """Half of its images are of a class that no other site has."""
    images, labels = draw_domain(seed, count)
    images[::2] //= 3
    images[::2, [0, -1]] = images[::2, :, [0, -1]] = 230
    labels[::2] = 3
    np.savez(path, images=images, labels=labels, classes=WITH_RING)
    return path


def logits_of(workspace, file):
    command("export", workspace.folder, file)
    return load_export(file)[0](torch.from_numpy(draw_domain(5)[0]).permute(0, 3, 1, 2))


def test_a_tiny_site_with_a_class_of_its_own_is_served_where_plain_fedavg_fails_it(tmp_path):
    data = write_data(tmp_path / "data", count=300)
    write_ring_site(data / "tiny.npz", count=20)

    def sensitivity(name, **settings):
        workspace = operate(make_workspace(tmp_path / name, data, rounds=1, **settings), "train")
        return fudws.evaluate(workspace.folder).sites["tiny"].classes["ring"].sensitivity.value

    assert sensitivity("plain", site_weights="images", fit_head=False) == 0
    assert sensitivity("default") == 1


def test_training_goes_on_from_before_the_head_which_is_fitted_only_once(trained, tmp_path):
    staged = operate(operate(make_workspace(tmp_path / "staged"), "train", rounds=2), "train")
    history = operate(staged, "train").history
    assert history.current == staged.history.current
    assert history.current.hash == trained.history.current.hash
    assert (history.previous.rounds, history.body_of(history.current).rounds) == (2, 3)
    assert len(list(staged.models.iterdir())) == 4


def test_the_head_stays_while_the_only_silo_with_some_class_does_not_answer(tmp_path):
    data = write_data(tmp_path / "data")
    write_ring_site(data / "west.npz")
    federation = Deployment(tmp_path, WITH_RING, {**TINY, "connect_wait": 0})
    for silo in DOMAINS:
        federation.enrol(silo, data / f"{silo}.npz")

    def changes_the_head(online, **rounds):
        history = operate(
            federation.workspace, "train", FleetGrid(federation, online), **rounds
        ).history
        return history.current.hash != history.body_of(history.current).hash

    assert changes_the_head(["north", "west"], rounds=2)
    (data / "west.npz").rename(data / "unmounted.npz")
    assert not changes_the_head(DOMAINS, rounds=1)
    notes = [e.event for e in federation.workspace.ledger.entries if e.event.kind == "note"]
    assert "could lose a class without west" in notes[-1].text
    (data / "unmounted.npz").rename(data / "west.npz")
    assert changes_the_head(DOMAINS)


def test_a_standby_learns_of_a_silo_and_a_class_that_came_after_it(trained, tmp_path):
    command("prepare", trained.folder, "west")
    command("add-class", trained.folder, "ring")
    trained.refresh()
    assert trained.blueprint.classes == WITH_RING
    command("silo", "add", trained.folder, "east", "--data", write_ring_site(tmp_path / "e.npz"))
    after = fudws.forget(trained.folder, "west")
    assert (after.forgotten[0].method, after.accuracy["east"].accuracy) == ("standby", 1)


def test_a_late_silo_sets_the_learning_rate_back_to_half_way(tmp_path, monkeypatch):
    workspace, numbers = operate(make_workspace(tmp_path, rounds=4), "train"), []
    write_domain(east := tmp_path / "east.npz", *draw_domain(7))
    command("silo", "add", workspace.folder, "east", "--data", east)
    monkeypatch.setattr(
        Site, "train_round", lambda _, images, number: numbers.append(number) or 0.0
    )
    operate(workspace, "train", rounds=2)
    assert numbers == [3] * 4 + [4] * 4


@pytest.mark.slow
def test_a_class_joins_with_a_new_silo_and_leaves_with_it(trained, tmp_path):
    before, east = logits_of(trained, old := tmp_path / "old.safetensors"), tmp_path / "east.npz"
    with pytest.raises(FudwsError, match="fudws add-class"):
        command("silo", "add", trained.folder, "east", "--data", write_ring_site(east))
    command("add-class", trained.folder, "ring")
    wider = logits_of(trained, tmp_path / "wider.safetensors")
    torch.testing.assert_close(wider[:, :3], before)
    assert wider.argmax(1).equal(before.argmax(1))

    command("silo", "add", trained.folder, "east", "--data", east)
    command("train", trained.folder)
    found = fudws.evaluate(trained.folder)
    assert (found.rounds, found.all_sites.classes["ring"].sensitivity.value) == (3, 1)
    assert found.sites["north"].accuracy.value > 0.9

    command("forget", trained.folder, "east", "--yes")
    assert status(trained)["classes"] == CLASSES and not status(trained)["pending"]
    assert b"ring" not in trained.names_file.read_bytes()
    assert b'"ring"' not in trained.ledger.path.read_bytes()
    command("forget", trained.folder, "west", "--yes")
    copies = report(trained)["outside_copies"]
    assert (copies[0]["place"], copies[0]["model"]) == (str(old), trained.history.current.hash)
    command("check-report", trained.folder / "report" / "report.json")
    # Or a silo that once had the first class would be taken to have this one.
    command("add-class", trained.folder, "cross")
    assert Workspace(trained.folder).history.classes == ["0", "1", "2", "4"]


@pytest.mark.parametrize("method", ["fudws", "solo"])
def test_erasure_works_straight_after_a_class_is_added(trained, method):
    fudws.add_classes(trained.folder, ["ring", "cross"])
    after = fudws.forget(trained.folder, "west", method=method, accept_unverified=True)
    assert (after.forgotten[0].method, after.classes) == (method, [*WITH_RING, "cross"])
    assert after.accuracy["north"].accuracy > 0.9


def test_an_erasure_after_a_new_class_is_blind_to_the_leaver(trained, tmp_path):
    data = write_data(tmp_path / "data")
    np.savez(
        data / "west.npz", images=draw_domain(8)[0], labels=np.arange(60) // 20, classes=CLASSES
    )
    models = set()
    for workspace in (trained, operate(make_workspace(tmp_path / "noise", data), "train")):
        fudws.add_classes(workspace.folder, "ring")
        models.add(fudws.forget(workspace.folder, "west").model)
    assert len(models) == 1


def test_a_silo_that_leaves_just_after_a_class_is_added_can_still_verify(tmp_path):
    data = write_data(tmp_path / "data")
    federation = Deployment(tmp_path, CLASSES, {**TINY, "connect_wait": 0})
    for silo in DOMAINS:
        federation.enrol(silo, data / f"{silo}.npz")
    operate(federation.workspace, "train", FleetGrid(federation), rounds=1)
    fudws.add_classes(federation.folder, "ring")
    operate(federation.workspace, "contact", FleetGrid(federation))
    operate(federation.workspace, "forget", FleetGrid(federation), names="west")
    file = tmp_path / "new.safetensors"
    operate(federation.workspace, "export", FleetGrid(federation), out=str(file))
    found = command("verify", file, "--silo", federation.home("west").folder, "--json", code=4)
    assert json.loads(found)["control"]["file"].endswith("last-global.safetensors")


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["Bar "], "same class as 'bar'"),
        (["ring", "RING"], "same class as 'ring'"),
        (["ring,cross"], "has a comma"),
        ([" "], "cannot name classes"),
        (["ring"], "erasure is pending"),
    ],
)
def test_a_class_that_cannot_be_added_changes_nothing(trained, names, cause):
    if "pending" in cause:
        submit(trained, ["west"])
    with pytest.raises(FudwsError, match=cause):
        fudws.add_classes(trained.folder, names)
    assert status(trained)["classes"] == CLASSES
