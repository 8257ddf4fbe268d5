"""examples/drop-in, whose node 0 plants a backdoor and then leaves."""

import shutil
import tomllib
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from dropin_grid import AppGrid
from federations import ROOT
from flwr.app import ArrayRecord
from flwr.serverapp.strategy import FedAvg
from flwr_runs import flwr_run

EXAMPLE = ROOT / "examples" / "drop-in"
PROJECT = (EXAMPLE / "pyproject.toml").read_text()
CONFIG = tomllib.loads(PROJECT)["tool"]["flwr"]["app"]["config"]
TRAINING, RECOVERY = CONFIG["after-round"], CONFIG["rounds"] - CONFIG["after-round"]


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)
    parts = ("client", "server", "task")
    return SimpleNamespace(**{part: import_module(f"digits_app.{part}") for part in parts})


def assert_only_the_cut_removed_the_backdoor(example, before, after):
    grid = AppGrid(example.client.app)
    del grid.online[example.task.PLANTER]
    uncut = FedAvg(fraction_evaluate=0).start(grid, before, RECOVERY).arrays
    before, uncut, after = (example.server.score(0, model) for model in (before, uncut, after))
    print(f"{before=}\n{uncut=}\n{after=}")
    assert before["backdoor"] > 0.8 and uncut["backdoor"] > 0.6
    assert after["backdoor"] < 0.05
    assert after["accuracy"] > before["accuracy"] - 0.04


@pytest.mark.slow
def test_through_flwr_run(example, tmp_path):
    app, out = shutil.copytree(EXAMPLE, tmp_path / "app"), tmp_path / "out"
    shutil.copy(Path(__file__).with_name("watched_client.py"), app)
    (app / "pyproject.toml").write_text(PROJECT.replace("digits_app.client", "watched_client"))
    out.mkdir()
    nodes = "num-supernodes=4 client-resources-num-cpus=1 init-args-num-cpus=1"
    output = flwr_run(app, tmp_path / "flwr", f"out='{out}'", "--federation-config", nodes)
    assert "Verdict: unverified" in output

    messages = [torch.load(file) for file in sorted(out.glob("*.seen"))]
    last_rounds = {message["partition"]: message["round"] for message in messages}
    assert last_rounds == {0: TRAINING, **dict.fromkeys((1, 2, 3), TRAINING + RECOVERY)}

    cuts, frozen = [message for message in messages if "cut" in message], 0
    assert sorted(message["partition"] for message in cuts) == [1, 2, 3]
    for message in cuts:
        assert message["received"].keys() == {"arrays", "fudws-previous", "fudws-origin"}
        (trained,) = message["returned"].values()
        for layer, trainable in message["trainable"].items():
            moved = (trained[f"{layer}.weight"] != message["cut"][f"{layer}.weight"]).flatten(1)
            assert moved.any(1).equal(trainable)
            frozen += int((~trainable).sum())
    print(f"{frozen=}")
    assert frozen > 0

    before, after = cuts[0]["received"]["arrays"], torch.load(out / "model.pt")
    assert_only_the_cut_removed_the_backdoor(example, ArrayRecord(before), ArrayRecord(after))


def test_a_saved_model_whose_origin_is_lost(example, tmp_path):
    def run(**changes):
        config = {**CONFIG, "out": str(tmp_path), **changes}
        example.server.app(AppGrid(example.client.app), SimpleNamespace(run_config=config))
        return ArrayRecord(torch.load(tmp_path / "model.pt"))

    torch.manual_seed(1)
    before = run(forget="", rounds=TRAINING)
    after = run(rounds=RECOVERY, **{"saved-model": str(tmp_path / "model.pt"), "after-round": 0})
    assert_only_the_cut_removed_the_backdoor(example, before, after)
