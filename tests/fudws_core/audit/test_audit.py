"""The statistics behind `passed`, and that they can fail."""

from dataclasses import replace

import numpy as np
import pytest
from federations import DOMAINS, LocalGrid, make_workspace, operate, write_domain
from safetensors.torch import save_model

from fudws_core.audit.membership import MembershipTest
from fudws_core.audit.probes import is_probe
from fudws_core.audit.verdict import CandidateTest, interval, pool, why_untestable
from fudws_core.methods import finetune, fudws
from fudws_core.methods.base import Method, Outcome
from fudws_core.models.cnn import small_cnn
from fudws_core.protocol import Membership, Scores
from server_app.workspace import events


def membership(auc, error=0.012):
    return Membership(auc=auc, variance=error**2, members=1000, others=1000)


def silo(auc, error=0.012, accuracy=0.9):
    probes = membership(auc, error)
    return {"a": Scores(images=1000, accuracy=accuracy, balanced_accuracy=accuracy, probes=probes)}


def test_auc_by_hand():
    test = MembershipTest(np.array([True, True, False, False]), np.arange(4))
    assert test.measure(np.array([3.0, 1, 1, 2])).auc == (1 + 1 + 0.5 + 0) / 4


@pytest.mark.parametrize("images_a_patient", [1, 8])
def test_intervals_cover_chance_as_often_as_they_claim(images_a_patient):
    random, groups = np.random.default_rng(0), np.arange(100).repeat(images_a_patient)
    test, covered = MembershipTest(groups < 50, groups), 0
    for _ in range(400):
        margins = random.normal(size=100)[groups] + 0.3 * random.normal(size=len(groups))
        low, high = interval(test.measure(margins))
        covered += low < 0.5 < high
    assert 0.91 < covered / 400 < 0.98


def test_silos_are_pooled_by_size():
    small = Membership(auc=0.9, variance=0.01, members=10, others=10)
    large = Membership(auc=0.5, variance=0.001, members=30, others=30)
    pooled = pool([small, large])
    assert (pooled.auc, pooled.variance) == pytest.approx((0.6, 0.01 / 16 + 0.001 * 9 / 16))


@pytest.mark.parametrize(
    ("before", "after", "passes"),
    [
        (silo(0.7), silo(0.505), True),
        (silo(0.7), silo(0.7), False),
        (silo(0.7), silo(0.535), False),
        (silo(0.7), silo(0.45), False),
        (silo(0.7), silo(0.5, error=0.03), False),
        (silo(0.7), silo(0.5, accuracy=0.8), False),
        (silo(0.51), silo(0.48), False),
        (silo(0.53), silo(0.515), False),
    ],
)
def test_passed_needs_all_three_things(before, after, passes):
    assert CandidateTest.of(before, after, 0.03).passed == passes


def test_what_cannot_be_tested_is_named():
    assert why_untestable(silo(0.7)) is None
    assert "too few" in why_untestable(silo(0.7, error=0.03))
    assert "no memory" in why_untestable(silo(0.505))


def test_probes_are_whole_patients_and_fresh_for_each_erasure():
    groups = np.arange(2000, dtype=np.uint64).repeat(2)
    first, second = is_probe(groups, 0.2, 0), is_probe(groups, 0.2, 1)
    assert (first[::2] == first[1::2]).all()
    assert first.mean() == pytest.approx(0.2, abs=0.03)
    assert (first & second).mean() == pytest.approx(0.04, abs=0.02)


@pytest.fixture(scope="module")
def memorising(tmp_path_factory):
    """Noise with random labels, so that whatever the model learns is memorised."""
    folder, random = tmp_path_factory.mktemp("memorising"), np.random.default_rng(0)
    for name, count in zip(DOMAINS, (3000, 3000, 200), strict=True):
        noise = random.integers(0, 256, (count, 8, 8, 3), dtype=np.uint8)
        write_domain(folder / "data" / f"{name}.npz", noise, random.integers(0, 3, count))
    settings = {"rounds": 10, "augment": "none", "batch_size": 64, "recovery_epochs": 1}
    # Enough probes that a clean model seldom fails by chance.
    settings |= {"probe_share": 0.5, "accuracy_tolerance": 0.1}
    return operate(make_workspace(folder, folder / "data", **settings), "train")


@pytest.fixture
def trained_once(memorising):
    return memorising


def test_surgery_passes_where_the_model_memorised(trained):
    workspace = operate(trained, "forget", names="west", method="fudws")
    (erasure,) = workspace.history.erasures.values()
    assert (erasure.method, erasure.verdict) == ("fudws", "passed")
    assert erasure.looks[-1].before.auc > 0.6


