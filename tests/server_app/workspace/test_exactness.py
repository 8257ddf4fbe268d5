"""Ways in which `exact` could be said of a model that still holds what it should not."""

import json
import shutil

import numpy as np
import pytest
import safetensors.torch
import torch
from federations import (
    CLASSES,
    LocalGrid,
    command,
    draw_domain,
    make_workspace,
    operate,
    report,
    status,
    write_data,
    write_domain,
)
from PIL import Image
from torch import nn

from fudws_core.errors import FudwsError
from fudws_core.exported import load_export
from fudws_core.images.silo import scan_silo
from server_app.workspace import Workspace

pytestmark = pytest.mark.usefixtures("commands_in_this_process")


def plain_network(classes):
    network = nn.Sequential(nn.Flatten(), nn.Linear(192, 4), nn.LayerNorm(4), nn.Linear(4, classes))
    network.register_buffer("colour_means", torch.tensor([0.4, 0.5, 0.6]))
    return network


def loaded_network(classes):
    network = plain_network(classes)
    network[1].weight.data = torch.linspace(-1, 1, 4 * 192).view(4, 192)
    return network


def test_weights_from_a_file_need_a_declaration_which_goes_on_record(tmp_path):
    trained = operate(make_workspace(tmp_path, norm="batch", rounds=1), "train")
    command("export", trained.folder, file := tmp_path / "model.safetensors")
    safetensors.torch.save_file(
        safetensors.torch.load_file(file), bare := tmp_path / "bare.safetensors"
    )
    init = ["init", tmp_path / "next", "--data", write_data(tmp_path / "data"), "--weights", bare]
    with pytest.raises(FudwsError, match="--trained-by none"):
        command(*init)
    command(*init, "--trained-by", "none")
    assert report(Workspace(tmp_path / "next"))["origin"] == {
        "weights": "file",
        "trained_by": "none",
    }
    assert "has declared" in (tmp_path / "next/report/report.html").read_text()


def test_so_do_weights_that_a_factory_loads(tmp_path):
    make_workspace(tmp_path / "plain", model="test_exactness:plain_network")
    with pytest.raises(FudwsError, match="--trained-by none"):
        make_workspace(tmp_path / "a", model="test_exactness:loaded_network")
    workspace = make_workspace(
        tmp_path / "b", model="test_exactness:loaded_network", trained_by="none"
    )
    assert report(workspace)["origin"] == {"weights": "factory", "trained_by": "none"}


def keep_first(folder, name, count):
    with np.load(folder / "data" / f"{name}.npz") as old:
        images, labels = old["images"], old["labels"]
    write_domain(folder / "data" / f"{name}.npz", images[:count], labels[:count])


@pytest.mark.slow
def test_silos_that_share_a_domain_see_its_images_go_and_keep_the_rest(tmp_path):
    def shares():
        homes = map(workspace.simulated_home, ("north-1", "north-2"))
        return [set(scan_silo(home, workspace.blueprint).table.ids) for home in homes]

    workspace = operate(make_workspace(tmp_path, silos_per_domain=2), "train")
    before = shares()
    keep_first(tmp_path, "north", 40)
    assert status(workspace)["vanished_images"].keys() == {"north-1", "north-2"}
    assert "images that north-1 no longer holds" in command("retrain", workspace.folder, "--yes")
    assert status(workspace)["model"] != workspace.history.current.hash
    assert status(workspace)["vanished_images"] == {}
    after = shares()
    assert after[0] < before[0] and after[1] < before[1] and len(after[0] | after[1]) == 40


def test_new_images_are_dealt_only_to_silos_that_remain(tmp_path):
    def held():
        return len(scan_silo(workspace.simulated_home("north-2"), workspace.blueprint).table.ids)

    workspace = operate(make_workspace(tmp_path, silos_per_domain=2, rounds=1), "train")
    operate(workspace, "forget", names="north-1")
    before = held()
    add_to(tmp_path / "data" / "north.npz", *draw_domain(9, 40))
    assert held() == before + 40


def test_a_retraining_starts_again_if_images_go_while_it_runs(tmp_path):
    def remove_in_round_two(task, reply):
        if task.silo == "north" and task.jobs and task.jobs[0].number == 2:
            keep_first(tmp_path, "north", 30)
        return reply

    workspace = operate(make_workspace(tmp_path), "train")
    keep_first(tmp_path, "north", 50)
    operate(workspace, "forget", LocalGrid(on_reply=remove_in_round_two), method="retrain")
    facts = report(workspace)
    assert facts["vanished_images"] == {} and facts["erasures"][0]["removed_images"]["north"] > 20


def test_a_retraining_that_removed_nothing_says_so(trained):
    printed = command("retrain", trained.folder, "--yes")
    assert "no silo reported a removed image" in printed and "Erased" not in printed


