"""Results in the form of the FU-DWS paper's tables."""

from collections.abc import Mapping
from statistics import mean

from fudws.compare.measures.limits import Spread
from fudws.compare.measures.paper import PaperView
from fudws.compare.output.tables import NOTHING, Table, spread
from fudws.compare.results import Results
from fudws.compare.spec import RETRAIN

TWO_VIEWS = (
    "The paper's view: means of the last five rounds, in %. Retain and Forget are accuracies on "
    "training images, Forget against the leaver's poisoned labels, and BKD is the share of "
    "triggered images given the target class. Overall adds z-scores across the methods shown. It "
    "rewards training accuracy, and test accuracy on the leaver, which the other tables count as "
    "residual knowledge. The best Overall can therefore go to a model that is not clean."
)


def views_of(results: Results) -> dict[str, PaperView]:
    return {name: row.paper for name, row in results.methods.items() if row.paper}


def columns(view: PaperView) -> dict[str, Spread]:
    return {
        **{f"Retain {domain}": found for domain, found in view.retain.items()},
        "Forget": view.forget,
        "Forget, unpoisoned": view.forget_clean,
        **({"BKD": view.backdoor} if view.backdoor else {}),
        **{f"Test {domain}": found for domain, found in view.test.items()},
        "Test, leaver": view.test_leaver,
    }


def score(view: PaperView) -> str:
    return NOTHING if view.overall is None else f"{view.overall:+.2f}"


def differences_table(views: Mapping[str, PaperView]) -> Table:
    """Tables 1, 3 and 5."""
    retrain = columns(views[RETRAIN])
    rows = [[RETRAIN, *(f"{100 * found.value:.2f}" for found in retrain.values()), NOTHING]]
    for name, view in views.items():
        if name != RETRAIN:
            gaps = (found.value - retrain[key].value for key, found in columns(view).items())
            rows.append([name, *(f"{100 * gap:+z.2f}" for gap in gaps), score(view)])
    return Table("Differences from Retrain", ["Method", *retrain, "Overall"], rows, [TWO_VIEWS])


def ablation_table(views: Mapping[str, PaperView]) -> Table:
    """Table 4. Its ± is over seeds."""
    headings = [key for key in columns(views[RETRAIN]) if not key.startswith("Test")]
    rows = [
        [name, *(spread(columns(view)[key], 100, 2) for key in headings), score(view)]
        for name, view in views.items()
    ]
    return Table("Ablations", ["Method", *headings, "Overall"], rows)


def recovery_table(results: Results) -> Table | None:
    """Table 2."""
    if (recovery := results.rounds_to_recover) is None:
        return None
    targets = (f"{100 * mean(values):.1f}%" for values in recovery.targets.values())
    rows = [["(target)", *targets]]
    for name, by_domain in recovery.rounds.items():
        lengths = [curve[-1].round for curve in results.methods[name].curves]
        cells = []
        for by_seed in by_domain.values():
            rounds = mean(found or most for found, most in zip(by_seed, lengths, strict=True))
            more, less = (">", "<") if None in by_seed else ("", "")
            cells.append(f"{more}{rounds:.3g} ({less}{1 / rounds:.2f}×)")
        rows.append([name, *cells])
    note = (
        f"Rounds to reach the held-out accuracy of {recovery.against}'s first scored round, and "
        "the paper's speed-up, 1 over that. A round counts alike however long it is, and fudws "
        "scores only some of its short ones."
    )
    return Table("Rounds to recover", ["Method", *recovery.targets], rows, [note])
