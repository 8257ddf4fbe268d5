"""Every route, for segmentation."""

import json
import shutil

import numpy as np
import pytest
import torch
from deployments import Deployment
from federations import DOMAINS, FleetGrid, command, make_workspace, operate, report, status
from PIL import Image
from segmented import HEIGHT, WIDTH, save, write_site

import fudws
from fudws_core.errors import FudwsError
from fudws_core.settings import Settings
from server_app.workspace import Workspace
from server_app.workspace.create import create_from_data

pytestmark = [pytest.mark.usefixtures("commands_in_this_process"), pytest.mark.xdist_group("masks")]
CLASSES = ["background", "cup", "<disc>"]
SETTINGS = {"task": "segmentation", "image_size": 16, "rounds": 5, "threads": 1, "batch_size": 8}


def train_on(folder, **settings):
    chosen = Settings().changed(SETTINGS | settings)
    return operate(create_from_data(folder / "ws", chosen, folder / "data", CLASSES), "train")


@pytest.fixture(scope="module")
def once(tmp_path_factory):
    folder = tmp_path_factory.mktemp("masks")
    for seed, name in enumerate(DOMAINS):
        write_site(folder / "data" / name, seed, 24, classes=3)
    return train_on(folder)


@pytest.fixture
def segmenting(once, tmp_path):
    return Workspace(shutil.copytree(once.folder, tmp_path / "ws"))


def dice(workspace):
    return min(scores["accuracy"] for scores in status(workspace)["accuracy"].values())


def test_it_learns_and_is_evaluated_by_site_and_class(segmenting):
    assert segmenting.blueprint.model == "unet" and dice(segmenting) > 0.8
    assert "Dice" in command("status", segmenting.folder)
    assert "HD95" in command("evaluate", segmenting.folder)
    found = json.loads(command("evaluate", segmenting.folder, "--json"))
    disc = found["sites"]["west"]["classes"]["<disc>"]
    assert disc["dice"]["value"] > 0.7 and 0 < disc["hd95"]["value"] < 5 and not found["warnings"]
    assert "&lt;disc&gt;" in (segmenting.folder / "evaluation" / "evaluation.html").read_text()


def test_masks_come_in_the_image_s_own_size_from_every_export(segmenting, once, tmp_path):
    site = once.folder.parent / "data" / "west"
    for suffix in ("safetensors", "pt2"):
        model, out = tmp_path / f"model.{suffix}", tmp_path / suffix
        fudws.export(segmenting.folder, model)
        command("predict", model, site / "images", "--out", out, "--csv", tmp_path / "shares.csv")
        for true in (site / "masks").iterdir():
            assert (np.asarray(Image.open(out / true.name)) == Image.open(true)).mean() > 0.85
    assert "share(cup)" in (tmp_path / "shares.csv").read_text()
    images = torch.zeros(5, 3, HEIGHT, WIDTH, dtype=torch.uint8)
    assert torch.export.load(model).module()(images).shape == (5, 3, HEIGHT, WIDTH)
    for out, message in ((None, "Give --out"), (site / "masks", "true masks could be lost")):
        with pytest.raises(FudwsError, match=message):
            fudws.predict(model, site / "images", out=out)


@pytest.mark.parametrize("method", ["solo", "retrain", "standby", "fudws", "fudws-paper"])
def test_each_route_forgets_and_reports(segmenting, tmp_path, method):
    is_exact = not method.startswith("fudws")
    fudws.export(segmenting.folder, tmp_path / "old.safetensors")
    if method == "standby":
        operate(segmenting, "prepare", names="west")
    choices = {"accept_unverified": not is_exact, "accuracy_tolerance": 1}
    after = operate(segmenting, "forget", names="west", method=method, **choices)
    (erasure,) = report(after)["erasures"]
    assert (erasure["method"], erasure["measure"]) == (method, "Dice")
    assert (erasure["verdict"] == "exact") == is_exact and dice(after) > 0.5
    assert "Accuracy" not in (after.folder / "report/report.html").read_text().split("<script")[0]
    fudws.export(after.folder, tmp_path / "new.safetensors")
    silo = ["--silo", after.simulated_folder("west"), "--before", tmp_path / "old.safetensors"]
    found = json.loads(command("verify", tmp_path / "new.safetensors", *silo, "--json", code=4))
    assert found["control"]["held_out_accuracy"] > 0.8 and "too few patients" in found["reason"]


@pytest.mark.slow
def test_the_erasure_is_blind_to_a_leaver_and_to_one_withdrawn_image(segmenting, once, tmp_path):
    data = shutil.copytree(once.folder.parent / "data", tmp_path / "other" / "data")
    random = np.random.default_rng(0)
    for file in [*(data / "west" / "images").iterdir(), data / "north" / "images" / "scan0.png"]:
        save(random.integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8), file)
    models = []
    for workspace in (segmenting, train_on(data.parent)):
        assert workspace.history.current.hash not in models
        fudws.withdraw_images(workspace.simulated_folder("north"), files=["images/scan0.png"])
        models += [workspace.history.current.hash]
        models += [operate(workspace, "forget", names="west").history.current.hash]
    assert models[1] == models[3]


def test_a_deployment_with_secure_sums_gives_the_same_model(once, tmp_path):
    federation = Deployment(tmp_path, CLASSES, SETTINGS | {"keep_solo_models": False})
    for silo in DOMAINS:
        federation.enrol(silo, once.folder.parent / "data" / silo)
    deployed = operate(federation.workspace, "train", FleetGrid(federation))
    assert deployed.history.current.hash == once.history.current.hash
    assert "--task segmentation" in (tmp_path / "north" / "README.md").read_text()


def test_a_wrong_start_is_explained(once, tmp_path):
    data = once.folder.parent / "data"
    for folder, settings, message in (
        (data, {"classes": None}, "--classes background,NAME"),
        (data / "west", {}, "single domain"),
        (data, {"model": "digit-cnn"}, "N x 3 x 16 x 16 logits for segmentation"),
        (data, {"image_size": 20}, "multiple of 16"),
        (data, {"classes": CLASSES[:2]}, "unknown value in a mask: '2'"),
    ):
        with pytest.raises(FudwsError, match=message):
            fudws.init(tmp_path / "ws", folder, **{"classes": CLASSES, **SETTINGS, **settings})
    with pytest.raises(FudwsError, match="N x 3 logits for classification"):
        make_workspace(tmp_path, model="unet", image_size=16)
