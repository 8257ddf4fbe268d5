"""Each run as a row of a Markdown table. Bold figures miss their limit."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from erasing.tables import marked, table

from cutting.records import Forgetting, Wait
from fudws.compare.measures.limits import LIMITS, RESIDUAL_LIMIT, SMALLEST_LEAD, within

MEASURES = {"auc": "membership_auc", "patch": "backdoor_lift", "blend": "backdoor_lift"}
# By whether the origin is pretrained: rounds, times shorter, and the share of the bytes.
GOALS = {True: (6, 8, 0.25), False: (10, 3, 0.5)}


def forgetting_cells(run: Forgetting) -> Iterator[str]:
    original, retrain, ours = run.original, run.retrain, run.ours
    is_kept = within(ours.accuracy - retrain.accuracy, LIMITS["retained_accuracy"])
    yield f"{100 * retrain.accuracy:.1f} / " + marked(f"{100 * ours.accuracy:.1f}", not is_kept)
    for key, measure in MEASURES.items():
        lead, limit = getattr(original, key) - getattr(retrain, key), LIMITS[measure]
        pairs = (ours, retrain), (run.ours_later, run.retrain_later)
        gaps = [getattr(own, key) - getattr(other, key) for own, other in pairs]
        cells = [marked(f"{100 * gap:+.1f}", not within(gap, limit)) for gap in gaps]
        yield "no signal" if within(lead, limit) else " / ".join([f"{100 * lead:+.1f}", *cells])
    if (lead := original.leaver_accuracy - retrain.leaver_accuracy) < SMALLEST_LEAD:
        yield "no signal"
    else:
        residual = (ours.leaver_accuracy - retrain.leaver_accuracy) / lead
        yield marked(f"{residual:.2f}", not within(residual, RESIDUAL_LIMIT))


def wait_cells(run: Wait) -> list[str]:
    (rounds, sooner, share), ratio = GOALS[run.pretrained], run.retrain_seconds / run.seconds
    return [
        marked(str(run.rounds), run.rounds > rounds) + f" ({rounds})",
        f"{run.seconds:.1f} / {run.retrain_seconds:.0f}",
        marked(f"{ratio:.1f}", ratio < sooner) + f" ({sooner})",
        marked(f"{run.bytes / run.retrain_bytes:.2f}", run.bytes > share * run.retrain_bytes)
        + f" ({share})",
    ]


def tables(folder: Path, cases: Sequence[str], timed: Sequence[str]) -> str:
    rows, waits = [], []
    for name in cases:
        for file in sorted(folder.glob(f"{name}-*.json")):
            run = Forgetting.model_validate_json(file.read_text())
            seed, method = file.stem.rpartition("-")[2], marked(run.method, run.method != "fudws")
            rows.append([name, seed, method, str(run.rounds), *forgetting_cells(run)])
    for name in timed:
        if (file := folder / f"{name}-1.json").exists():
            wait = Wait.model_validate_json(file.read_text())
            waits.append([name, marked(wait.method, wait.method != "fudws"), *wait_cells(wait)])
    measures = ["Accuracy, %", "Membership AUC", "Patch lift", "Blend lift", "Residual knowledge"]
    costs = ["Rounds (goal)", "Wait, s", "Times shorter (goal)", "Share of the bytes (goal)"]
    return "\n\n".join(
        [
            table(["Case", "Seed", "Ended by", "Rounds", *measures], rows),
            table(["Case", "Ended by", *costs], waits),
        ]
    )
