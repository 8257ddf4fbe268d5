"""The default erasure: solo models, one patient, and a frozen backbone."""

import json
import shutil

import numpy as np
import pytest
import torch
from federations import (
    DOMAINS,
    LocalGrid,
    command,
    draw_domain,
    make_workspace,
    operate,
    report,
    status,
    write_data,
    write_domain,
)
from PIL import Image
from torch import nn

import fudws
from client_app.solo_record import solo_file
from fudws_core.errors import FudwsError
from fudws_core.images.silo import scan_silo
from fudws_core.weights import unpack
from server_app.workspace import Workspace, events

pytestmark = pytest.mark.usefixtures("commands_in_this_process")


def pretrained_network(classes):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        body = nn.Sequential(nn.Conv2d(3, 32, 8), nn.BatchNorm2d(32), nn.ReLU(), nn.Flatten())
        body[1].running_mean += 0.1
    return nn.Sequential(*body, nn.Linear(32, classes))


def headless_network(classes):
    return nn.Sequential(nn.Flatten(), nn.Linear(192, classes), nn.LogSoftmax(1))


PRETRAINED = {"model": "test_solo:pretrained_network", "trained_by": "none"}
FROZEN = {**PRETRAINED, "frozen_backbone": True}


def steps(workspace, kind):
    entries = Workspace(workspace.folder).ledger.entries
    return [entry.event for entry in entries if isinstance(entry.event, kind)]


def noise(count):
    return np.random.default_rng(7).integers(0, 256, (count, 8, 8, 3), np.uint8)


@pytest.mark.parametrize(
    ("settings", "method"),
    [
        ({}, "solo"),
        (PRETRAINED, "solo"),
        ({"norm": "per-silo"}, "solo"),
        ({"model": "test_solo:headless_network"}, "solo"),
        (FROZEN, "retrain"),
        ({"rounds": 2}, "retrain"),
        ({"keep_standbys": True}, "standby"),
    ],
)
def test_the_default_is_exact_and_keeps_its_bits_if_the_leaver_had_noise(
    tmp_path, settings, method
):
    def forget_west(folder):
        before = operate(make_workspace(folder, folder / "data", **settings), "train")
        after = status(operate(before, "forget", names="west"))
        assert after["forgotten"] == [{"name": "west", "method": method, "verdict": "exact"}]
        return before.history.current.hash, after["model"]

    write_data(tmp_path / "real" / "data")
    write_domain(
        write_data(tmp_path / "noise" / "data") / "west.npz", noise(200), np.arange(200) % 2
    )
    real, noisy = forget_west(tmp_path / "real"), forget_west(tmp_path / "noise")
    assert real[0] != noisy[0] and real[1] == noisy[1]


def test_leavers_in_a_row_leave_the_model_of_a_federation_that_never_had_them(trained, tmp_path):
    solo_model = solo_file(trained.simulated_home("north")).read_bytes()
    for name in ("west", "south"):
        after = operate(trained, "forget", names=name)
    assert solo_file(trained.simulated_home("north")).read_bytes() == solo_model
    assert len(steps(after, events.Prepared)) == 1
    assert not any(trained.simulated_home(name).solo.exists() for name in ("west", "south"))

    data = write_data(tmp_path / "other" / "data")
    (data / "west.npz").unlink()
    (data / "south.npz").rename(data / "east.npz")
    other = operate(make_workspace(tmp_path / "other", data), "train")
    assert status(operate(other, "forget", names="east"))["model"] == after.history.current.hash


def test_a_lost_solo_model_is_made_on_demand_or_by_prepare_with_the_same_result(trained, tmp_path):
    def without_solo_model(name):
        copy = Workspace(shutil.copytree(trained.folder, tmp_path / name))
        shutil.rmtree(copy.simulated_home("north").solo)
        assert status(copy)["without_solo_model"] == ["north"]
        return copy

    on_demand, prepared, damaged = map(without_solo_model, "abc")
    assert "must first train theirs: north" in fudws.plan(on_demand.folder, "west").explanation
    command("prepare", prepared.folder, "--solo-only")
    assert status(prepared)["without_solo_model"] == status(prepared)["standbys"] == []
    solo_file(damaged.simulated_home("south")).write_bytes(b"cut short")
    results = [
        fudws.forget(w.folder, "west").model for w in (trained, on_demand, prepared, damaged)
    ]
    assert len(set(results)) == 1