@pytest.mark.parametrize("interface", ["fudws", "flwr run"])
@pytest.mark.slow
def test_a_standby_does_not_bring_removed_images_back(tmp_path, interface):
    workspace = operate(make_workspace(tmp_path), "train")
    write_domain(tmp_path / "data" / "north.npz", *draw_domain(0, count=90))
    workspace = operate(workspace, "prepare", names="west")
    write_data(tmp_path / "data")
    assert status(workspace)["standbys"][0]["holds_removed_images"]
    assert status(workspace)["vanished_images"] == {}
    if interface == "fudws":
        command("forget", workspace.folder, "west", "--yes")
    else:
        operate(workspace, "forget", names="west")
    never_had_them = operate(
        operate(make_workspace(tmp_path / "b"), "train"), "forget", names="west"
    )
    assert status(workspace)["model"] == never_had_them.history.current.hash


def test_prepare_trains_such_a_standby_again(tmp_path):
    workspace = operate(operate(make_workspace(tmp_path), "train"), "prepare", names="west")
    keep_first(tmp_path, "north", 40)
    with pytest.raises(FudwsError, match="removed since"):
        command("forget", workspace.folder, "west", "--method", "standby", "--yes")
    command("prepare", workspace.folder, "west")
    assert "method standby" in command("forget", workspace.folder, "west", "--yes")
    assert report(workspace)["vanished_images"] == {}
    assert report(workspace)["erasures"][0]["removed_images"]["north"] > 10


def test_a_model_with_removed_images_is_exported_only_if_they_are_archived(tmp_path):
    workspace, out = operate(make_workspace(tmp_path), "train"), tmp_path / "model.safetensors"
    archive = ["silo", "archive", "--silo", workspace.simulated_folder("north")]

    def assert_refused():
        with pytest.raises(FudwsError, match="fudws silo archive"):
            command("export", workspace.folder, out)
        with pytest.raises(FudwsError, match="fudws silo archive"):
            operate(workspace, "export", out=str(out))

    keep_first(tmp_path, "north", 40)
    count = report(workspace)["vanished_images"]["north"]
    assert_refused()
    command(*archive)
    command("export", workspace.folder, out)
    facts = report(workspace)
    assert (facts["vanished_images"], facts["archived_images"]) == ({}, {"north": count})
    command(*archive, "--undo")
    assert_refused()
    command(*archive)
    keep_first(tmp_path, "north", 30)
    assert_refused()


def test_a_silo_whose_images_are_all_gone_is_not_passed_over(tmp_path):
    workspace = operate(make_workspace(tmp_path), "train")
    (tmp_path / "data" / "north.npz").unlink()
    with pytest.raises(FudwsError, match="from north"):
        operate(workspace, "export", out=str(tmp_path / "model.safetensors"))


def add_to(path, images, labels):
    with np.load(path) as old:
        joined = np.concatenate([old["images"], images]), np.concatenate([old["labels"], labels])
    write_domain(path, *joined)


def test_one_image_cannot_be_in_two_silos_unless_it_is_blank(tmp_path):
    data, (images, labels) = write_data(tmp_path / "data"), draw_domain(0)
    for name in ("north", "west"):
        add_to(data / f"{name}.npz", np.zeros_like(images[:1]), labels[:1])
    make_workspace(tmp_path / "blank", data)
    add_to(data / "west.npz", images[:1], labels[:1])
    with pytest.raises(FudwsError, match=r"west.npz\[61\].*another silo has or had: silo 'north'"):
        make_workspace(tmp_path, data)


