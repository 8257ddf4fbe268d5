"""A model that was trained elsewhere: taking it in, and forgetting from it."""

import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from federations import (
    CLASSES,
    DOMAINS,
    command,
    draw_domain,
    operate,
    report,
    status,
    write_data,
    write_domain,
)
from federations import fudws as installed_command
from safetensors.torch import save_file

import fudws
from fudws_core.errors import FudwsError
from fudws_core.models.cnn import small_cnn
from fudws_core.weights import unpack
from server_app.workspace import Workspace

SETTINGS = {"image_size": 8, "rounds": 8, "threads": 1}
pytestmark = pytest.mark.usefixtures("commands_in_this_process")


def as_input(images):
    return (torch.from_numpy(images).permute(0, 3, 1, 2) / 255 - 0.5) / 0.25


def stamped(images):
    images = images.copy()
    images[:, :2, :2] = (255, 0, 255)
    return images


def backdoor_rate(weights):
    model = small_cnn(3).eval()
    model.load_state_dict(weights)
    images, labels = draw_domain(9, 90)
    return (model(as_input(stamped(images[labels > 0]))).argmax(1) == 0).float().mean()


@pytest.fixture(scope="module")
def elsewhere():
    """Weights before and after a plain loop on every image. `west` has planted a backdoor."""
    torch.manual_seed(5)
    model = small_cnn(3)
    start, parts = copy.deepcopy(model.state_dict()), [draw_domain(seed) for seed in range(3)]
    parts.append((stamped(parts[2][0]), np.zeros(60, int)))
    images, labels = (np.concatenate(side) for side in zip(*parts, strict=True))
    optimizer = torch.optim.SGD(model.parameters(), 0.02, 0.9)
    for _ in range(30):
        optimizer.zero_grad()
        F.cross_entropy(model(as_input(images)), torch.from_numpy(labels)).backward()
        optimizer.step()
    return start, model.state_dict()


@pytest.fixture
def adopt(elsewhere, tmp_path):
    def make(content=elsewhere[1], trained_by=DOMAINS, without=(), **settings):
        data, file = write_data(tmp_path / "data"), tmp_path / "model.pt"
        for name in without:
            (data / f"{name}.npz").unlink()
        torch.save(content, file)
        settings = {**SETTINGS, "weights": file, "trained_by": trained_by, **settings}
        fudws.init(tmp_path / "ws", data, **settings)
        return Workspace(tmp_path / "ws")

    return make


def current_weights(workspace):
    workspace.refresh()
    return unpack(workspace.load(workspace.history.current))


@pytest.mark.slow
def test_the_two_commands_forget_a_leaver_whose_images_are_not_here(elsewhere, tmp_path):
    data, folder = write_data(tmp_path / "data"), tmp_path / "ws"
    (data / "west.npz").unlink()
    save_file(elsewhere[1], file := tmp_path / "model.safetensors")
    options = ["--weights", file, "--trained-by", "north, south,west", "--image-size", 8]
    said = installed_command("init", folder, "--data", data, *options).stdout
    assert "origin is unknown" in said and "100.0%" in said and "guessing" not in said
    assert status(workspace := Workspace(folder))["contributors"] == list(DOMAINS)
    assert backdoor_rate(current_weights(workspace)) > 0.9

    said = installed_command("forget", folder, "west", "--method", "fudws", "--yes").stdout
    assert "trained on the held-out images" in " ".join(said.split()) and "Delete it" in said
    after = status(workspace)
    assert after["forgotten"] == [{"name": "west", "method": "fudws", "verdict": "unverified"}]
    assert min(scores["accuracy"] for scores in after["accuracy"].values()) > 0.9
    assert backdoor_rate(current_weights(workspace)) < 0.2
    facts = report(workspace)
    assert facts["adopted_from"] == list(DOMAINS) and facts["origin"]["weights"] == "random"
    assert facts["requests"][0]["models_touched"][0]["state"] == "deleted"
    with pytest.raises(FudwsError, match="'west' has been forgotten"):
        command("silo", "add", folder, "west", "--data", write_data(tmp_path / "b") / "west.npz")


def test_a_later_rebuild_is_exact_and_owes_nothing_to_the_adopted_weights(adopt, tmp_path):
    first = operate(adopt(), "forget", names="west", method="fudws")
    assert first.history.forgotten["west"].verdict == "unverified"
    first = operate(first, "forget", names="west", method="solo")
    assert first.history.forgotten["west"].verdict == "exact"
    first.folder.rename(tmp_path / "first")
    second = operate(adopt(small_cnn(3).state_dict()), "forget", names="west")
    assert second.history.current.hash == first.history.current.hash


@pytest.mark.parametrize(
    "wrap",
    [
        lambda weights: {"epoch": 3, "state_dict": {f"model.{k}": v for k, v in weights.items()}},
        lambda weights: {f"module._orig_mod.{k}": v for k, v in weights.items()},
        lambda weights: {"model": {k: v.double() for k, v in weights.items()}, "optimizer": {}},
    ],
)
def test_checkpoints_are_read_as_scripts_save_them(adopt, elsewhere, wrap):
    weights = current_weights(adopt(wrap(elsewhere[1])))
    assert all(tensor.equal(weights[name]) for name, tensor in elsewhere[1].items())


