"""`evaluate`, the warnings of `train`, curves, ONNX and predictions as CSV."""

import csv
import json

import numpy as np
import onnxruntime
import pytest
import torch
from federations import (
    CLASSES,
    DOMAINS,
    ROOT,
    command,
    draw_domain,
    make_workspace,
    operate,
    report,
    write_data,
    write_domain,
)
from federations import fudws as installed_command
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import fudws
from fudws_core.exported import load_export

pytestmark = pytest.mark.usefixtures("commands_in_this_process")


def test_the_command_gives_the_accuracy_of_status_with_all_the_rest(trained):
    found = json.loads(installed_command("evaluate", trained.folder, "--json").stdout)
    accuracy = fudws.status(trained.folder).accuracy
    for name, site in found["sites"].items():
        assert site["accuracy"]["value"] == pytest.approx(accuracy[name].accuracy)
        assert np.sum(site["confusion"]) == site["images"] == accuracy[name].images
    assert list(found["sites"]) == list(DOMAINS) and list(found["all_sites"]["classes"]) == CLASSES
    assert json.loads((trained.folder / "evaluation/evaluation.json").read_text()) == found
    assert (trained.folder / "evaluation/evaluation.html").read_text().count("<svg") == 6
    assert "sensitivity" not in trained.ledger.path.read_text()
    assert "All sites, by class" in command("evaluate", trained.folder)


def test_an_erasure_deletes_the_leaver_s_figures_and_its_report_compares_the_rest(trained):
    before = fudws.evaluate(trained.folder)
    workspace = operate(trained, "forget", names="west")
    assert not list(workspace.folder.glob("evaluation/*"))
    assert not any("west" in file.read_text() for file in workspace.folder.glob("figures/*"))
    after, (erasure,) = fudws.evaluate(workspace.folder), report(workspace)["erasures"]
    for change in erasure["by_silo"]:
        for side, found in (("before", before), ("after", after)):
            assert change[side]["auroc"] == found.sites[change["name"]].auroc.model_dump()
    assert [change["name"] for change in erasure["by_silo"]] == ["north", "south"]
    bar = erasure["by_class"][0]
    assert bar["after"] == after.all_sites.classes[bar["name"]].model_dump()


def test_the_report_names_no_class_that_one_silo_alone_has(tmp_path):
    data, (images, labels) = write_data(tmp_path / "data"), draw_domain(1)
    write_domain(data / "south.npz", images[labels < 2], labels[labels < 2])
    workspace = operate(operate(make_workspace(tmp_path, data), "train"), "forget", names="west")
    assert [change["name"] for change in report(workspace)["erasures"][0]["by_class"]] == CLASSES[
        :2
    ]


def test_train_warns_of_the_one_site_that_the_model_fails_and_shows_the_gains(tmp_path):
    data, (images, labels) = write_data(tmp_path / "data", 120), draw_domain(7)
    write_domain(data / "west.npz", images, (labels + 1) % 3)
    workspace, remarks = make_workspace(tmp_path, data, rounds=9), []
    fudws.train(workspace.folder, on_event=remarks.append)
    warnings = [str(remark) for remark in remarks if "guessing" in str(remark)]
    assert len(warnings) == 1 and warnings[0].startswith("At west")
    gains = command("train", workspace.folder, "--rounds", 0).partition("solo model")[2]
    row = next(line for line in gains.splitlines() if "west" in line)
    assert float(row.split("│")[4]) < -30


def test_a_class_that_is_never_found_is_named(tmp_path):
    data = tmp_path / "data"
    for seed, name in enumerate(DOMAINS):
        images, labels = draw_domain(seed, 150)
        # The last class is a few images that look just like the first.
        images, labels = images[labels < 2], labels[labels < 2]
        labels[:24:2] = 2
        write_domain(data / f"{name}.npz", images, labels)
    workspace = operate(make_workspace(tmp_path, data, rounds=4), "train")
    assert any("'post'" in warning for warning in fudws.evaluate(workspace.folder).warnings)


def test_curves_are_the_same_in_csv_and_in_tensorboard(trained):
    for _ in range(2):
        command("curves", trained.folder, "--tensorboard")
    with (trained.folder / "curves/curves.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["silo"] == "north"]
    assert [row["round"] for row in rows] == ["1", "2", "3"]
    assert float(rows[0]["training_loss"]) > float(rows[-1]["training_loss"])
    assert float(rows[-1]["accuracy"]) == fudws.status(trained.folder).accuracy["north"].accuracy
    log = EventAccumulator(str(trained.folder / "curves/north")).Reload().Tensors("training_loss")
    assert [event.step for event in log] == [1, 2, 3]
    losses = [event.tensor_proto.float_val[0] for event in log]
    assert losses == pytest.approx([float(row["training_loss"]) for row in rows])


def test_onnx_gives_the_model_s_logits_for_any_number_of_images(trained, tmp_path):
    model = load_export(fudws.export(trained.folder, tmp_path / "model.safetensors"))[0]
    session = onnxruntime.InferenceSession(
        file := fudws.export(trained.folder, tmp_path / "m.onnx")
    )
    for count in (1, 7):
        images = draw_domain(4, count)[0].transpose(0, 3, 1, 2).copy()
        expected = model(torch.from_numpy(images)).detach().numpy()
        assert session.run(["logits"], {"images": images})[0] == pytest.approx(expected, abs=1e-4)
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == CLASSES
    assert str(ROOT).encode() not in file.read_bytes() and b".py" not in file.read_bytes()


def test_predictions_as_csv_keep_a_file_name_as_text(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(draw_domain(4, 1)[0][0]).save(name := '=1+1, "a".png')
    command(
        "predict", model := fudws.export(trained.folder, "m.safetensors"), name, "--csv", "p.csv"
    )
    with open("p.csv") as file:
        (row,), (expected,) = csv.DictReader(file), fudws.predict(model, name)
    assert (row["file"], row["label"]) == (f"'{name}", expected.label)
    assert float(row["p(dot)"]) == expected.probabilities["dot"]
    with pytest.raises(fudws.FudwsError, match="must end in .csv"):
        command("predict", model, name, "--csv", name)
