"""`import fudws`, as a notebook uses it."""

import asyncio
import sys

import pytest
import torch
from federations import CLASSES, draw_domain, write_data
from PIL import Image

import fudws

NETWORK = """
from torch import nn
def make(classes):
    return nn.Sequential(nn.Flatten(), nn.Linear(192, 8), nn.ReLU(), nn.Linear(8, classes))
"""


def test_from_check_to_predict_in_a_notebook_that_sees_no_output(tmp_path, monkeypatch, capfd):
    """On real Flower processes, inside a running event loop, with a factory beside the notebook."""
    write_data(tmp_path / "data")
    (tmp_path / "beside_the_notebook.py").write_text(NETWORK)
    Image.fromarray(draw_domain(5)[0][0]).save(tmp_path / "new.png")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", ["", *sys.path])
    events, random_state = [], torch.get_rng_state()

    def spoil_a_silo(event):
        events.append(event)
        if len(events) == 2:
            (tmp_path / "data" / "south.npz").write_bytes(b"broken")

    async def cell():
        assert fudws.check("data/north.npz").images == 60
        made = fudws.init("ws", "data", model="beside_the_notebook:make", image_size=8, rounds=2)
        assert made.classes == CLASSES and torch.equal(torch.get_rng_state(), random_state)
        with pytest.raises(fudws.FudwsError, match="Silo 'south' has problems"):
            fudws.train("ws", 9999, on_event=spoil_a_silo)
        write_data(tmp_path / "data")
        fudws.export("ws", "model.safetensors")
        return fudws.predict("model.safetensors", "new.png", trust_code=True)

    assert list(asyncio.run(cell())[0].probabilities) == CLASSES
    assert [(e.activity, e.round, e.rounds) for e in events[:2]] == [
        ("Training", n, 9999) for n in (1, 2)
    ]
    assert capfd.readouterr() == ("", "")


@pytest.mark.usefixtures("commands_in_this_process")
def test_the_notice_the_progress_and_the_report_follow_one_plan(trained):
    plan, shown, events = fudws.plan(trained.folder, "west", method="fudws"), [], []
    assert (plan.silos, plan.verdict, plan.method) == (["west"], "exact", "solo")
    assert "cannot be tested" in plan.explanation and not fudws.status(trained.folder).pending
    choices = {"method": "fudws", "accept_unverified": True}
    plan = fudws.plan(trained.folder, "west", **choices)
    with pytest.raises(fudws.FudwsError, match="Nothing was changed"):
        fudws.forget(trained.folder, "west", confirm=shown.append, **choices)
    assert shown[0].model_dump() == plan.model_dump()
    status = fudws.forget(trained.folder, "west", on_event=events.append, **choices)
    assert [record.verdict for record in status.forgotten] == [plan.verdict]
    rounds = [str(event) for event in events if isinstance(event, fudws.Progress) and event.round]
    assert len(rounds) == 3 and rounds[1].startswith("Forgetting west: round 2 of 4, about ")
    work = fudws.write_report(trained.folder).erasures[0].work
    assert (work.expected_verdict, work.expected_cost) == (plan.verdict, plan.cost)
    assert plan.cost.traffic_bytes == pytest.approx(work.cost.traffic_bytes, rel=0.5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fudws.status("nowhere"), "not a workspace"),
        (lambda: fudws.init("ws", "data", roundz=3), "Did you mean 'rounds'"),
        (lambda: fudws.init("ws", "data", model="__main__:make"), "Move it to a file"),
        (lambda: fudws.init("ws", "data", settings_file="absent.toml"), "absent.toml"),
        (lambda: fudws.init("ws", "data", classes="a,b"), "as lists"),
        (lambda: fudws.train("ws", -1), "0 or more"),
        (lambda: fudws.predict("absent.pt2", []), "no file absent.pt2"),
    ],
)
def test_failures_are_our_errors(call, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(fudws.FudwsError, match=message):
        call()


def test_every_name_is_there():
    assert {"check", "init", "train", "plan", "forget", "status", "export", "predict"} <= {
        *dir(fudws)
    }
    assert all(getattr(fudws, name) for name in fudws.__all__)