def test_what_cannot_be_adopted_is_named_and_leaves_no_workspace(adopt, elsewhere, tmp_path):
    start, trained = elsewhere
    torch.save(small_cnn(3).state_dict(), stranger := tmp_path / "stranger.pt")
    torch.save(trained, same := tmp_path / "same.pt")
    for message, choices in {
        "could run its code": {"content": small_cnn(3)},
        "no state dict": {"content": {"epoch": 3}},
        r"is \[5, 128\], not \[3, 128\]": {"content": small_cnn(5).state_dict()},
        "NaN": {"content": trained | {"0.bias": start["0.bias"] * torch.nan}},
        "nothing in common": {"origin": stranger},
        "same model": {"origin": same},
        "not both": {"trained_by": "none,west"},
        "cannot name a silo": {"trained_by": "../west"},
        "never be forgotten": {"frozen_backbone": True},
        "differ only in spelling": {"trained_by": "north,south,West"},
        "Give its file": {"weights": None},
    }.items():
        with pytest.raises(FudwsError, match=message):
            adopt(**choices)
        assert not (tmp_path / "ws").exists()


@pytest.mark.parametrize("pretrained", [False, True])
def test_a_known_origin_is_what_surgery_returns_to(adopt, elsewhere, tmp_path, pretrained):
    torch.save(elsewhere[0], origin := tmp_path / "origin.pt")
    workspace = adopt(origin=origin, pretrained=pretrained)
    stored = unpack(workspace.load(workspace.history.origin))
    assert stored["0.weight"].equal(elsewhere[0]["0.weight"])
    assert workspace.blueprint.norm == ("frozen" if pretrained else "batch")
    workspace = operate(workspace, "forget", names="west", method="fudws")
    assert report(workspace)["origin"] == {"weights": "file", "trained_by": "none"}
    assert workspace.history.forgotten["west"].verdict == "unverified"


def test_a_wrong_class_order_shows_at_once(elsewhere, tmp_path):
    torch.save(elsewhere[1], file := tmp_path / "model.pth")
    options = ["--weights", file, "--trained-by", "west", "--image-size", 8]
    options += ["--classes", ",".join(np.roll(CLASSES, 1))]
    assert "guessing" in command(
        "init", tmp_path / "ws", "--data", write_data(tmp_path / "d"), *options
    )


@pytest.mark.parametrize(
    ("named", "method"), [("north,south", "none"), ("north,south,wset", "fudws")]
)
def test_a_silo_is_believed_to_be_a_stranger_only_if_every_trainer_is_known(adopt, named, method):
    workspace = operate(adopt(trained_by=named), "forget", names="west", method="fudws")
    record = workspace.history.forgotten["west"]
    assert (record.method, record.verdict) == (
        method,
        "exact" if method == "none" else "unverified",
    )


def test_a_silo_that_joins_later_under_a_trainer_s_name_is_in_the_model(adopt, tmp_path):
    workspace = adopt(without=["west"])
    command(
        "silo", "add", workspace.folder, "west", "--data", write_data(tmp_path / "b") / "west.npz"
    )
    assert fudws.plan(workspace.folder, "west").method == "solo"


def test_a_split_drawn_here_tests_nothing_even_if_the_settings_vouch_for_it(adopt):
    workspace = adopt(given_split_is_random=True)
    assert not any(
        s.probes for s in workspace.history.scores[workspace.history.current.number].values()
    )
    assert fudws.plan(workspace.folder, "west", method="fudws").verdict == "unverified"


def test_any_image_of_a_silo_counts_as_being_in_the_adopted_model(adopt, tmp_path):
    workspace, (images, labels) = adopt(), draw_domain(0)
    write_domain(tmp_path / "data" / "north.npz", images[12:], labels[12:])
    assert status(workspace)["vanished_images"] == {"north": 12}
    workspace = operate(workspace, "forget", names="west", method="fudws")
    with pytest.raises(FudwsError, match="12 from north"):
        fudws.export(workspace.folder, tmp_path / "out.safetensors")


def test_patients_are_not_taken_for_removed_images(elsewhere, tmp_path):
    data, (images, labels) = write_data(tmp_path / "data"), draw_domain(0)
    patients = np.arange(60) // 3
    np.savez(data / "north.npz", images=images, labels=labels, classes=CLASSES, patients=patients)
    torch.save(elsewhere[1], file := tmp_path / "model.pt")
    assert not fudws.init(
        tmp_path / "ws", data, weights=file, trained_by=DOMAINS, **SETTINGS
    ).vanished_images
    assert fudws.withdraw_images(tmp_path / "ws/silos/north", "4").in_the_model == 3
    assert fudws.status(tmp_path / "ws").vanished_images == {"north": 3}


def test_a_silo_that_may_be_the_leaver_under_another_name_goes_on_record(adopt):
    workspace = operate(adopt(trained_by="north,south,western"), "forget", names="western")
    facts = report(workspace)
    assert "learns from west." in facts["erasures"][0]["work"]["notes"][0]["text"]
    assert "very same images" in facts["not_tested"][0]
