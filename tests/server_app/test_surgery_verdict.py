"""What a surgery must show to be `passed`, and that it can fail to."""

import re

import numpy as np
import pytest
from federations import DOMAINS, LocalGrid, make_workspace, operate, report, write_domain

from fudws_core.methods import fudws as surgery
from fudws_core.methods.base import Method, Outcome
from server_app.rounds import attempt
from server_app.workspace import Workspace, events
from server_app.workspace.requests import submit

SURGERY = {"names": "west", "method": "fudws"}


@pytest.fixture(scope="module")
def trained_once(tmp_path_factory):
    """Noise with random labels, so that whatever the model learns is memorised."""
    folder, random = tmp_path_factory.mktemp("memorising"), np.random.default_rng(0)
    for name, count in zip(DOMAINS, (2000, 2000, 100), strict=True):
        noise = random.integers(0, 256, (count, 8, 8, 3), dtype=np.uint8)
        write_domain(folder / "data" / f"{name}.npz", noise, random.integers(0, 3, count))
    settings = {"rounds": 8, "augment": "none", "batch_size": 64, "recovery_epochs": 1}
    # Enough probes that a clean model seldom fails by chance.
    settings |= {"probe_share": 0.5, "accuracy_tolerance": 0.1, "keep_solo_models": False}
    workspace = operate(make_workspace(folder, folder / "data", **settings), "train")
    # The usual recovery would wipe that memory by itself.
    gentle = workspace.read_settings().changed({"learning_rate": 1e-4})
    (workspace.folder / "fudws.toml").write_text(gentle.to_toml())
    return workspace


@pytest.fixture(autouse=True)
def quick_rebuild(monkeypatch):
    monkeypatch.setattr("fudws_core.methods.schedule.SOLO_EVERY_FROM_SCRATCH", 8)


def ending(workspace):
    """The erasure, and why surgery was given up, if it was."""
    (erasure,) = workspace.history.erasures.values()
    steps = [entry.event for entry in workspace.ledger.entries]
    return erasure, "".join(step.text for step in steps if isinstance(step, events.GaveUp))


def test_surgery_passes_on_the_committed_model_where_its_control_fails(trained):
    workspace = operate(trained, "forget", **SURGERY)
    erasure, _ = ending(workspace)
    assert (erasure.method, erasure.verdict) == ("fudws", "passed")
    (look,) = erasure.looks
    assert look.control_recovered and look.before.auc > 0.53
    assert look.after.members == look.before.members and look.after.drop_variance is not None
    facts = report(workspace)["erasures"][0]
    assert facts["rounds_after_test"] == 0 and facts["tests"][0]["committed"]
    assert facts["work"]["expected_cost"]["rounds"] == facts["work"]["cost"]["rounds"]
    assert "recovery without the cut" in (workspace.folder / "report/report.html").read_text()


def test_images_that_the_old_model_never_saw_are_not_tested(trained):
    source = trained.simulated_home("north").images
    scores = trained.history.scores[trained.history.current.number]
    held_out = sum(found.images for name, found in scores.items() if name != "west")
    with np.load(source) as old:
        images, labels = old["images"], old["labels"]
    new = np.random.default_rng(1).integers(0, 256, (600, 8, 8, 3), dtype=np.uint8)
    try:
        write_domain(source, np.concatenate([images, new]), np.concatenate([labels, labels[:600]]))
        erasure, _ = ending(operate(trained, "forget", **SURGERY))
    finally:
        write_domain(source, images, labels)
    assert erasure.looks[-1].after.others == held_out


def test_recovery_without_the_cut_fails_and_is_never_committed(trained, monkeypatch):
    def no_cut(model, current, **_):
        model.load_state_dict(current)

    monkeypatch.setattr(surgery, "cut", no_cut)
    workspace = operate(trained, "forget", **SURGERY)
    erasure, reason = ending(workspace)
    assert (erasure.method, erasure.verdict) == ("solo", "exact")
    assert "still stand out" in reason and not erasure.looks[0].passed
    facts = report(workspace)["erasures"][0]
    assert (facts["fell_back_from"], facts["work"]["methods_tried"]) == ("fudws", ["fudws", "solo"])


def test_a_test_that_the_control_would_pass_too_gives_no_verdict(trained):
    erasure, reason = ending(operate(trained, "forget", **SURGERY, learning_rate=0.03))
    assert erasure.verdict == "exact" and "without the cut would pass" in reason


def stop_surgery_at(module, function, workspace, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(module, function, lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            operate(workspace, "forget", **SURGERY)


def test_a_second_attempt_cannot_pass(trained, monkeypatch):
    stop_surgery_at(attempt, "commit", trained, monkeypatch)
    erasure, reason = ending(operate(Workspace(trained.folder), "forget", probe_share=0.45))
    assert erasure.verdict == "exact" and "tested already" in reason


def test_a_stopped_attempt_that_is_only_resumed_can(trained, monkeypatch):
    stop_surgery_at(surgery, "look_at", trained, monkeypatch)
    assert ending(operate(Workspace(trained.folder), "forget"))[0].verdict == "passed"


@pytest.mark.parametrize("careless", [False, True])
def test_a_quorum_is_not_enough_to_pass(trained, monkeypatch, careless):
    """The verdict follows from the ledger, even if the method does not look."""
    if careless:
        monkeypatch.setattr(attempt, "absence_in", lambda entry: "")
    monkeypatch.setattr("server_app.strategy.check_attendance", lambda *_: None)

    def lose_one_reply(task, reply):
        is_recovery = any(job.method == "fudws" for job in task.jobs)
        if is_recovery and task.silo == "south" and "current" not in task.jobs[0].models:
            reply.content["reply"]["json"] = '{"refusal": "failed"}'
        return reply

    erasure, reason = ending(
        operate(trained, "forget", LocalGrid(on_reply=lose_one_reply), **SURGERY)
    )
    assert erasure.verdict == ("unverified" if careless else "exact")
    assert careless or "south missed part of the work" in reason


def test_a_model_that_was_changed_after_its_test_has_not_passed(trained, monkeypatch):
    def server(federation):
        outcome = surgery.server(federation)
        assert outcome.looks[0].passed
        return Outcome(federation.edit(outcome.model, dict), outcome.looks)

    monkeypatch.setattr(surgery, "METHOD", Method(server, surgery.silo, gives_evidence=True))
    assert ending(operate(trained, "forget", **SURGERY))[0].verdict == "unverified"


@pytest.mark.parametrize("mends", [True, False])
def test_one_silo_s_loss_is_mended_or_ends_the_surgery(tmp_path, monkeypatch, mends):
    workspace = operate(make_workspace(tmp_path, rounds=8, recovery_epochs=6), "train")
    submit(workspace, ["west"], method="fudws", accept_unverified=True)

    def ruin_north_s_scores(task, reply):
        job = task.jobs[0] if task.jobs else None
        mending.extend([True] if job and job.weighting == "alike" else [])
        if job and job.attempt and task.silo == "north" and not (mends and mending):
            text = reply.content["reply"]["json"]
            reply.content["reply"]["json"] = re.sub(r'"accuracy":[\d.]+', '"accuracy":0.3', text)
        return reply

    mending = []
    erasure, reason = ending(operate(workspace, "forget", LocalGrid(on_reply=ruin_north_s_scores)))
    assert mending and erasure.method == ("fudws" if mends else "solo")
    assert mends or "north 100.0% to 30.0%" in reason
