"""The contract: every route, for every task."""

import json
import shutil

import numpy as np
import pytest
from deployments import Deployment
from federations import DOMAINS, FleetGrid, command, operate, report, status
from PIL import Image
from segmented import save
from task_cases import CASES, settings_for, train_on

import fudws
from server_app.workspace import Workspace

pytestmark = [pytest.mark.usefixtures("commands_in_this_process"), pytest.mark.xdist_group("tasks")]
SLOW_ROUTES = ["fudws", "retrain", "standby", "fudws-paper"]


@pytest.fixture(params=CASES)
def task(request):
    return request.param


@pytest.fixture
def workspace(trained_for, task, tmp_path):
    return Workspace(shutil.copytree(trained_for(task).folder, tmp_path / "ws"))


def score(workspace):
    return np.mean([scores["accuracy"] for scores in status(workspace)["accuracy"].values()])


def test_it_learns_and_says_by_which_measure(workspace, task):
    assert score(workspace) > 0.8
    assert CASES[task].measure in command("status", workspace.folder)
    if not workspace.blueprint.classifies:
        with pytest.raises(fudws.FudwsError, match="its own score"):
            command("evaluate", workspace.folder)
        return
    assert CASES[task].measure in command("evaluate", workspace.folder)
    page = (workspace.folder / "evaluation" / "evaluation.html").read_text()
    assert "&lt;" in page and "<edema>" not in page and "<disc>" not in page


@pytest.mark.parametrize(
    "method", ["solo", *(pytest.param(m, marks=pytest.mark.slow) for m in SLOW_ROUTES)]
)
def test_each_route_forgets_reports_and_can_be_verified(workspace, task, tmp_path, method):
    is_exact = not method.startswith("fudws")
    fudws.export(workspace.folder, tmp_path / "old.safetensors")
    if method == "standby":
        operate(workspace, "prepare", names="west")
    choices = {"accept_unverified": not is_exact, "accuracy_tolerance": 1}
    after = operate(workspace, "forget", names="west", method=method, **choices)
    (erasure,) = report(after)["erasures"]
    assert (erasure["method"], erasure["measure"]) == (method, CASES[task].measure)
    assert (erasure["verdict"] == "exact") == is_exact
    # The published method prunes so tiny a U-Net to little.
    assert score(after) > (0.3 if (method, task) == ("fudws-paper", "segmentation") else 0.6)
    assert f"{CASES[task].measure}<br>after" in (after.folder / "report/report.html").read_text()
    fudws.export(after.folder, tmp_path / "new.safetensors")
    silo = ["--silo", after.simulated_folder("west"), "--before", tmp_path / "old.safetensors"]
    found = json.loads(
        command("verify", tmp_path / "new.safetensors", *silo, "--trust-code", "--json", code=4)
    )
    assert found["control"]["held_out_accuracy"] > 0.7 and "too few patients" in found["reason"]


@pytest.mark.slow
def test_the_erasure_is_blind_to_a_leaver_and_one_withdrawn_image(
    workspace, trained_for, task, tmp_path
):
    data = shutil.copytree(trained_for(task).folder.parent / "data", tmp_path / "other" / "data")
    random = np.random.default_rng(99)
    for file in [*data.glob("west/images/*"), *data.glob("north/images/scan0.png")]:
        save(random.integers(0, 256, np.shape(Image.open(file)), np.uint8), file)
    for file, rows in (("west", slice(None)), ("north", 0)) if ":" in task else ():
        table = np.loadtxt(path := data / file / "table.csv", delimiter=",")
        table[rows, 1:] = random.normal(size=table[rows, 1:].shape)
        np.savetxt(path, table, delimiter=",")
    withdrawn = {"patients": ["0"]} if ":" in task else {"files": ["images/scan0.png"]}
    before, after = set(), set()
    for own in (workspace, train_on(data.parent, task)):
        fudws.withdraw_images(own.simulated_folder("north"), **withdrawn)
        before.add(own.history.current.hash)
        after.add(operate(own, "forget", names="west").history.current.hash)
    assert (len(before), len(after)) == (2, 1)


@pytest.mark.slow
def test_a_deployment_with_secure_sums_gives_the_same_model(trained_for, task, tmp_path):
    simulated, settings = trained_for(task), settings_for(task) | {"keep_solo_models": False}
    federation = Deployment(tmp_path, CASES[task].classes, settings)
    for silo in DOMAINS:
        federation.enrol(silo, simulated.folder.parent / "data" / silo)
        federation.set_policy(silo, allowed_models=[task])
    deployed = operate(federation.workspace, "train", FleetGrid(federation))
    assert deployed.history.current.hash == simulated.history.current.hash
    assert f"--task {task}" in (tmp_path / "north" / "README.md").read_text()


def test_several_labels_are_predicted_as_the_table_has_them(trained_for, tmp_path):
    workspace = shutil.copytree(trained_for("multilabel").folder, tmp_path / "ws")
    model = fudws.export(workspace, tmp_path / "model.safetensors")
    site = trained_for("multilabel").folder.parent / "data" / "west"
    true = dict(line.split(",") for line in (site / "labels.csv").read_text().splitlines())
    answers = fudws.predict(model, site / "images")
    right = [(one.label or "No Finding") == true[one.file.rpartition("/")[2]] for one in answers]
    printed = command("predict", model, site / "images")
    assert np.mean(right) > 0.9 and "no finding" in printed and "%), " in printed
