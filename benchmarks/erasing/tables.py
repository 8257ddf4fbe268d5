"""The runs as Markdown tables. Figures are means over seeds, and bold ones miss their goal."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import mean

from erasing.cases import CASES
from erasing.runs import Outcome, Run

POINTS_ALLOWED = 0.015
FROZEN_SECONDS, FROZEN_BYTES = 15, 10e6
ONE_PATIENT_SOONER = 10


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def marked(text: str, missed: object) -> str:
    return f"**{text}**" if missed else text


def mean_of(outcomes: Sequence[Outcome]) -> Outcome:
    means = {key: mean(getattr(one, key) for one in outcomes) for key in Outcome.model_fields}
    return Outcome(**means | {"bytes": round(means["bytes"])})


def against_retrain(
    name: str, runs: Sequence[Run], outcomes: Sequence[Outcome], sooner: float, share: float | None
) -> list[str]:
    ours, retrain = mean_of(outcomes), mean_of([run.retrain for run in runs])
    ratio = mean(run.retrain.seconds / one.seconds for run, one in zip(runs, outcomes, strict=True))
    frozen = not sooner
    most_bytes = FROZEN_BYTES if frozen else share and share * retrain.bytes
    scores = [
        marked(f"{100 * own:.1f}", own < theirs - POINTS_ALLOWED) + f" / {100 * theirs:.1f}"
        for own, theirs in ((ours.accuracy, retrain.accuracy), (ours.balanced, retrain.balanced))
    ]
    return [
        name,
        str(len(runs)),
        marked(f"{ours.seconds:.1f}", frozen and ours.seconds > FROZEN_SECONDS)
        + f" / {retrain.seconds:.0f}",
        marked(f"{ratio:.1f}", ratio < sooner) + ("" if frozen else f" ({sooner:g})"),
        marked(f"{ours.bytes / 1e6:.1f}", most_bytes and ours.bytes > most_bytes)
        + f" / {retrain.bytes / 1e6:,.0f}",
        *scores,
    ]


def besides(name: str, runs: Sequence[Run]) -> list[str]:
    ours, retrain = mean_of([run.ours for run in runs]), mean_of([run.retrain for run in runs])
    ratios = [run.equal_seconds / run.ours.seconds for run in runs if run.equal_seconds]
    at_least = "" if all(run.equal_reached for run in runs if run.equal_seconds) else "at least "
    advance = mean(run.solo_seconds / run.training_seconds for run in runs)
    further = mean(run.further_accuracy - (run.one_patient or run.ours).accuracy for run in runs)
    return [
        name,
        f"{at_least}{mean(ratios):.1f}" if ratios else "not run",
        f"{mean(run.solo_seconds for run in runs):.0f} s, {advance:.0%}",
        f"{mean(run.planned_seconds for run in runs):.0f}",
        f"{100 * ours.calibration_error:.1f} / {100 * retrain.calibration_error:.1f}",
        f"{100 * further:+.1f}",
    ]


def tables(runs: Mapping[str, Sequence[Run]]) -> str:
    rows = []
    for name, own in runs.items():
        case, ours = CASES[name], [run.ours for run in own]
        rows.append(against_retrain(name, own, ours, case.sooner, case.bytes_share))
        if patients := [run.one_patient for run in own if run.one_patient]:
            title = f"{name}, one patient"
            rows.append(against_retrain(title, own, patients, ONE_PATIENT_SOONER, case.bytes_share))
    main = ["Case", "Seeds", "Wait, s", "Times shorter (goal)", "MB", "Accuracy, %", "Balanced, %"]
    more = [
        "Case",
        "Times shorter than a retrain of equal accuracy",
        "Paid in advance, and its share of training",
        "The plan's wait, s",
        "Calibration error, %",
        "Points gained in one more round",
    ]
    return "\n\n".join(
        [
            "Pairs read ours / Retrain's.",
            table(main, rows),
            table(more, (besides(name, own) for name, own in runs.items())),
        ]
    )
