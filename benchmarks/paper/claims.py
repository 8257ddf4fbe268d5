"""Which of the FU-DWS paper's claims the finished experiments bear out."""

from collections.abc import Iterator, Mapping

from experiments import ABLATIONS, PAPERS

from fudws_cli.compare.paper_tables import views_of
from fudws_cli.compare.tables import title_of
from fudws_core.study.paper import PAPER, overall
from fudws_core.study.results import Results

# The claim, whether it held (None if the experiment cannot tell), and the evidence.
Finding = tuple[str, bool | None, str]
CLAIMED_SPEED_UP = 25


def findings(results: Results) -> Iterator[Finding]:
    row, views = results.methods.get(PAPER), views_of(results)
    if row is None:
        return
    if views.keys() >= {PAPER, *ABLATIONS}:
        scores = overall({name: views[name] for name in (PAPER, *ABLATIONS)})
        better = [name for name in ABLATIONS if scores[name] >= scores[PAPER]]
        evidence = f"ablations that score as well or better: {', '.join(better) or 'none'}"
        yield "Pruning, freezing and resetting each raise Overall", not better, evidence
        return
    if views.keys() >= set(PAPERS):
        scores = overall({name: views[name] for name in PAPERS})
        best = max(scores, key=scores.__getitem__)
        evidence = f"{scores[PAPER]:+.2f}; the best is {best}, at {scores[best]:+.2f}"
        yield "It has the best Overall of the paper's methods", best == PAPER, evidence
    retained = row.measures["retained_accuracy"]
    evidence = f"{100 * retained.difference:+.1f} points against Retrain"
    yield "It keeps the remaining domains' accuracy", retained.state == "met", evidence
    tests = {key: m for key, m in row.measures.items() if m.state in ("met", "failed")}
    del tests["retained_accuracy"]
    failed = [title_of(key) for key, found in tests.items() if found.state == "failed"]
    evidence = f"{len(failed)} of {len(tests)} tests with a signal fail"
    yield (
        "It forgets the leaver",
        not failed if tests else None,
        evidence + (f": {'; '.join(failed)}" if failed else ""),
    )


def claims(experiments: Mapping[str, Results]) -> dict[str, list[tuple[str, bool | None, str]]]:
    """Claim -> each experiment that bears on it, with its finding."""
    found: dict[str, list[tuple[str, bool | None, str]]] = {}
    ratios = {}
    for name, results in experiments.items():
        for claim, held, evidence in findings(results):
            found.setdefault(claim, []).append((name, held, evidence))
        if (row := results.methods.get(PAPER)) and row.cost.ratio_paper:
            ratios[name] = row.cost.ratio_paper.value
    if ratios:
        best = max(ratios, key=ratios.__getitem__)
        found[f"It recovers up to {CLAIMED_SPEED_UP} times faster than Retrain"] = [
            (best, ratios[best] >= CLAIMED_SPEED_UP, f"{ratios[best]:.1f} times, the most of any")
        ]
    return found
