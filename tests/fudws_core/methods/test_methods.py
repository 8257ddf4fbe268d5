"""Every method over the real apps, and each baseline's defining rule against a hand-made case."""

import math
import shutil
from types import SimpleNamespace

import pytest
import torch
from federations import LocalGrid, make_workspace, operate
from torch import nn, tensor
from torch.testing import assert_close

from fudws.compare.baselines import REFERENCES, class_pruning, fedosd, fedsalun, increase_loss
from fudws.compare.spec import BUILT_IN
from fudws_core.errors import FudwsError
from fudws_core.methods import federaser, random_mask, rapid_retrain
from fudws_core.methods.base import Method, Outcome
from fudws_core.methods.table import find_method
from fudws_core.weights import unpack
from server_app import operations
from server_app.strategy import UnlearningStrategy
from server_app.workspace import Workspace, events
from server_app.workspace.requests import submit

EXACT = {"solo", "retrain-short", "retrain", "retrain-fast", "rapid-retrain", "standby"}


class Watched(Workspace):
    """Keeps every model's weights for the test."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.seen = {path.stem: unpack(path.read_bytes()) for path in self.models.iterdir()}
        self.before, self.known = self.seen[self.history.current.hash], len(self.ledger.entries)

    def store(self, blob):
        digest = super().store(blob)
        self.seen[digest] = unpack(blob)
        return digest

    def made(self):
        steps = (entry.event for entry in self.ledger.entries[self.known :])
        return [self.seen[step.hash] for step in steps if isinstance(step, events.Round)]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    quick = {"recovery_rounds": 1, "recovery_epochs": 0.4, "half_traffic": False}
    # Plain FedAvg, on which the papers define their methods.
    quick |= {"site_weights": "images", "fit_head": False}
    folder = tmp_path_factory.mktemp("history")
    return operate(make_workspace(folder, keep_history=True, norm="batch", **quick), "train")


@pytest.fixture
def copy(original, tmp_path):
    return shutil.copytree(original.folder, tmp_path / "copy")


def forget(folder, method, grid=None, **settings):
    workspace = Watched(folder, settings, disposable=True)
    strategy = UnlearningStrategy(grid or LocalGrid(), workspace)
    with workspace.writing():
        if method == "standby":
            operations.prepare(strategy, ["north"])
        submit(workspace, ["north"], method=REFERENCES.get(method, method), accept_unverified=True)
        operations.forget(strategy)
    return workspace


def at_silo(folder, silo, pattern):
    paths = (folder / "silos" / silo / "state" / "models").glob(pattern)
    paths = (path for path in paths if path.suffix == ".safetensors")
    return unpack(max(paths, key=lambda path: int(path.stem.split("-")[1])).read_bytes())


def weighted_mean(original, pattern, key):
    """Over the remaining silos' own files."""
    rounds = [e.event for e in original.ledger.entries if isinstance(e.event, events.Round)]
    counts = {silo: rounds[-1].silos[silo].images for silo in ("south", "west")}
    total = sum(n * at_silo(original.folder, silo, pattern)[key] for silo, n in counts.items())
    return total / sum(counts.values())


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_method_runs_as_it_declares(name, original, copy):
    grid = LocalGrid()
    history = forget(copy, name, grid).history
    assert history.current.hash != original.history.current.hash
    assert history.current.rounds == 3
    if name != "fudws":  # it may fall back
        assert history.forgotten["north"].verdict == ("exact" if name in EXACT else "unverified")
    used_leaver = any(task.silo == "north" and task.jobs for task in grid.tasks)
    assert used_leaver == find_method(REFERENCES.get(name, name)).needs_leaver


@pytest.mark.parametrize("name", ["increase-loss", "class-pruning", "fedsalun", "fedosd"])
def test_forget_refuses_methods_that_need_the_leaver(name, trained):
    with pytest.raises(FudwsError, match="needs the leaver's images"):
        submit(trained, ["north"], method=name, accept_unverified=True)


@pytest.mark.parametrize("name", ["fedsalun", "class-pruning", "fedosd", "federaser"])
def test_a_method_resumes_to_the_same_model(name, copy, tmp_path):
    expected = forget(shutil.copytree(copy, tmp_path / "whole"), name).history.current.hash

    def crash(task, reply):
        if len([task for task in grid.tasks if task.jobs]) > 3:
            raise KeyboardInterrupt
        return reply

    grid = LocalGrid(on_reply=crash)
    with pytest.raises(KeyboardInterrupt):
        forget(copy, name, grid)
    assert Workspace(copy).history.attempt_steps
    assert forget(copy, name).history.current.hash == expected


def test_fedsalun_weighs_classes_in_its_mask_and_in_its_masked_rounds(copy, tmp_path):
    def mask_and_next_model(name, **settings):
        folder = shutil.copytree(copy, tmp_path / name)
        return [
            weights["8.weight"] for weights in forget(folder, "fedsalun", **settings).made()[:2]
        ]

    balanced = {"class_weights": "balanced"}
    assert not torch.equal(mask_and_next_model("a")[0], mask_and_next_model("b", **balanced)[0])
    everything = {"fedsalun_share": 1.0}
    plain, weighed = (
        mask_and_next_model("c", **everything),
        mask_and_next_model("d", **everything, **balanced),
    )
    assert torch.equal(plain[0], weighed[0]) and not torch.equal(plain[1], weighed[1])


