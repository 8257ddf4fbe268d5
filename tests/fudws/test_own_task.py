"""What only the user's own task has. tests/fudws/test_tasks.py has what every task must do."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from deployments import Deployment
from federations import DOMAINS, ROOT, SHARED_DATA, FleetGrid, command, operate
from own_tasks import Sign, write_table
from pydantic import ValidationError
from task_cases import settings_for

import fudws
from fudws_core.protocol import Blueprint

pytestmark = [pytest.mark.usefixtures("commands_in_this_process"), pytest.mark.xdist_group("tasks")]
SIGN, TOTAL = "own_tasks:Sign", "own_tasks:Total"


def test_a_silo_imports_no_task_that_it_has_not_allowed(tmp_path, monkeypatch):
    federation = Deployment(tmp_path, ["low", "high"], settings_for(SIGN) | {"connect_wait": 0})
    for seed, silo in enumerate(DOMAINS):
        write_table(tmp_path / "data" / silo, seed)
        federation.enrol(silo, tmp_path / "data" / silo)
    monkeypatch.setattr(Sign, "read", lambda *_: pytest.fail("The task ran."))
    with pytest.raises(fudws.FudwsError, match="refused under its policy"):
        operate(federation.workspace, "train", FleetGrid(federation))
    with pytest.raises(fudws.FudwsError, match="allowed-models"):
        fudws.withdraw_images(tmp_path / "north", patients=["0"])
    with pytest.raises(fudws.FudwsError, match="allowed-models"):
        fudws.check(tmp_path / "data" / "north", silo=tmp_path / "north")
    with pytest.raises(ValidationError, match="must be the model too"):
        Blueprint(model="small-cnn", task=SIGN, classes=["a", "b"], image_size=8, norm="group")
    usual = {"task": "multilabel", "model": "multilabel", "classifies": False}
    with pytest.raises(ValidationError, match="must be the model too"):
        Blueprint(**usual, classes=["a", "b"], image_size=8, norm="group")


def test_a_withdrawn_patient_does_not_return_once_ids_are_left_out(
    trained_for, tmp_path, monkeypatch
):
    silo = shutil.copytree(trained_for(SIGN).folder, tmp_path / "ws") / "silos" / "north"
    site = trained_for(SIGN).folder.parent / "data" / "north"
    fudws.withdraw_images(silo, patients=["0"])
    assert fudws.check(site, silo=silo).images == 79
    samples = replace(Sign(2).read(site), patients=np.full(80, np.nan))
    monkeypatch.setattr(Sign, "read", lambda *_: samples)
    (problem,) = fudws.check(site, silo=silo).problems
    assert "whose each sample is" in problem.problem


@pytest.mark.parametrize("task", [SIGN, TOTAL])
def test_every_export_predicts_for_samples(trained_for, tmp_path, task):
    workspace = shutil.copytree(trained_for(task).folder, tmp_path / "ws")
    site = trained_for(task).folder.parent / "data" / "west"
    totals = np.loadtxt(site / "table.csv", delimiter=",")[:, 1:3].sum(1)
    for suffix in ("safetensors", "pt2"):
        model = fudws.export(workspace, tmp_path / f"model.{suffix}")
        with pytest.raises(fudws.FudwsError, match="--trust-code"):
            fudws.predict(model, site)
        last = [
            [*one.probabilities.values()][-1] for one in fudws.predict(model, site, trust_code=True)
        ]
        assert np.corrcoef(last, totals)[0, 1] > 0.8
    assert "sample 80: " in command("predict", model, site, "--trust-code")
    assert len(torch.export.load(model).module()(torch.zeros(7, 4))) == 7


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda: fudws.Samples(np.zeros((2, 5)), [0, 1]), "shape is (5,)"),
        (lambda: fudws.Samples([[0] * 4, [np.nan] * 4], [0, 1]), "sample 2 has an input"),
        (
            lambda: fudws.Samples(np.zeros((2, 4)), [0, 2]),
            "sample 2 has a target that is no position",
        ),
        (lambda: fudws.Samples(np.zeros((2, 4)), [0]), "not one a sample"),
        (lambda: fudws.Samples(np.zeros((2, 4)), ["a", "b"]), "must be numbers"),
        (lambda: fudws.Samples(np.eye(4)[:2], [0, 1], "pp", [True, False]), "not one a sample"),
        (
            lambda: fudws.Samples(np.eye(4)[:2], [0, 1], ["p", "p"], [True, False]),
            "both train and test",
        ),
    ],
)
def test_faulty_samples_are_a_named_problem(tmp_path, monkeypatch, samples, message):
    monkeypatch.setattr(Sign, "read", lambda *_: samples())
    (problem,) = fudws.check(tmp_path, ["low", "high"], task=SIGN).problems
    assert message in problem.problem


def test_a_wrong_start_is_explained(tmp_path):
    write_table(tmp_path / "data" / "north")
    for settings, message in (
        ({"classes": None}, "Name the outputs"),
        ({"classes": ["one"]}, "With one output"),
        ({"model": "resnet18"}, "leave out the model"),
        ({"task": "segmentaton"}, "or module:factory"),
        ({"task": "builtins:bytes"}, "task"),
    ):
        with pytest.raises(fudws.FudwsError, match=message):
            fudws.init(
                tmp_path / "ws", tmp_path / "data", **{"classes": [*"ab"], "task": SIGN, **settings}
            )


@pytest.mark.slow
@pytest.mark.skipif(not (SHARED_DATA / "heart").exists(), reason="needs the heart tables")
def test_the_example_learns_heart_disease(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(example := ROOT / "examples" / "heart")
    assert len((example / "heart.py").read_text().splitlines()) < 60
    fudws.init(
        tmp_path / "ws", SHARED_DATA / "heart", classes=["no", "yes"], task="heart:Heart", rounds=8
    )
    sites = fudws.train(tmp_path / "ws").accuracy
    assert len(sites) == 4 and np.mean([site.accuracy for site in sites.values()]) > 0.7
