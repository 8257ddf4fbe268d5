"""Results as tables of text, for the terminal, the page and the docs alike."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from fudws.compare.measures.limits import Measure, Spread
from fudws.compare.results import Results, Row
from fudws.compare.spec import RETRAIN
from fudws.report.pages import size

NOTHING = "–"
# Measure -> its title, and the factor and decimals that it is shown with.
MEASURES = {
    "retained_accuracy": ("Retained accuracy %", 100, 1),
    "membership_auc": ("Membership AUC", 1, 3),
    "backdoor_lift": ("Backdoor lift", 100, 1),
    "leaver_accuracy": ("Leaver's accuracy %", 100, 1),
    "residual_knowledge": ("Residual knowledge", 1, 2),
    "restated_accuracy": ("Leaver's accuracy %, new statistics", 100, 1),
    "restated_knowledge": ("Residual knowledge, new statistics", 1, 2),
    "relearning_gain": ("Relearning gain", 100, 1),
    "relearned_accuracy": ("Relearned accuracy %", 100, 1),
}
CLEAN = {True: "yes", False: "no", None: "no signal"}


@dataclass(frozen=True)
class Table:
    title: str
    headings: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)


def spread(found: Spread | None, factor: float = 1, decimals: int = 1, unit: str = "") -> str:
    if found is None:
        return NOTHING
    sd = "" if found.sd is None else f" ±{found.sd * factor:.{decimals}f}"
    return f"{found.value * factor:z.{decimals}f}{unit}{sd}"


def title_of(key: str) -> str:
    kind, *about = key.split(":")
    return MEASURES[kind][0] + (f" ({', '.join(about)})" if about else "")


def cell(key: str, found: Measure | None) -> str:
    if found is None:
        return NOTHING
    if found.state == "no signal" and "knowledge" in key.partition(":")[0]:
        return "no signal"
    mark = {"failed": " ✗", "no signal": " (no signal)"}.get(found.state or "", "")
    return spread(found, *MEASURES[key.partition(":")[0]][1:]) + mark + " ~" * found.straddles


def verdicts(row: Row) -> str:
    by_seed = [" then ".join(erasure.verdict for erasure in seed) for seed in row.erasures]
    counted = [f"{verdict} ×{by_seed.count(verdict)}" for verdict in dict.fromkeys(by_seed)]
    fell_back = f" (fell back ×{sum(row.fell_back)})" if any(row.fell_back) else ""
    return (by_seed[0] if len(counted) == 1 else ", ".join(counted)) + fell_back


def measure_tables(results: Results) -> Iterator[Table]:
    keys = list(results.methods[RETRAIN].measures)
    rows = [("(original)", results.original), *results.methods.items()]

    def table(title: str, chosen: list[str], *notes: str) -> Table:
        cells = [[name, *(cell(k, row.measures.get(k)) for k in chosen)] for name, row in rows]
        return Table(title, ["Method", *map(title_of, chosen)], cells, list(notes))

    durable = [key for key in keys if key.endswith(":durable")]
    knowledge = [key for key in keys if key.startswith(("leaver", "res", "relearn"))]
    yield table(
        "Accuracy, membership and backdoors",
        [key for key in keys if key not in durable + knowledge],
        "Mean ± standard deviation over seeds. ✗ is past the limit, and ~ marks a 95% interval "
        "that straddles it. No signal: the original passes too, so the test shows nothing.",
    )
    yield table("Knowledge of the leaver's domain", knowledge)
    if durable:
        rounds = results.study.durability_rounds
        yield table(f"Durability: after more ordinary rounds ({rounds})", durable)


def verdict_table(results: Results) -> Table:
    rows, notes = [], []
    for name, row in results.methods.items():
        failed = [title_of(key) for key, found in row.measures.items() if found.state == "failed"]
        unsure = " ~" * any(found.straddles for found in row.measures.values())
        rows.append([name, CLEAN[row.clean] + unsure, verdicts(row), "; ".join(failed) or NOTHING])
    if tests := results.retrain_probe_test:
        passed = sum(test.passed for test in tests)
        aucs = ", ".join(f"{test.look.after.auc:.3f}" for test in tests if test.look.after)
        notes.append(
            f"A model retrained without the probes would have passed their test on {passed} of "
            f"{len(tests)} seeds (probe AUC: {aucs or 'none to test'})."
        )
    if results.study.seeds < 3:
        notes.append("Fewer than 3 seeds: take these as a first look.")
    if not results.study.wants("durability"):
        notes.append("Durability was not tested.")
    notes += [f"'{name}' failed. {why}" for name, why in results.failed.items()]
    return Table("Verdicts", ["Method", "Clean", "Its own verdict", "Past the limit"], rows, notes)


def cost_table(results: Results) -> Table:
    rows = []
    notes = [
        "The wait is worked out from each round's measured compute and bytes, for silos that have "
        "one core and 100 Mbit/s each.",
        "Ratios are Retrain's silo seconds over the method's. ≥: no retrain got that far.",
    ]
    for name, row in results.methods.items():
        cost = row.cost
        at_least = "≥ " * any(not retrain.reached for retrain in cost.equal_accuracy_retrains)
        ratios = [
            spread(cost.ratio_full, unit="×"),
            at_least + spread(cost.ratio_equal_accuracy, unit="×"),
            spread(cost.ratio_paper, unit="×"),
        ]
        times = [spread(cost.wait), spread(cost.seconds)]
        amounts = [*times, f"{cost.rounds.value:.3g}", size(cost.bytes.value)]
        rows.append([name, *amounts, *([NOTHING] * 3 if name == RETRAIN else ratios)])
        if cost.up_front_seconds:
            storage = (
                "at each silo. That serves any leavers, any number of times"
                if row.method == "solo"
                else "in all. Not knowing who will leave, a federation pays that for every domain"
            )
            notes.append(
                f"{name} paid up front: {spread(cost.up_front_seconds)} silo seconds, and "
                f"{size(cost.stored_bytes)} of storage {storage}."
            )
    ratio_names = ["Against full Retrain", "At equal accuracy", "The paper's ratio"]
    headings = ["Method", "Wait, s", "Silo seconds", "Rounds", "Traffic", *ratio_names]
    return Table("Cost", headings, rows, notes)


def conditions(results: Results) -> str:
    study, settings = results.study, results.study.settings
    images = ", ".join(f"{silo} {own}/{held}" for silo, (own, held) in results.images.items())
    model = "pretrained " * settings.pretrained + settings.model
    pixels = f"{settings.image_size} pixels" if settings.image_size else "its own image size"
    return (
        f"Forgetting {', then '.join(' and '.join(names) for names in study.requests)}. {model} at "
        f"{pixels}, {settings.rounds} rounds, local epochs: {settings.local_epochs:g}. Seeds: "
        f"{', '.join(map(str, study.seed_values))}. Triggers: {', '.join(study.triggers) or 'none'}"
        f". Training/held-out images on the first seed: {images}. Hardware: {results.hardware}."
    )


def main_tables(results: Results) -> list[Table]:
    return [*measure_tables(results), cost_table(results), verdict_table(results)]