def from_the_origin(federation, **arguments):
    return Outcome(federation.round(federation.origin, **arguments))


def edit_with_the_old_model(federation):
    return Outcome(
        federation.edit(federation.origin, lambda _: federation.weights(federation.current))
    )


CLEAN = Method(from_the_origin, lambda site: None)
SENDS = Method(lambda f: from_the_origin(f, send={"old": f.current}), lambda site: None)
READS_AT_THE_SILO = Method(from_the_origin, lambda site: site.load(site.local_weights()))
READS_AT_THE_COORDINATOR = Method(edit_with_the_old_model)


@pytest.mark.parametrize(
    "name", ["CLEAN", "SENDS", "READS_AT_THE_SILO", "READS_AT_THE_COORDINATOR"]
)
def test_a_method_that_reads_anything_of_the_leaver_s_is_not_exact(copy, name):
    verdict = forget(copy, f"test_methods:{name}").history.forgotten["north"].verdict
    assert verdict == ("exact" if name == "CLEAN" else "unverified")


def test_not_negates_only_the_first_weight(copy):
    workspace = forget(copy, "not")
    assert_close(
        workspace.made()[0], workspace.before | {"0.weight": -workspace.before["0.weight"]}
    )


def test_finetune_starts_from_the_untouched_model(copy):
    workspace = forget(copy, "finetune", learning_rate=1e-12)
    assert_close(workspace.made()[0]["0.weight"], workspace.before["0.weight"])


def test_random_mask_keeps_the_count_but_not_the_choice():
    mask = torch.arange(100) < 30
    shuffled = random_mask.shuffle({"layer": mask}, seed=0)["layer"]
    assert shuffled.sum() == 30 and not shuffled.equal(mask)


def test_random_masks_of_two_silos_overlap_as_their_own_masks_do():
    masks = torch.arange(100) < 30, torch.arange(100) < 40
    first, second = (random_mask.shuffle({"layer": mask}, seed=0)["layer"] for mask in masks)
    assert (first & second).sum() == 30


@pytest.mark.parametrize("step", ["prune", "freeze", "reset"])
def test_each_ablation_changes_the_papers_result(step, copy, tmp_path):
    whole = forget(shutil.copytree(copy, tmp_path / "whole"), "fudws-paper").history.current
    assert (
        forget(copy, "fudws-paper", **{f"paper_{step}": False}).history.current.hash != whole.hash
    )


def test_adahessian_takes_newton_steps_on_a_bowl():
    weights = tensor([1.0, -2.0], requires_grad=True)
    optimizer = rapid_retrain.AdaHessian([weights], rate=0.5)
    curvatures = tensor([0.99, 0.04])
    optimizer.step((curvatures * weights**2).sum() / 2)
    # Half a Newton step, less what ε = 0.01 takes: 0.99/1.00 and 0.04/0.05 of it.
    assert_close(weights.detach(), tensor([0.505, -1.2]))
    optimizer.step((curvatures * weights**2).sum() / 2)
    # The mean gradient over the curvature is (0.09·w0 + 0.1·w1) / 0.19.
    expected = [0.505 - 0.495 * 0.1405 / 0.19, -1.2 + 0.4 * 0.3 / 0.19]
    assert_close(weights.detach(), tensor(expected))


def test_recovery_weighs_silos_by_the_root_of_their_images(copy):
    workspace = forget(copy, "retrain-fast")
    head = workspace.ledger.entries[workspace.history.current.number].event
    step = workspace.ledger.entries[head.parent].event
    assert [part.weight**2 for part in step.silos.values()] == pytest.approx(
        [part.images for part in step.silos.values()]
    )


def test_federaser_keeps_the_new_direction_and_the_old_length():
    start = {"a": tensor([1.0, 1.0]), "b": tensor([2.0]), "n.running_var": tensor([1.0])}
    trained = {"a": tensor([4.0, 5.0]), "b": tensor([2.0]), "n.running_var": tensor([0.1])}
    calibrated = federaser.calibrate(start, trained, {"a": tensor(10.0), "b": tensor(3.0)})
    assert_close(calibrated, trained | {"a": tensor([7.0, 9.0])})


def test_federaser_measures_a_step_from_the_model_before_it():
    kept = {}
    site = SimpleNamespace(
        received={"model": {"a": tensor([1.0, 1.0])}},
        job=SimpleNamespace(number=2),
        store=SimpleNamespace(write=kept.__setitem__),
        measures={},
    )
    federaser.keep_history(site, {"a": tensor([4.0, 5.0])})
    assert_close(unpack(kept["history-2"]), {"a": tensor(5.0)})


