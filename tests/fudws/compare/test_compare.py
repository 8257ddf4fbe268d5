"""`fudws compare`: its statistics by hand, then the whole operation."""

import csv
import json
import os
import re
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from federations import ROOT, LocalGrid, fudws, write_data

from client_app.answer import check_allowed
from client_app.state import Refused
from fudws.compare.app import app as server_app
from fudws.compare.bench import fingerprints
from fudws.compare.bench.images import SeedImages
from fudws.compare.bench.search import cheapest
from fudws.compare.bench.seeds import Bench
from fudws.compare.measures import bootstrap, costs, paper
from fudws.compare.measures import limits as measures
from fudws.compare.options import read_study
from fudws.compare.output.files import as_csv, as_page, csv_rows
from fudws.compare.records import Point, Run, RunCost, Shortest
from fudws.compare.results import Results
from fudws.compare.running import run_comparison
from fudws.compare.silo_steps import diagnostics, triggers
from fudws.compare.spec import EXTRAS, Study
from fudws_core.errors import FudwsError
from fudws_core.images import load_images
from fudws_core.policy import Policy
from fudws_core.settings import Settings

TINY = Settings(image_size=8, rounds=2, recovery_rounds=1, recovery_epochs=0.4, threads=1)
ODD_NAME = "=<b>$x$</b>"


def sample(side="held-out", **series):
    series.setdefault("group", range(len(series["label"])))
    return [bootstrap.Sample({f"{side}/{k}": list(v) for k, v in series.items()}, side, side)]


def test_auc_counts_ties_half_and_leaves_out_the_poisoned_class():
    members = sample("training", label=[1, 1, 0], margin=[3, 1, -9])
    others = sample(label=[1, 1, 0], margin=[1, 2, 9])
    assert bootstrap.auc(members, others, left_out=0)[0] == (1 + 1 + 0.5 + 0) / 4


def test_lift_subtracts_what_is_given_the_target_without_the_trigger():
    silo = sample(label=[1, 1, 1, 2, 0], predicted=[0, 1, 1, 2, 1], patch=[0, 0, 0, 2, 0])
    assert bootstrap.lift(silo, "patch", target=0)[0] == 3 / 4 - 1 / 4