def test_forgotten_images_cannot_return_under_another_name_or_in_another_silo(tmp_path):
    workspace = operate(operate(make_workspace(tmp_path), "train"), "forget", names="west")
    images, labels = draw_domain(2)
    for row in range(6):
        (folder := tmp_path / "again" / CLASSES[labels[row]]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(images[row]).save(folder / f"{row}.png")
    shutil.rmtree(workspace.simulated_folder("west"))
    with pytest.raises(FudwsError, match="silo 'west'"):
        command("silo", "add", workspace.folder, "east", "--data", tmp_path / "again")
    add_to(tmp_path / "data" / "north.npz", images[:3], labels[:3])
    with pytest.raises(FudwsError, match="Silo 'north' holds images that a leaver had"):
        operate(workspace, "train", rounds=1)
    assert status(workspace)["model"] == workspace.history.current.hash


@pytest.mark.parametrize("standby", [False, True])
def test_a_leaver_is_not_forgotten_while_another_silo_has_its_images(tmp_path, standby):
    workspace = make_workspace(tmp_path)
    add_to(tmp_path / "data" / "north.npz", *(part[:9] for part in draw_domain(2)))
    operate(workspace, "train")
    if standby:
        operate(workspace, "prepare", names="west")
    with pytest.raises(FudwsError, match="a leaver had"):
        command("forget", workspace.folder, "west", "--yes")
    with pytest.raises(FudwsError, match="a leaver had"):
        operate(workspace, "train", rounds=0)
    assert status(workspace)["pending"] == ["west"]
    keep_first(tmp_path, "north", 60)
    command("silo", "archive", "--silo", workspace.simulated_folder("north"))
    assert "method solo" in command("forget", workspace.folder, "west", "--yes")


@pytest.fixture
def with_a_rare_class(tmp_path):
    data, (images, labels) = write_data(tmp_path / "data"), draw_domain(2, count=300)
    classes = [*CLASSES, "chordoma"]
    np.savez(
        data / "west.npz", images=images, labels=np.where(labels == 1, 3, labels), classes=classes
    )
    return operate(make_workspace(tmp_path, data), "train")


@pytest.mark.parametrize("route", ["retrain", "standby", "fudws"])
def test_a_class_that_only_the_leaver_had_leaves_with_it(with_a_rare_class, tmp_path, route):
    workspace, old = with_a_rare_class, tmp_path / "old.safetensors"
    command("export", workspace.folder, old)
    if route == "standby":
        command("prepare", workspace.folder, "west")
    choices = ["--method", route, "--accept-unverified", "--yes"]
    assert "--keep-classes: chordoma" in command("forget", workspace.folder, "west", *choices)
    facts = report(workspace)
    assert (status(workspace)["classes"], facts["erasures"][0]["classes_removed"]) == (CLASSES, 1)
    for name in ("new.safetensors", "new.pt2"):
        command("export", workspace.folder, new := tmp_path / name)
        assert load_export(new)[0](torch.zeros(2, 3, 8, 8, dtype=torch.uint8)).shape == (2, 3)
        assert b"chordoma" not in new.read_bytes()
    files = (file for file in workspace.folder.rglob("*") if file.is_file())
    knowing = [file for file in files if b"chordoma" in file.read_bytes()]
    assert knowing == [workspace.simulated_folder("west") / "state" / "memory.json"]
    assert len(list(workspace.models.iterdir())) == 2

    verify = ["verify", new, "--before", old, "--trust-code", "--json"]
    on_record = ["--report", workspace.folder / "report" / "report.json"]
    for source in (
        ["--silo", workspace.simulated_folder("west")],
        ["--data", tmp_path / "data/west.npz"],
    ):
        result = json.loads(command(*verify, *source, *on_record, code=4))
        assert (
            "100 images are of a class that has left the model, or came later."
            in result["assumptions"]
        )
    command("train", workspace.folder, "--rounds", 1)
    command("forget", workspace.folder, "south", "--method", "retrain", "--yes")
    assert status(workspace)["contributors"] == ["north"]


def test_the_other_classes_keep_their_logits_and_the_operator_can_keep_all(
    with_a_rare_class, tmp_path
):
    kept = shutil.copytree(with_a_rare_class.folder, tmp_path / "kept")
    logits, images = [], torch.from_numpy(draw_domain(5)[0]).permute(0, 3, 1, 2)
    for folder, choices in ((kept, ["--keep-classes"]), (with_a_rare_class.folder, [])):
        command("forget", folder, "west", "--yes", *choices)
        command("export", folder, tmp_path / "model.safetensors")
        logits.append(load_export(tmp_path / "model.safetensors")[0](images))
    assert report(Workspace(kept))["requests"][0]["keep_classes"]
    command("forget", kept, "south", "--yes")
    assert "chordoma" in status(Workspace(kept))["classes"]
    torch.testing.assert_close(logits[0][:, [0, 2, 3]], logits[1])


@pytest.mark.slow
def test_a_class_that_nobody_has_yet_stays_and_one_class_can_remain(tmp_path):
    data, (images, labels) = write_data(tmp_path / "data"), draw_domain(0)
    write_domain(data / "north.npz", images, 0 * labels)
    for name, classes, left in (
        ("a", "new,bar,dot,post", ["new", "bar"]),
        ("b", "bar,dot,post", ["bar"]),
    ):
        command("init", tmp_path / name, "--data", data, "--classes", classes, "--image-size", 8)
        workspace = operate(Workspace(tmp_path / name), "train", rounds=1)
        workspace = operate(operate(workspace, "forget", names="south,west"), "train", rounds=1)
        assert status(workspace)["classes"] == left


def test_verify_finds_an_export_in_the_signed_report_whatever_its_card_says(trained, tmp_path):
    old, new, forged = (tmp_path / f"{name}.safetensors" for name in ("old", "new", "forged"))
    command("export", trained.folder, old)
    command("forget", trained.folder, "west", "--yes")
    key = report(trained)["key_fingerprint"]
    command("export", trained.folder, new)
    options = [
        "--silo",
        trained.simulated_folder("west"),
        "--report",
        trained.folder / "report/report.html",
    ]
    assert "west never helped to train" in command("verify", new, *options, "--key", key, code=4)
    with pytest.raises(FudwsError, match="not the expected"):
        command("verify", new, *options, "--key", "0" * 64)
    with safetensors.safe_open(new, "pt") as file:
        weights, card = safetensors.torch.load_file(old), file.metadata()
    safetensors.torch.save_file(weights, forged, card)
    assert "west is still in it" in command("verify", forged, *options, code=3)
    safetensors.torch.save_file(
        {name: 2 * tensor for name, tensor in weights.items()}, forged, card
    )
    with pytest.raises(FudwsError, match="does not know the weights"):
        command("verify", forged, *options)