def test_federaser_begins_with_the_first_updates_and_leaves_no_history(original, copy):
    first_step = forget(copy, "federaser").made()[1]
    assert_close(first_step["0.weight"], weighted_mean(original, "history-1.*", "0.weight"))
    assert not [path for silo in ("south", "west") for path in copy.glob(f"*/{silo}/**/history-*")]
    with pytest.raises(FudwsError, match="delete them at an erasure"):
        submit(Workspace(copy), ["west"], method="federaser", accept_unverified=True)


def test_history_is_kept_only_when_asked_for_from_the_start(trained):
    assert not list(trained.folder.glob("**/history-*"))
    late = operate(trained, "train", rounds=1, keep_history=True)
    with pytest.raises(FudwsError, match="keep-history = true from the first round"):
        submit(late, ["north"], method="federaser", accept_unverified=True)


def test_increase_loss_stays_within_its_radius():
    randoms = [tensor([3.0, 3.0]), tensor([0.0, 6.0])]
    assert increase_loss.radius(torch.zeros(2), randoms) == pytest.approx(3)  # √((18 + 36)/2/3)
    far, near, centre = [tensor([7.0]), tensor([9.0])], [tensor([2.0])], [tensor([1.0])]
    increase_loss.project(far, centre * 2, most=5)
    increase_loss.project(near, centre, most=5)
    assert_close([*far, *near], [tensor([4.0]), tensor([5.0]), tensor([2.0])])


def test_increase_loss_starts_from_the_model_without_the_leavers_share(original, copy):
    workspace = forget(copy, "increase-loss")
    last = original.ledger.entries[original.history.current.number].event.silos
    share = last["north"].images / sum(part.images for part in last.values())
    leavers = at_silo(original.folder, "north", "local-*")["0.weight"]
    expected = (workspace.before["0.weight"] - share * leavers) / (1 - share)
    reference, ascended = workspace.made()[:2]
    assert_close(reference["0.weight"], expected)
    assert not ascended["0.weight"].equal(reference["0.weight"])


def test_class_pruning_ranks_by_tf_idf_and_the_leavers_activation():
    everyone = tensor([[4.0, 3.0, 1.0, 0.0], [4.0, 0.0, 1.0, 3.0]])
    half, whole = math.log(3 / 2), math.log(3)
    expected = tensor([[0, 3 * half, whole, 0], [0, 0, whole, 3 * half]]) / 8
    assert_close(class_pruning.tf_idf(everyone), expected)
    assert class_pruning.channels_to_zero(everyone, torch.ones(2, 4), 0.25).tolist() == [1, 3]
    only_first_class = tensor([[1.0, 1.0, 2.0, 1.0], [0.0, 0.0, 0.0, 0.0]])
    assert class_pruning.channels_to_zero(everyone, only_first_class, 0.25).tolist() == [2]


def test_class_pruning_zeroes_whole_filters_and_nothing_else(copy):
    workspace = forget(copy, "class-pruning", class_pruning_share=0.25)
    pruned = workspace.made()[0]
    changed = [key for key in pruned if not pruned[key].equal(workspace.before[key])]
    assert [pruned[key].ndim for key in changed] == [4, 4, 4]
    assert 8 <= (~pruned["0.weight"].flatten(1).any(1)).sum() <= 24  # 8 for each of 3 classes


def test_fedsalun_ranks_gradients_across_the_whole_model():
    mask = fedsalun.salient({"a": tensor([-5.0, 4.0, 0.1]), "b": tensor([0.3, 3.0, 0.2])}, 0.5)
    assert_close(mask, {"a": tensor([1.0, 1.0, 0.0]), "b": tensor([0.0, 1.0, 0.0])})


def test_fedsalun_moves_only_the_masked_weights(copy):
    workspace = forget(copy, "fedsalun", weight_decay=0.1)
    mask, *_, masked, _ = workspace.made()
    moved = masked["8.weight"] != workspace.before["8.weight"]
    assert moved.equal(mask["8.weight"] == 1) and 0 < moved.sum() < moved.numel()


def test_fedosd_steps_at_right_angles_and_keeps_the_length():
    others = tensor([[1.0, 0.0, 0.0], [2.0, 0.0, 0.0]])
    step = fedosd.orthogonal(tensor([12.0, 3.0, 4.0]), others)
    assert_close(step.float(), tensor([0.0, 7.8, 10.4]))
    assert not fedosd.orthogonal(tensor([5.0, 0.0, 0.0]), others).any()
    loss = fedosd.unlearning_loss(torch.zeros(1, 2), tensor([0]))
    assert loss.item() == pytest.approx(-math.log(0.75))


def test_fedosd_does_not_recover_toward_the_old_model(copy):
    workspace = forget(copy, "fedosd")
    before, unlearned, recovered = map(fedosd.flatten, (workspace.before, *workspace.made()))
    cosine = nn.functional.cosine_similarity(recovered - unlearned, unlearned - before, dim=0)
    assert (recovered != unlearned).any() and abs(cosine) < 1e-3