def test_the_bootstrap_is_paired_and_resamples_patients():
    right = np.arange(400) < 200
    images = bootstrap.accuracy(sample(label=[1] * 400, predicted=right))
    again = bootstrap.accuracy(sample(label=[1] * 400, predicted=right))
    patients = bootstrap.accuracy(
        sample(label=[1] * 400, predicted=right, group=np.arange(400) // 25)
    )
    assert bootstrap.interval(images - again) == (0, 0)
    assert bootstrap.interval(images) == pytest.approx((0.451, 0.549), abs=0.012)
    assert patients.std() == pytest.approx(5 * images.std(), rel=0.2)


def figures(retained=0.8, auc=0.5, lift=0.0, leaver=0.5, noise=0.0):
    wobble = np.r_[0, np.linspace(-noise, noise, bootstrap.REPLICATES)]
    return {
        ("retained_accuracy",): [retained + wobble],
        ("membership_auc",): [auc + wobble],
        ("backdoor_lift", "patch"): [lift + wobble],
        ("leaver_accuracy",): [leaver + wobble],
    }


@pytest.mark.parametrize(
    ("own", "failed"),
    [
        ({"retained": 0.785, "auc": 0.52, "lift": 0.05, "leaver": 0.55}, None),
        ({"retained": 0.78}, "retained_accuracy"),
        ({"auc": 0.53}, "membership_auc"),
        ({"auc": 0.47}, "membership_auc"),
        ({"lift": 0.06}, "backdoor_lift:patch"),
        ({"leaver": 0.56}, "residual_knowledge"),
    ],
)
def test_each_limit_can_fail_a_model(own, failed):
    judged = measures.judge(figures(**own), figures(), figures(auc=0.7, lift=0.9, leaver=0.7))
    assert [key for key, found in judged.items() if found.state == "failed"] == [failed] * bool(
        failed
    )
    assert measures.is_clean(judged) is (failed is None)


def test_a_test_that_the_original_passes_has_no_signal():
    judged = measures.judge(figures(lift=0.5), figures(), figures(auc=0.51, leaver=0.59))
    assert {key for key, found in judged.items() if found.state == "met"} == {"retained_accuracy"}
    assert measures.is_clean(judged) is None


def test_durability_can_fail_a_model_and_an_interval_can_straddle():
    later = ("backdoor_lift", "patch", "durable")
    own = figures(auc=0.51, noise=0.02) | {later: figures(lift=0.4)[later[:2]]}
    retrain = figures() | {later: figures()[later[:2]]}
    judged = measures.judge(own, retrain, figures(auc=0.7, lift=0.9))
    assert judged["backdoor_lift:patch:durable"].state == "failed"
    assert (judged["membership_auc"].state, judged["membership_auc"].straddles) == ("met", True)
    assert not judged["backdoor_lift:patch"].straddles


def run_of(*accuracies):
    curve = [
        Point(round=n, seconds=n, accuracy=value, by_domain={"a": value})
        for n, value in enumerate(accuracies, 1)
    ]
    return Run(cost=RunCost(seconds=len(curve), rounds=len(curve)), curve=curve)


def test_the_three_cost_ratios():
    slow = [SimpleNamespace(run=run_of(0.1, 0.3, 0.5, 0.7, 0.75, 0.795, 0.8, 0.8))]
    shortest = Shortest(method="retrain", cost=RunCost(seconds=5), reached=True)
    cost = costs.costs([SimpleNamespace(run=run_of(0.6, 0.78), shortest=shortest)], slow, slow)
    ratios = cost.ratio_whole_schedule, cost.ratio_full, cost.ratio_equal_accuracy, cost.ratio_paper
    assert [ratio.value for ratio in ratios] == [8 / 2, 6 / 2, 5 / 2, 4]


@pytest.mark.parametrize(("needed", "found"), [(1, 1), (7, 8), (25, 25), (26, 30)])
def test_the_search_finds_the_cheapest_rung_in_a_few_tries(needed, found):
    tried = set()

    def run(rounds):
        tried.add(rounds)
        return run_of(*[float(rounds >= needed)] * rounds)

    full = Shortest(method="retrain", cost=RunCost(seconds=30), reached=True)
    assert cheapest(full, "fast", run, price=1, accuracy=1).cost.seconds == found
    assert len(tried) <= 4


def test_overall_follows_equations_10_and_11():
    def view(retain, forget, backdoor, test, leaver):
        of = measures.Spread.of
        return paper.PaperView(
            retain={"a": of([retain])},
            forget=of([forget]),
            forget_clean=of([0]),
            backdoor=of([backdoor]),
            test={"a": of([test])},
            test_leaver=of([leaver]),
        )

    # With two methods every z-score is ±1: retain +1, test (+1 − 1)/2, forgetting −1.
    scores = paper.overall({"x": view(0.9, 0.5, 0.0, 0.8, 0.1), "y": view(0.8, 0.4, 0.3, 0.7, 0.2)})
    assert scores == pytest.approx({"x": 2, "y": -2}, abs=1e-5)


def test_cka_ignores_rotation_and_scale():
    torch.manual_seed(0)
    inputs, other = torch.randn(2, 200, 4)
    turn = torch.nn.Linear(4, 4)
    grams = []
    for weight, batch in (
        (torch.eye(4), inputs),
        (3 * torch.eye(4).roll(1, 0), inputs),
        (torch.eye(4), other),
    ):
        turn.weight.data = weight
        grams.append(diagnostics.similarities(turn, [batch])[""])
    assert diagnostics.cka(grams[0], grams[1]) == pytest.approx(1)
    assert diagnostics.cka(grams[0], grams[2]) < 0.1


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_data(tmp_path_factory.mktemp("data"), count=90)


def study_of(data, **changes):
    quick = {"methods": ["finetune"], "seeds": 1, "skip": EXTRAS, "settings": TINY}
    return Study(**{"data": str(data), "forget": ["north"], **quick, **changes})


def compare(study, out, grid=None):
    out.mkdir(exist_ok=True)
    (out / "study.json").write_text(study.model_dump_json())
    config = {"out": str(out)}
    server_app(grid or LocalGrid(), SimpleNamespace(run_config=config))
    return Results.model_validate_json((out / "results.json").read_bytes())


def trained_by(grid):
    jobs = (job for task in grid.tasks for job in task.jobs)
    return [job.method for job in jobs if (job.action, job.subject) == ("train", "model")]


def test_only_the_leavers_training_images_are_poisoned(data, tmp_path):
    deal = SeedImages(study_of(data, max_images=60), 0, tmp_path)
    for silo, share in deal.shares.items():
        (tmp_path / "silo.npz").write_bytes(deal.archive(silo))
        dealt = np.load(tmp_path / "silo.npz")
        pixels, labels = share.images.pixels[share.rows], share.images.labels[share.rows]
        changed = (dealt["images"] != pixels).any((1, 2, 3))
        each = round(0.2 * (labels[~share.held_out] != 0).sum()) * (silo == "north")
        assert len(labels) == 60 and not changed[dealt["test"]].any()
        assert (dealt["labels"] == np.where(changed, 0, labels)).all()
        for stamp in (triggers.patch, triggers.blend):
            assert (dealt["images"] == stamp(pixels)).all((1, 2, 3)).sum() == each


def test_an_archive_keeps_patients_together(data, tmp_path):
    np.savez(tmp_path / "a.npz", **np.load(data / "west.npz"), patients=np.arange(90) // 9)
    images = load_images(tmp_path / "a.npz", tmp_path / "cache", ["bar", "dot", "post"], 8, 0)
    assert len(set(images.groups)) == 10


@pytest.fixture(scope="module")
def whole(data, tmp_path_factory):
    study = study_of(
        data,
        methods=["fudws-paper", "standby", ODD_NAME],
        variants={ODD_NAME: {"method": "finetune", "recovery-rounds": 2}},
        skip=[],
        durability_rounds=1,
        settings=TINY.changed({"norm": "batch"}),
    )
    grid = LocalGrid()
    return compare(study, tmp_path_factory.mktemp("whole"), grid), grid


def test_a_comparison_reports_every_measure(whole):
    results, _ = whole
    retrain, standby, odd = (results.methods[row] for row in ("retrain", "standby", ODD_NAME))
    durable = {"membership_auc", "backdoor_lift:patch", "backdoor_lift:blend"}
    assert odd.measures.keys() == {
        *("retained_accuracy", "leaver_accuracy", "residual_knowledge", "restated_accuracy"),
        *("restated_knowledge", "relearning_gain", "relearned_accuracy"),
        *durable,
        *(f"{key}:durable" for key in durable),
    }
    assert (odd.method, odd.cost.rounds.value, odd.fell_back) == ("finetune", 3, [False])
    assert odd.cost.ratio_equal_accuracy and odd.paper.overall is not None
    # A standby is the same retraining, done beforehand.
    assert standby.measures == retrain.measures
    assert standby.cost.seconds.value == 0 < standby.cost.up_front_seconds.value
    assert results.retrain_probe_test[0].look.after.members
    assert results.diagnostics.cka.keys() == {"north", "south", "west"}


def test_a_deployed_silo_refuses_every_measuring_step(whole):
    tasks = [t for t in whole[1].tasks if any("silo_steps" in (job.method or "") for job in t.jobs)]
    assert len({task.jobs[0].method for task in tasks}) >= 5
    for task in tasks:
        with pytest.raises(Refused, match="simulated comparisons only"):
            check_allowed(task.model_copy(update={"simulated_home": None}), Policy(images="."))


def test_names_stay_text_in_the_page_and_the_csv(whole):
    page = as_page(whole[0])
    assert "<b>" not in page and "=&lt;b&gt;$x$&lt;/b&gt;" in page
    assert page.count("<svg") >= 8 and "<image" not in page and "mathdefault" not in page
    records = list(csv.DictReader(as_csv(csv_rows(whole[0])).decode().splitlines()))
    own = {r["measure"]: r["value"] for r in records if r["method"] == f"'{ODD_NAME}"}
    expected = whole[0].methods[ODD_NAME].measures["retained_accuracy"].value
    assert float(own["retained_accuracy"]) == expected


@pytest.mark.slow
def test_a_killed_comparison_resumes_and_reruns_only_what_changed(data, tmp_path):
    study = study_of(data, methods=["finetune", "fudws-paper"], seeds=2)
    expected = compare(study, tmp_path / "whole")

    def kill(task, reply):
        if "fudws-paper" in trained_by(first):
            raise KeyboardInterrupt
        return reply

    first, second, third = LocalGrid(on_reply=kill), LocalGrid(), LocalGrid()
    with pytest.raises(KeyboardInterrupt):
        compare(study, tmp_path / "out", first)
    resumed = compare(study, tmp_path / "out", second)
    assert trained_by(second)[0] == "fudws-paper"
    for row in study.rows:
        assert resumed.methods[row].measures == expected.methods[row].measures
    assert len(set(resumed.original.measures["membership_auc"].by_seed)) == 2
    variants = {"tau": {"method": "fudws-paper", "paper-prune-threshold": 0.1}}
    more = study_of(data, methods=["finetune", "tau"], variants=variants, seeds=2)
    compare(more, tmp_path / "out", third)
    assert set(trained_by(third)) == {"fudws-paper"}


def test_two_requests_one_silo_a_fallback_and_a_method_that_fails(data, tmp_path):
    study = study_of(
        data,
        forget=["north-1"],
        then=["west"],
        methods=["federaser", "fudws"],
        accept_unverified=False,
        settings=TINY.changed({"silos_per_domain": 2}),
    )
    results = compare(study, tmp_path)
    assert results.cast.remaining == {"north": ["north-2"], "south": ["south-1", "south-2"]}
    row = results.methods["fudws"]
    assert {"membership_auc:north-1", "membership_auc:west"} <= row.measures.keys()
    assert (row.fell_back, row.cost.rounds.value, len(row.erasures[0])) == ([True], 7, 2)
    assert "delete them at an erasure" in results.failed["federaser"]


def write_example(folder):
    page = (ROOT / "docs" / "adding-a-method.md").read_text()
    (folder / "shrink.py").write_text(re.search(r"```python\n(.*?)```", page, re.S)[1])
    return folder / "shrink.py"


def test_a_method_that_reads_anything_at_all_is_never_stale(data, tmp_path, monkeypatch):
    code = write_example(tmp_path).read_text()
    share = tmp_path / "share.txt"
    (tmp_path / "reader.py").write_text(code.replace("0.5", f"float(open({str(share)!r}).read())"))
    monkeypatch.syspath_prepend(tmp_path)
    study, measures = study_of(data, methods=["reader:METHOD"]), []
    for text in ("0", "1"):
        share.write_text(text)
        grid = LocalGrid()
        measures.append(compare(study, tmp_path / "out", grid).methods["reader:METHOD"].measures)
    assert measures[0] != measures[1]
    assert set(trained_by(grid)) == {"reader:METHOD"}


def test_every_setting_and_every_file_of_ours_is_part_of_the_key(monkeypatch):
    key = fingerprints.training_digest(TINY, ["a", "b"])
    assert key == fingerprints.training_digest(TINY, ["a", "b"])
    assert key != fingerprints.training_digest(TINY.changed({"probe_share": 0.3}), ["a", "b"])
    files = {file for name in fingerprints.PACKAGES for file in (ROOT / name).rglob("*.py")}
    places = map(fingerprints.place_of, fingerprints.PACKAGES)
    assert {file for place in places for file in fingerprints.python_files(place)} == files


def test_training_is_known_by_what_the_users_factory_really_builds(tmp_path, monkeypatch):
    gain = tmp_path / "gain.txt"
    (tmp_path / "own_network.py").write_text(
        "from torch import nn\n"
        "def make(classes):\n"
        "    network = nn.Sequential(nn.Flatten(), nn.Linear(192, classes))\n"
        f"    gain = float(open({str(gain)!r}).read())\n"
        "    network.register_forward_hook(lambda *seen: seen[2] * gain)\n"
        "    return network\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    settings, digests = TINY.changed({"model": "own_network:make"}), []
    for text in ("1", "1", "2"):
        gain.write_text(text)
        digests.append(fingerprints.training_digest(settings, ["a", "b"]))
    assert digests[0] == digests[1] != digests[2]


def test_calling_a_given_split_random_reruns_the_methods(data, tmp_path):
    (given := tmp_path / "given").mkdir()
    for file in data.glob("*.npz"):
        np.savez(given / file.name, **np.load(file), test=np.arange(90) >= 60)
    bench = Bench(LocalGrid(), study_of(given), 0, tmp_path / "out", print)
    random = TINY.changed({"given_split_is_random": True})
    assert (
        bench.method_run("", "fudws", TINY).folder != bench.method_run("", "fudws", random).folder
    )


@pytest.mark.parametrize(
    ("text", "lists", "message"),
    [
        ("", {"forget": None}, "--forget NAME"),
        ("", {"forget": "nroth"}, "Did you mean 'north'"),
        ("", {"forget": "north,south,west"}, "every domain"),
        ("", {"then": "north"}, "named twice"),
        ("", {"methods": "finetuen"}, "Did you mean 'finetune'"),
        ("", {"methods": "no_such_module:METHOD"}, "Cannot import"),
        ("", {"then": "west", "methods": "federaser"}, "needs the history"),
        ("", {"triggers": "laser"}, "'patch', 'blend'"),
        ("", {"domains": "east"}, "no domain 'east'"),
        ("[compare]\nseeds = 0", {}, "seeds = 0"),
        ("[compare]\ntarget = 'cat'", {}, "no class 'cat'"),
        ("[variants.x]\nmethod = 'not'\nmodel = 'vit'", {}, "cannot change model"),
        ("[variants.x]\nmethod = 'not'\nrecovery-round = 1", {}, "'recovery-rounds'"),
        ("[variants.x]\nmethod = 'not'\nrecovery-rounds = []", {}, "empty list"),
        ("", {}, "is not a comparison"),
    ],
)
def test_bad_input_is_refused_before_flower_starts(text, lists, message, data, tmp_path):
    (file := tmp_path / "study.toml").write_text(text)
    with pytest.raises(FudwsError, match=message):
        study = read_study(file, {"forget": "north", **lists}, {"data": str(data)}, {})
        run_comparison(study, tmp_path)


def test_a_settings_file_takes_the_words_for_whole_lists(tmp_path):
    (file := tmp_path / "study.toml").write_text("[compare]\nskip = ['all']\ntriggers = ['none']")
    study = read_study(file, {"forget": "north", "methods": "all"}, {"data": "."}, {})
    assert (study.skip, study.triggers) == (list(EXTRAS), []) and "fedosd" in study.rows


def test_a_list_in_a_variant_is_a_sweep(data):
    variants = {"tau": {"method": "fudws-paper", "paper-prune-threshold": [0.1, 0.5]}}
    study = study_of(data, methods=["tau"], variants=variants)
    assert study.rows == ["retrain", "tau-0.1", "tau-0.5"]
    assert study.resolve("tau-0.5") == ("fudws-paper", TINY.changed({"paper_prune_threshold": 0.5}))


def test_the_command_runs_the_method_of_the_docs_over_flower(data, tmp_path):
    write_example(tmp_path)
    arguments = ["--data", data, "--forget", "north", "--methods", "shrink:METHOD", "--json"]
    sizes = ["--rounds", 1, "--seeds", 1, "--image-size", 8, "--skip", "all"]
    environment = {**os.environ, "PYTHONPATH": str(tmp_path)}
    done = fudws("compare", *arguments, *sizes, cwd=tmp_path, env=environment)
    methods = json.loads(done.stdout)["methods"]
    assert list(methods) == ["retrain", "shrink:METHOD"]
    assert methods["shrink:METHOD"]["cost"]["rounds"]["value"] == 5
    assert 0 <= methods["shrink:METHOD"]["retained_accuracy"]["value"] <= 1
    assert len(list((tmp_path / "fudws-compare").glob("results.*"))) == 3


@pytest.fixture
def benchmark(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks" / "paper")
    import run

    return run


def test_every_experiment_of_the_paper_has_valid_settings(benchmark, tmp_path):
    for size, experiments in benchmark.SIZES.items():
        for experiment in experiments.values():
            file = tmp_path / "settings.toml"
            file.write_text(benchmark.tomli_w.dumps(benchmark.settings_of(size, experiment)))
            assert len(read_study(file, {}, {"data": "."}, {}).rows) > len(experiment.methods)


def test_the_papers_tables_come_from_the_results(benchmark, whole, tmp_path):
    (tmp_path / "office-caltech.json").write_text(whole[0].model_dump_json())
    (tmp_path / "office-caltech.command").write_text("the command")
    benchmark.write_page("reduced", tmp_path, tmp_path / "page.md")
    page = "".join(file.read_text() for file in tmp_path.glob("page*.md"))
    assert (
        f"| retrain | {100 * whole[0].methods['retrain'].paper.retain['south'].value:.2f} |" in page
    )
    assert "| fudws-paper | 2 (0.50×) | 2 (0.50×) |" in page  # its one round, and the head
    assert "Not run: digits-mnist" in page and "office-caltech: did not hold (τ_p = 0.3)" in page