@pytest.mark.slow
def test_solo_models_cost_at_most_half_of_the_rounds_however_training_is_staged(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("client_app.solo.SECONDS_A_MESSAGE", 0)
    staged, whole = (make_workspace(tmp_path / name, rounds=9) for name in ("staged", "whole"))
    for rounds, solo_rounds in ((1, 0), (2, 1), (1, 2), (5, 3)):
        operate(staged, "train", rounds=rounds)
        assert len(steps(staged, events.Prepared)) == solo_rounds
    operate(whole, "train")
    assert fudws.forget(staged.folder, "west").model == fudws.forget(whole.folder, "west").model


def test_the_plan_is_printed_as_text_or_json_and_changes_nothing(trained):
    ledger = trained.ledger.path.read_bytes()
    text = command("forget", trained.folder, "west", "--dry-run", "--yes")
    assert "Method: solo. Verdict to expect: exact." in text and "Estimated wait" in text
    plan = json.loads(command("forget", trained.folder, "west", "--json"))
    assert trained.ledger.path.read_bytes() == ledger and not status(trained)["pending"]

    assert json.loads(command("forget", trained.folder, "west", "--json", "--yes")) == plan
    (erasure,) = report(trained)["erasures"]
    assert (erasure["method"], erasure["verdict"]) == (plan["method"], plan["verdict"])
    assert erasure["work"]["solo_seconds"] > 0 and plan["cost"]["wait_seconds"] > 0
    assert 0.5 < plan["cost"]["traffic_bytes"] / erasure["work"]["cost"]["traffic_bytes"] < 2


def write_clinic(folder, noisy_patient=None):
    """Twenty patients with three images each, in a manifest."""
    images, labels = draw_domain(0)
    rows = ["path,label,patient"]
    folder.mkdir(parents=True)
    for index, (image, label) in enumerate(zip(images, labels, strict=True)):
        patient = f"Patient-{index // 3}"
        pixels = noise(60)[index] if patient == noisy_patient else image
        Image.fromarray(pixels).save(folder / f"{index}.png")
        rows.append(f"{index}.png,{('bar', 'dot', 'post')[label]},{patient}")
    (folder / "manifest.csv").write_text("\n".join(rows))


def with_clinic(folder, noisy_patient=None, **settings):
    write_clinic(write_data(folder / "data") / "clinic", noisy_patient)
    (folder / "data" / "north.npz").unlink()
    return operate(make_workspace(folder, folder / "data", **settings), "train")


@pytest.mark.parametrize("settings", [{}, FROZEN])
def test_one_patient_is_erased_exactly_and_the_coordinator_learns_only_a_count(tmp_path, settings):
    def erase(workspace):
        home = workspace.simulated_home("clinic")
        said = command("withdraw", "--silo", home.folder, "--patient", "Patient-4")
        assert "Withdrew 3 images" in said and "NOT forgotten" in said
        assert [path.name[:6] for path in home.solo.iterdir()] == ["parcel"]
        assert status(workspace)["pending"] == [""]
        with pytest.raises(FudwsError, match="3 from clinic|asked to forget"):
            command("export", workspace.folder, tmp_path / "model.safetensors")
        assert "Removed 3 images that clinic" in command("forget", workspace.folder, "--yes")
        command("export", workspace.folder, tmp_path / "model.safetensors")
        return status(workspace)["model"]

    real = with_clinic(tmp_path / "real", **settings)
    noisy = with_clinic(tmp_path / "noise", "Patient-4", **settings)
    assert real.history.current.hash != noisy.history.current.hash
    assert erase(real) == erase(noisy)
    trained_again = [list(step.silos) for step in steps(real, events.Prepared)[1:]]
    assert trained_again == ([] if settings else [["clinic"]])
    (request,) = report(real)["requests"]
    assert (request["source"], request["standing"]) == ("silo", "exact")
    for file in real.folder.rglob("*"):
        assert file.is_dir() or "silos" in file.parts or b"Patient" not in file.read_bytes()


def test_a_held_out_patient_who_calibrated_the_model_is_erased_too(tmp_path):
    workspace = with_clinic(tmp_path, fit_head=False)
    scan = scan_silo(home := workspace.simulated_home("clinic"), workspace.blueprint)
    first, *_, last = np.array(scan.table.files)[scan.split(0).held_out]
    assert fudws.withdraw_images(home.folder, files=first).in_the_model == 0
    with pytest.raises(FudwsError, match="Name at least one"):
        fudws.forget(workspace.folder, [])

    fudws.forget(workspace.folder, "west")
    assert fudws.withdraw_images(home.folder, files=last).in_the_model == 1
    command("silo", "archive", "--silo", home.folder)
    after = operate(workspace, "train", rounds=1)
    assert after.history.erasures[after.history.last_erasure].removed_images == {"clinic": 1}


@pytest.mark.slow
def test_a_patient_who_withdraws_during_an_erasure_is_not_in_its_result(tmp_path):
    def withdraw_after_the_merge(task, reply):
        if task.silo == "clinic" and [job.subject for job in task.jobs] == ["head"]:
            fudws.withdraw_images(task.simulated_home, "Patient-4")
        return reply

    early, late = with_clinic(tmp_path / "early"), with_clinic(tmp_path / "late")
    fudws.withdraw_images(early.simulated_folder("clinic"), "Patient-4")
    late = operate(late, "forget", LocalGrid(on_reply=withdraw_after_the_merge), names="west")
    assert late.history.current.hash == fudws.forget(early.folder, "west").model


def test_with_a_frozen_backbone_features_are_computed_once_and_only_the_head_travels(
    tmp_path, monkeypatch
):
    workspace = operate(make_workspace(tmp_path, **FROZEN), "train")
    assert all(scores["accuracy"] > 0.8 for scores in status(workspace)["accuracy"].values())
    assert status(workspace)["rounds"] == 3

    def weights_sent(task, reply):
        assert all(job.parcel.base == job.parcel.hash == task.origin for job in task.jobs)
        return reply

    monkeypatch.delattr("client_app.head.features_of")
    after = operate(workspace, "forget", LocalGrid(on_reply=weights_sent), names="west")
    origin, model = (unpack(after.load(m)) for m in (after.history.origin, after.history.current))
    assert {name for name in origin if not origin[name].equal(model[name])} == {
        "4.weight",
        "4.bias",
    }
    assert status(after)["contributors"] == list(DOMAINS[:2])
    with pytest.raises(FudwsError, match="Leave out --method"):
        fudws.forget(after.folder, "south", method="fudws")


def test_a_frozen_backbone_needs_pretrained_weights_and_a_plain_head(tmp_path):
    with pytest.raises(FudwsError, match="must be pretrained"):
        make_workspace(tmp_path, frozen_backbone=True)
    with pytest.raises(FudwsError, match="does not end in one Linear layer"):
        make_workspace(tmp_path, **FROZEN | {"model": "test_solo:headless_network"})


def test_gradients_that_a_failed_round_left_do_not_reach_a_solo_model(
    trained, tmp_path, monkeypatch
):
    def out_of_memory(*arguments, **options):
        raise torch.OutOfMemoryError

    workspace = operate(make_workspace(tmp_path / "failing", keep_solo_models=False), "train")
    with monkeypatch.context() as patch, pytest.raises(FudwsError, match="failed"):
        patch.setattr(nn.utils, "clip_grad_norm_", out_of_memory)
        operate(workspace, "train", rounds=1)
    assert (
        fudws.forget(workspace.folder, "west").model == fudws.forget(trained.folder, "west").model
    )


def test_a_recovery_that_does_harm_is_discarded(tmp_path, monkeypatch):
    def ruin(site, *arguments, **options):
        site.model[1].weight.data.zero_()

    workspace = operate(make_workspace(tmp_path, **PRETRAINED), "train")
    monkeypatch.setattr("fudws_core.methods.solo.FITS_TRAINING", 2)
    monkeypatch.setattr("fudws_core.methods.solo.short_round", ruin)
    after = operate(workspace, "forget", names="west")
    _, first, second = (step for step in steps(after, events.Round) if step.head_exchanges)
    assert after.history.current.hash == first.hash != second.hash


def take_out(folder, patient):
    manifest = folder / "data" / "clinic" / "manifest.csv"
    rows = manifest.read_text().splitlines()
    manifest.write_text("\n".join(row for row in rows if not row.endswith(patient)))


def test_an_archived_patient_who_withdraws_is_erased(tmp_path):
    silo = (workspace := with_clinic(tmp_path)).simulated_folder("clinic")
    take_out(tmp_path, "Patient-4")
    fudws.plan(workspace.folder, "west")
    assert solo_file(workspace.simulated_home("clinic")).exists(), "a plan changes nothing"
    command("silo", "archive", "--silo", silo)
    assert status(workspace)["archived_images"] == {"clinic": 3}
    assert "NOT forgotten" in command("withdraw", "--silo", silo, "--patient", "Patient-4")
    command("silo", "archive", "--silo", silo)
    assert fudws.plan(workspace.folder, "west", method="fudws").method == "solo"
    assert "Removed 3 images" in command("forget", workspace.folder, "--yes")


def test_a_patient_whom_only_a_standby_holds_is_erased(tmp_path):
    write_clinic(write_data(tmp_path / "data") / "clinic")
    (tmp_path / "data" / "north.npz").unlink()
    whole = (manifest := tmp_path / "data" / "clinic" / "manifest.csv").read_text()
    take_out(tmp_path, "Patient-4")
    workspace = operate(make_workspace(tmp_path, tmp_path / "data"), "train")
    manifest.write_text(whole)
    standby = operate(workspace, "prepare", names="west").history.standbys["west"]
    assert (
        fudws.withdraw_images(workspace.simulated_folder("clinic"), "Patient-4").in_the_model == 3
    )
    assert "Removed 3 images" in command("forget", workspace.folder, "--yes")
    assert not (workspace.models / f"{standby.hash}.safetensors").exists()


def test_a_silo_cannot_withdraw_every_patient_nor_vouch_without_its_records(tmp_path):
    home = with_clinic(tmp_path).simulated_home("clinic")
    with pytest.raises(FudwsError, match="every image"):
        fudws.withdraw_images(home.folder, [f"Patient-{number}" for number in range(20)])
    shutil.rmtree(home.state / "trained")
    assert "will NOT hear" in command("withdraw", "--silo", home.folder, "--patient", "Patient-4")
