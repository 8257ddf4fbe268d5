"""What only segmentation has. tests/fudws/test_tasks.py has what every task must do."""

import json
import shutil

import numpy as np
import pytest
import torch
from federations import command, make_workspace, status
from PIL import Image
from segmented import HEIGHT, WIDTH
from task_cases import CASES, settings_for

import fudws
from fudws_core.errors import FudwsError
from server_app.workspace import Workspace

pytestmark = [pytest.mark.usefixtures("commands_in_this_process"), pytest.mark.xdist_group("tasks")]
CLASSES, SETTINGS = CASES["segmentation"].classes, settings_for("segmentation")


@pytest.fixture
def once(trained_for):
    return trained_for("segmentation")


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
