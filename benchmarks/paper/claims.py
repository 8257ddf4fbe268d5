"""Which of the FU-DWS paper's claims the finished experiments bear out.

The paper searches its threshold for each experiment, so a claim holds if it holds at any of ours.
"""

from collections.abc import Iterator, Mapping

from experiments import ABLATIONS, BASELINES

from fudws.compare.measures.paper import PAPER, overall
from fudws.compare.output.paper_tables import views_of
from fudws.compare.results import Results, Row
from fudws_core.methods.fudws_paper import PaperSettings

# The claim, whether it held (None if the experiment cannot tell), and the evidence.
Finding = tuple[str, bool | None, str]
CLAIMED_SPEED_UP = 25


def thresholds(results: Results) -> dict[str, float]:
    """The rows of the paper's whole method, and the τ_p of each, lowest first."""
    rows = {row: results.study.resolve(row) for row in results.methods if row not in ABLATIONS}
    found = {
        row: PaperSettings.of(own).paper_prune_threshold
        for row, (name, own) in rows.items()
        if name == PAPER
    }
    return dict(sorted(found.items(), key=lambda pair: pair[1]))


def forgets(row: Row) -> bool:
    measures = row.measures.items()
    return all(found.state != "failed" for key, found in measures if key != "retained_accuracy")


def ablation_finding(results: Results) -> Finding:
    views = views_of(results)
    scores = overall({name: views[name] for name in (PAPER, *ABLATIONS)})
    better = [name for name in ABLATIONS if scores[name] >= scores[PAPER]]
    evidence = f"ablations that score as well or better: {', '.join(better) or 'none'}"
    return "Pruning, freezing and resetting each raise Overall", not better, evidence


def findings(results: Results) -> Iterator[Finding]:
    rows, views = thresholds(results), views_of(results)

    def finding(claim: str, holding: list[str]) -> Finding:
        at = ", ".join(str(rows[row]) for row in holding or rows)
        return claim, bool(holding), f"τ_p = {at}"

    def is_best(row: str) -> bool:
        scores = overall({name: views[name] for name in (*BASELINES, row)})
        return scores[row] == max(scores.values())

    if views.keys() >= {*BASELINES, *rows}:
        yield finding("It has the best Overall of the paper's methods", list(filter(is_best, rows)))
    keeping = [
        row for row in rows if results.methods[row].measures["retained_accuracy"].state == "met"
    ]
    yield finding("It keeps the remaining domains' accuracy, within our limit", keeping)
    forgetting = [row for row in rows if forgets(results.methods[row])]
    signal = not forgets(results.original)
    for claim, holding in (
        ("It forgets the leaver, within our limits", forgetting),
        ("It does both at one threshold", [row for row in keeping if row in forgetting]),
    ):
        yield finding(claim, holding) if signal else (claim, None, "the original passes too")


def claims(experiments: Mapping[str, Results]) -> dict[str, list[tuple[str, bool | None, str]]]:
    """Claim -> each experiment that bears on it, with its finding."""
    found: dict[str, list[tuple[str, bool | None, str]]] = {}
    ratios = []
    for name, results in experiments.items():
        if results.methods.keys() >= {PAPER, *ABLATIONS}:
            own = [ablation_finding(results)]
        else:
            own = list(findings(results)) if PAPER in results.methods else []
        for claim, held, evidence in own:
            found.setdefault(claim, []).append((name, held, evidence))
        for row, threshold in thresholds(results).items():
            if ratio := results.methods[row].cost.ratio_paper:
                ratios.append((ratio.value, threshold, name, row))
    if ratios:
        best, threshold, name, row = max(ratios)
        results = experiments[name]
        evidence = (
            f"{best:.1f} times at τ_p = {threshold}, the most, where it "
            f"{'met' if forgets(results.methods[row]) else 'failed'} our limits on forgetting; "
            f"a domain that Retrain never matches counts as {results.study.settings.rounds}"
        )
        claim = f"It recovers up to {CLAIMED_SPEED_UP} times faster than Retrain, in rounds"
        found[claim] = [(name, best >= CLAIMED_SPEED_UP, evidence)]
    return found