def test_images_that_the_old_model_never_saw_are_not_tested(trained):
    source = trained.simulated_home("north").images
    scores = trained.history.scores[trained.history.current.number]
    held_out = sum(found.images for name, found in scores.items() if name != "west")
    with np.load(source) as old:
        images, labels = old["images"], old["labels"]
    new = np.random.default_rng(1).integers(0, 256, (600, 8, 8, 3), dtype=np.uint8)
    try:
        write_domain(source, np.concatenate([images, new]), np.concatenate([labels, labels[:600]]))
        (erasure,) = operate(
            trained, "forget", names="west", method="fudws"
        ).history.erasures.values()
    finally:
        write_domain(source, images, labels)
    look = erasure.looks[-1]
    assert look.after.members == look.before.members and look.after.drop_variance is not None
    assert look.after.others == held_out


def test_a_silo_counts_only_if_it_was_tested_both_times():
    untested = Scores(images=1000, accuracy=0.9, balanced_accuracy=0.9)
    look = CandidateTest.of(silo(0.6) | {"b": untested}, silo(0.6) | {"b": silo(0.5)["a"]}, 0.03)
    assert look.after.auc == 0.6


def test_the_untouched_model_fails_and_is_never_committed(trained, monkeypatch):
    monkeypatch.setattr(fudws, "METHOD", replace(fudws.METHOD, silo=lambda site: None))
    workspace = operate(trained, "forget", names="west", method="fudws", accept_unverified=True)
    (erasure,) = workspace.history.erasures.values()
    assert [look.still_remembers for look in erasure.looks] == [True, True]
    assert (erasure.method, erasure.verdict) == ("retrain", "exact")
    notes = [e.event for e in workspace.ledger.entries if isinstance(e.event, events.Note)]
    assert "No depth" in notes[0].text


@pytest.mark.parametrize(
    ("pretrained", "enough_images", "depth"), [(False, True, 0), (True, True, 1), (False, False, 1)]
)
def test_the_cut_is_deeper_before_a_short_recovery(
    tmp_path, monkeypatch, pretrained, enough_images, depth
):
    if enough_images:
        monkeypatch.setattr(fudws, "has_enough_images", lambda before: True)
    save_model(small_cnn(3), origin := str(tmp_path / "origin.safetensors"))
    settings = {
        "weights": origin if pretrained else "",
        "trained_by": "none",
        "recovery_epochs": 0.25,
    }
    workspace, grid = operate(make_workspace(tmp_path, **settings), "train"), LocalGrid()
    operate(workspace, "forget", grid, names="west", method="fudws", accept_unverified=True)
    cuts = [job.options for task in grid.tasks for job in task.jobs if "reach" in job.options]
    assert cuts[0].items() >= fudws.DEPTHS[depth].items()


@pytest.mark.parametrize(("kept", "lengths"), [(True, {3}), (False, {3, 4})])
def test_a_pretrained_model_recovers_longer_only_if_it_must(tmp_path, monkeypatch, kept, lengths):
    monkeypatch.setattr("fudws_core.methods.schedule.EPOCHS_PRETRAINED", [0.25, 0.5])
    monkeypatch.setattr(CandidateTest, "kept_accuracy", kept)
    monkeypatch.setattr(CandidateTest, "still_remembers", False)
    save_model(small_cnn(3), origin := str(tmp_path / "origin.safetensors"))
    workspace = operate(
        make_workspace(tmp_path, weights=origin, trained_by="none", recovery_epochs=0), "train"
    )
    operate(
        workspace,
        "forget",
        grid := LocalGrid(),
        names="west",
        method="fudws",
        accept_unverified=True,
    )
    options = [job.options for task in grid.tasks for job in task.jobs]
    assert {found["rounds"] for found in options if "rounds" in found} == lengths


def test_finetune_would_not_pass(trained, monkeypatch):
    def server(federation):
        before = federation.probe(federation.current, "before")
        model = finetune.recover(federation, federation.current)
        return Outcome(model, [CandidateTest.of(before, federation.probe(model, "after"), 1)])

    probed = Method(server, lambda site: site.fine_tune(site.without_probes))
    monkeypatch.setattr(finetune, "METHOD", probed)
    choices = {"method": "finetune", "accept_unverified": True, "recovery_rounds": 5}
    (erasure,) = operate(trained, "forget", names="west", **choices).history.erasures.values()
    assert erasure.looks[0].still_remembers
    assert erasure.verdict == "unverified"
