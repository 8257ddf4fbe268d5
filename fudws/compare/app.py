"""The comparison's own ServerApp: it runs the study in a folder, and writes the results there."""

import platform
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import torch
from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from fudws.compare.bench.search import shortest_retrain
from fudws.compare.bench.seeds import Bench, kept
from fudws.compare.measures.bootstrap import Measured, accuracy, samples
from fudws.compare.measures.paper import rounds_to_recover
from fudws.compare.records import Trial
from fudws.compare.results import (
    PROGRESS_FILE,
    RESULTS_FILE,
    STUDY_FILE,
    Diagnostics,
    Results,
    RetrainProbeTest,
    summarise,
)
from fudws.compare.spec import RETRAIN, Study
from fudws_core.errors import FudwsError, explain
from fudws_core.files import write_atomically
from fudws_core.hardware import cpu_allowance
from fudws_core.training.recipe import choose_device
from server_app.run_config import ERROR_MARK
from server_app.strategy import log
from server_app.workspace import hold

PROBED, DIAGNOSTICS = (
    "fudws.compare.silo_steps.retrains:PROBED",
    "fudws.compare.silo_steps.diagnostics",
)


app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    torch.set_num_threads(1)
    try:
        compare(grid, Path(str(context.run_config["out"])))
    except (FudwsError, OSError) as error:
        raise FudwsError(ERROR_MARK + explain(error)) from None


def compare(grid: Grid, out: Path) -> None:
    study = Study.model_validate_json((out / STUDY_FILE).read_bytes())
    study.check()
    with (
        hold(out / "writer.lock", patience=5),
        (out / PROGRESS_FILE).open("a", encoding="utf-8") as progress,
    ):
        results = run_study(grid, study, out, lambda text: print(text, file=progress, flush=True))
        write_atomically(out / RESULTS_FILE, results.model_dump_json(indent=2).encode())


def run_study(grid: Grid, study: Study, out: Path, tell: Callable[[str], None]) -> Results:
    originals, probe_tests, failed = [], [], dict[str, str]()
    trials: dict[str, list[Trial]] = defaultdict(list)
    benches = (Bench(grid, study, seed, out, tell) for seed in study.seed_values)
    for index, bench in enumerate(benches):
        originals.append(bench.original.trial())
        for row in (row for row in study.rows if row not in failed):
            try:
                trials[row].append(run_row(bench, row))
            except Exception as error:  # a method that diverges must not cost the others' results
                if row == RETRAIN or isinstance(error, OSError):
                    raise
                log.exception("'%s' failed", row)
                kind = "" if isinstance(error, FudwsError) else f"{type(error).__name__}: "
                failed[row] = f"On seed {bench.seed}: {kind}{error}"
                trials.pop(row, None)
        if study.wants("probe-test"):
            probed = bench.method_run("retrain without probes", PROBED, study.settings)
            look = probed.run().erasures[-1].looks[-1]
            probe_tests.append(RetrainProbeTest(passed=look.passed, look=look))
        if index == 0:
            cast, sizes = bench.cast, bench.deal.sizes
            diagnostics = diagnose(bench) if study.wants("diagnostics") else None
    original, rows = summarise(study, cast, originals, trials)
    return Results(
        study=study,
        cast=cast,
        images=sizes,
        hardware=f"{cpu_allowance()} {platform.machine()} cores, {choose_device(study.settings)}",
        original=original,
        methods=rows,
        failed=failed,
        rounds_to_recover=rounds_to_recover(trials),
        retrain_probe_test=probe_tests,
        diagnostics=diagnostics,
    )


def run_row(bench: Bench, row: str) -> Trial:
    method, settings = bench.study.resolve(row)
    trial = bench.method_run(row, method, settings).trial()
    if bench.study.wants("shortened") and row != RETRAIN and trial.run.cost.seconds:
        retained = samples(trial.final, bench.cast.remaining_silos, "held-out", bench.seed)
        trial.shortest = shortest_retrain(bench, settings, accuracy(retained)[0])
    return trial


def diagnose(bench: Bench) -> Diagnostics:
    retrain = bench.method_run(RETRAIN, RETRAIN, bench.settings)

    def ask() -> Measured:
        original, model = bench.original.workspace, retrain.workspace.history.current
        original.borrow(model, retrain.workspace.models)
        everyone = list(bench.deal.shares)
        return original.ask(f"{DIAGNOSTICS}:DIAGNOSE", [(everyone, {})], send={"retrain": model})

    file = retrain.folder / "diagnostics.json"
    found: dict[str, dict] = {"saliency": {}, "cka": {}}
    for silo, series in kept(file, Measured, ask).items():
        for name, values in series.items():
            kind, role, layer = name.split("/", 2)
            by_layer = found[kind].setdefault(silo, {}).setdefault(role, {})
            by_layer[layer] = values[0] if kind == "cka" else values
    return Diagnostics.model_validate(found)
