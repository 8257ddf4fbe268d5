"""The leaver's own test can fail, can pass, and says so when it cannot tell."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from federations import CLASSES, draw_domain, make_workspace, operate, write_domain
from torch import nn
from typer.testing import CliRunner

from client_app.store import LAST_GLOBAL, ModelStore
from client_app.verification import logits_for
from fudws.cli.main import app
from fudws_core.audit.leaver import judge, true_positives
from fudws_core.audit.membership import MembershipTest
from fudws_core.errors import FudwsError
from fudws_core.exported import as_safetensors, load_export
from fudws_core.weights import halve, pack, unpack, weights_of
from server_app.workspace.exports import export
from server_app.workspace.requests import submit

COUNT = 5000


def wide_network(classes):
    return nn.Sequential(nn.Flatten(), nn.Linear(192, 256), nn.ReLU(), nn.Linear(256, classes))


def run(*arguments, code=0, **options):
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False, **options)
    assert done.exit_code == code, done.output
    return done.stdout


def verify(*arguments, code=0):
    arguments = ["verify", *map(str, arguments), "--json", "--trust-code"]
    done = CliRunner().invoke(app, arguments, catch_exceptions=False)
    result = json.loads(done.stdout)
    assert done.exit_code == {"passed": 0, "failed": 3, "unverified": 4}[result["verdict"]]
    assert (done.exit_code == 3) == (code == 3)
    return result


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    """`west` holds noise with random labels, which a model can only memorise. Then it leaves."""
    folder, random = tmp_path_factory.mktemp("verify"), np.random.default_rng(0)
    data = folder / "data" / "west.npz"
    noise = random.integers(0, 256, (COUNT, 8, 8, 3), np.uint8)
    write_domain(data, noise, random.integers(0, 3, COUNT))
    write_domain(folder / "data" / "north.npz", *draw_domain(0))
    settings = {"model": "test_verify:wide_network", "augment": "none", "batch_size": 128}
    workspace = operate(make_workspace(folder, data.parent, local_epochs=2, **settings), "train")
    old, new = folder / "old.safetensors", folder / "new.safetensors"
    export(workspace, old)
    blob = workspace.load(workspace.history.current)
    submit(workspace, ["west"], method="retrain")
    export(workspace := operate(workspace, "forget"), new)
    export(workspace, new.with_suffix(".pt2"))
    home = workspace.simulated_home("west")
    return SimpleNamespace(old=old, new=new, old_blob=blob, data=data, home=home)


@pytest.fixture
def deployed(case, tmp_path):
    """As a deployed leaver: with its last model, in 16 bits."""
    home = type(case.home)(shutil.copytree(case.home.folder, tmp_path / "silo"))
    ModelStore(home).write(LAST_GLOBAL, pack(halve(unpack(case.old_blob))))
    return home


def contents(folder):
    return {p: p.read_bytes() for p in folder.rglob("*") if p.is_file() and p.stat().st_size}


def test_a_retrained_model_passes_and_the_silo_is_left_as_it_was(case, deployed):
    before = contents(deployed.folder)
    (deployed.state / "fudws-verify-killed").mkdir()
    (deployed.state / "fudws-verify-killed" / "pixels").write_bytes(b"left by a kill")
    result = verify(case.new, "--silo", deployed.folder)
    assert result["verdict"] == "passed" and result["control"]["auc"]["low"] > 0.6
    assert result["trained_on"]["images"] + result["held_out"]["images"] == COUNT
    assert contents(deployed.folder) == before and not deployed.pixels.exists()


def test_a_memorising_model_fails_whatever_it_claims(case, deployed, tmp_path):
    _, card = load_export(case.new, trust_code=True)
    assert card.forgotten == {"west": "exact"}
    (liar := tmp_path / "liar.safetensors").write_bytes(as_safetensors(card, case.old_blob))
    assert verify(liar, "--silo", deployed.folder, code=3)["verdict"] == "failed"
    assert "still carries traces" in run(
        "verify", liar, "--data", case.data, "--trust-code", code=3
    )

    # Another class order would hide its memory.
    blueprint = card.blueprint.model_copy(update={"classes": CLASSES[::-1]})
    liar.write_bytes(
        as_safetensors(card.model_copy(update={"blueprint": blueprint}), case.old_blob)
    )
    for way in (("--silo", deployed.folder), ("--data", case.data, "--before", case.old)):
        with pytest.raises(FudwsError, match="another federation"):
            verify(liar, *way)


def test_a_program_is_not_run_unasked(case):
    with pytest.raises(FudwsError, match="is a program"):
        run("verify", case.new.with_suffix(".pt2"), "--data", case.data)


def test_every_way_to_give_the_images_and_the_control_agrees(case):
    at_silo = verify(case.new, "--silo", case.home.folder, "--before", case.old)
    on_folder = verify(case.new, "--data", case.data, "--before", case.old)
    program = verify(case.new.with_suffix(".pt2"), "--data", case.data, "--before", case.old)
    assert at_silo["verdict"] == on_folder["verdict"] == program["verdict"] == "passed"
    assert at_silo["model"] == on_folder["model"]
    assert program["model"]["auc"] == pytest.approx(at_silo["model"]["auc"], abs=1e-3)
    assert not at_silo["assumptions"] and "folder is unchanged" in on_folder["assumptions"][0]


def test_without_a_control_that_remembers_nothing_passes(case):
    for control, words in (((), "--before"), (("--before", case.new), "shows no memory")):
        result = verify(case.new, "--silo", case.home.folder, *control)
        assert result["verdict"] == "unverified" and words in result["reason"]


def test_images_that_came_or_went_after_training_are_on_neither_side(case, deployed, tmp_path):
    with np.load(case.data) as saved:
        images, labels = saved["images"][:2000], saved["labels"][:2000]
    write_domain(copy := tmp_path / "copy.npz", images, labels)
    kept = verify(case.old, "--silo", deployed.folder, "--data", copy, code=3)
    write_domain(copy, np.concatenate([images, 255 - images]), np.tile(labels, 2))
    grown = verify(case.old, "--silo", deployed.folder, "--data", copy, code=3)
    assert grown["trained_on"] == kept["trained_on"] and "are gone" in kept["assumptions"][0]
    assert grown["held_out"] == kept["held_out"]
    write_domain(copy, 255 - images, labels)
    with pytest.raises(FudwsError, match="none of the images"):
        verify(case.new, "--silo", deployed.folder, "--data", copy)


def test_a_given_split_counts_only_if_it_is_declared_random(case, tmp_path):
    with np.load(case.data) as saved:
        np.savez(tmp_path / "split.npz", **saved, test=np.arange(COUNT) % 5 == 0)
    arguments = (case.new, "--data", tmp_path / "split.npz", "--before", case.old)
    assert "--split-is-random" in verify(*arguments)["reason"]
    assert "--split-is-random" not in verify(*arguments, "--split-is-random")["reason"]


def test_minus_infinity_for_a_wrong_class_is_an_error_though_the_margin_is_finite(case):
    logits, labels = torch.tensor([[1, 0, -torch.inf]]), torch.tensor([0])
    blueprint = load_export(case.new, True)[1].blueprint
    subject = SimpleNamespace(file=case.new, blueprint=blueprint, network=nn.Identity())
    with pytest.raises(FudwsError, match="NaN or infinity"):
        logits_for(subject, SimpleNamespace(for_inference=lambda: [(logits, labels)]))


def test_a_model_that_gives_nan_is_an_error(case, deployed, tmp_path):
    network, card = load_export(case.new, trust_code=True)
    weights = {name: tensor * torch.nan for name, tensor in weights_of(network).items()}
    (broken := tmp_path / "nan.safetensors").write_bytes(as_safetensors(card, pack(weights)))
    with pytest.raises(FudwsError, match="NaN"):
        verify(broken, "--silo", deployed.folder)


@pytest.mark.parametrize("norm", ["group", "per-silo"])
def test_a_tiny_silo_is_unverified(tmp_path, norm):
    workspace = operate(make_workspace(tmp_path, norm=norm, rounds=1), "train")
    export(workspace, model := tmp_path / "model.safetensors")
    printed = run("verify", model, "--silo", workspace.simulated_home("west").folder, code=4)
    assert "Verdict: unverified" in printed and "too few patients" in printed


def finding(shift, count, per_patient=1, control_shift=1.0):
    """Scores that are evenly spread, so that the AUC has no sampling noise."""
    quantiles = torch.special.ndtri((torch.arange(count) + 0.5) / count).numpy()
    noise, groups = np.tile(quantiles, 2), np.arange(2 * count) // per_patient
    test = MembershipTest(np.arange(2 * count) < count, groups)
    before, after = noise + control_shift * test.is_member, noise + shift * test.is_member
    return judge(test, test.measure(after, before), test.measure(before), random_split=True)


@pytest.mark.parametrize(
    ("arguments", "verdict", "words"),
    [
        ((0, 2000), "passed", "not proof"),
        ((0.5, 2000), "failed", "traces"),
        ((-0.5, 2000), "failed", "traces"),
        ((0.11, 20000), "failed", "traces"),  # inside 0.5 ± 0.05, but beyond doubt
        ((0, 100), "unverified", "reaches outside"),
        ((0, 2000, 20), "unverified", "reaches outside"),
        ((0, 2000, 200), "unverified", "too few patients to tell"),
        ((0.06, 2000, 1, 0.06), "unverified", "not clearly lower"),
    ],
)
def test_the_rules(arguments, verdict, words):
    found, reason = finding(*arguments)
    assert found == verdict and words in reason


def test_true_positives_at_one_percent():
    others, members = np.arange(1000.0), np.repeat([0, 989, 989.5, 2000], 100)
    test = MembershipTest(np.arange(1400) < 400, np.arange(1400))
    rate = true_positives(test, np.concatenate([members, others]))
    assert rate.low < rate.value == 0.5 < rate.high
    assert true_positives(test, np.zeros(1400)).high == 0
    assert (
        true_positives(MembershipTest(np.arange(199) < 100, np.arange(199)), others[:199]) is None
    )


def test_check_counts_images_that_are_gone_and_remain_in_the_model(tmp_path, monkeypatch):
    workspace = operate(make_workspace(tmp_path, rounds=1), "train")
    home, data = workspace.simulated_home("west").folder, tmp_path / "data" / "west.npz"

    def vanished(*arguments, **options):
        return json.loads(run("check", *arguments, "--json", **options)).get("vanished_images")

    assert (vanished(data), vanished(data, "--silo", home)) == (None, 0)
    images, labels = draw_domain(2)
    write_domain(data, images[:30], labels[:30])
    workspace = operate(workspace, "train", rounds=1)
    gone = workspace.history.removed_from(workspace.history.current)["west"]
    assert vanished(data, env={"FUDWS_SILO": str(home)}) == gone > 0
    monkeypatch.chdir(home)
    assert "fudws forget WORKSPACE" in run("check", data)
    assert vanished(data.with_name("north.npz")) is None

    submit(workspace, [], method="retrain")
    operate(workspace, "forget")
    assert vanished(data) == 0
    np.savez(data, images=images, labels=labels, classes=np.array(["bar", "dot", "other"]))
    assert "unknown class" in run("check", data, code=1)
