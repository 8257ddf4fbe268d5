"""Surgery on models that fudws trained, measured by `fudws compare`."""

from pathlib import Path

from timing.tools import fudws

from cutting.records import Figures, Forgetting
from fudws.compare.results import RESULTS_FILE, Results, Row

DIGITS = "--max-images 1500 --image-size 28"
RESNET = "--model resnet18.a1_in1k --pretrained --image-size 64 --rounds 10"
# Leaver -> its data, and options.
CASES = {
    "cartoon": ("pacs", "--max-images 1600"),
    "mnist_m": ("digits", DIGITS),
    "usps": ("digits", DIGITS),
    "caltech": ("office_caltech10", RESNET),
}
SKIP = "shortened,probe-test,relearning,last-rounds,diagnostics"


def figures_in(row: Row, when: str = "") -> Figures:
    found = {name: measure.value for name, measure in row.measures.items()}
    return Figures(
        accuracy=found["retained_accuracy"],
        leaver_accuracy=found["leaver_accuracy"],
        auc=found[f"membership_auc{when}"],
        patch=found[f"backdoor_lift:patch{when}"],
        blend=found[f"backdoor_lift:blend{when}"],
    )


def measure(leaver: str, data: Path, scratch: Path, seed: int) -> Forgetting:
    (folder, options), out = CASES[leaver], scratch / "study"
    chosen = ["--data", data / folder, "--forget", leaver, "--methods", "fudws", "--skip", SKIP]
    fudws("compare", *chosen, *options.split(), "--seeds", 1, "--first-seed", seed, "--out", out)
    results = Results.model_validate_json((out / RESULTS_FILE).read_text())
    ours, retrain = results.methods["fudws"], results.methods["retrain"]
    return Forgetting(
        method=ours.erasures[0][-1].method,
        rounds=round(ours.cost.rounds.value),
        original=figures_in(results.original),
        retrain=figures_in(retrain),
        ours=figures_in(ours),
        retrain_later=figures_in(retrain, ":durable"),
        ours_later=figures_in(ours, ":durable"),
    )
