"""The FU-DWS paper's own view: its Tables 1 and 2, and the Overall score of Eq. 10 and 11."""

from collections.abc import Mapping, Sequence
from statistics import fmean

import numpy as np

from fudws.compare.measures.bootstrap import Measured
from fudws.compare.measures.costs import rounds_to_reach
from fudws.compare.measures.limits import Spread
from fudws.compare.records import Roles, Trial
from fudws.compare.spec import RETRAIN
from fudws_core.records import Record

PAPER = "fudws-paper"
LAST_ROUNDS = 5
EPSILON = 1e-8


class PaperView(Record):
    """Means of the last rounds. `retain` and `forget` are on training images, as labelled."""

    retain: dict[str, Spread]
    forget: Spread
    # The same, without the target class and so without the poisoned images.
    forget_clean: Spread
    backdoor: Spread | None
    test: dict[str, Spread]
    test_leaver: Spread
    overall: float | None = None


class RoundsToRecover(Record):
    """Table 2, by domain and then by seed. None: the method never reached the target."""

    against: str
    targets: dict[str, list[float]]
    rounds: dict[str, dict[str, list[int | None]]]


def column(measured: Measured, silos: Sequence[str], name: str) -> np.ndarray:
    return np.concatenate([measured[silo][name] for silo in silos])


def paper_view(trials: Sequence[Trial], cast: Roles) -> PaperView:
    def share(silos: Sequence[str], side: str, clean: bool = False, trigger: str = "") -> Spread:
        def of_model(measured: Measured) -> float:
            labels = column(measured, silos, f"{side}/label")
            predicted = column(measured, silos, f"{side}/{trigger or 'predicted'}")
            hits = predicted == (cast.target if trigger else labels)
            return hits[labels != cast.target].mean() if clean else hits.mean()

        return Spread.of([fmean(map(of_model, trial.last_rounds)) for trial in trials])

    leavers, domains = cast.leaver_silos, cast.remaining.items()
    return PaperView(
        retain={domain: share(silos, "training") for domain, silos in domains},
        forget=share(leavers, "training"),
        forget_clean=share(leavers, "training", clean=True),
        backdoor=share(leavers, "held-out", True, cast.triggers[0]) if cast.triggers else None,
        test={domain: share(silos, "held-out") for domain, silos in domains},
        test_leaver=share(leavers, "held-out"),
    )


def mean_z(table: Sequence[Sequence[float]]) -> np.ndarray:
    """Eq. 10: each column's z-scores across the methods, then each method's mean."""
    values = np.array(table)
    return ((values - values.mean(0)) / (values.std(0) + EPSILON)).mean(1)


def overall(views: Mapping[str, PaperView]) -> dict[str, float]:
    """Eq. 11. It rewards accuracy on the leaver's held-out images, as the paper does."""
    if len(views) < 2:
        return {}
    rows = views.values()
    retain = mean_z([[spread.value for spread in view.retain.values()] for view in rows])
    test = mean_z([[s.value for s in (*view.test.values(), view.test_leaver)] for view in rows])
    forget = mean_z([[sum(s.value for s in (view.forget, view.backdoor) if s)] for view in rows])
    return dict(zip(views, (retain + test - forget).tolist(), strict=True))


def with_scores(views: Mapping[str, PaperView]) -> dict[str, PaperView]:
    """The paper scores the methods that it compares with Retrain, and not Retrain itself."""
    scores = overall({row: view for row, view in views.items() if row != RETRAIN})
    return {row: v.model_copy(update={"overall": scores.get(row)}) for row, v in views.items()}


def rounds_to_recover(trials: Mapping[str, Sequence[Trial]]) -> RoundsToRecover | None:
    """The target is the paper's method's first round, or else that of the first method named."""
    curves = {row: [trial.run.curve for trial in own] for row, own in trials.items()}
    curves = {row: by_seed for row, by_seed in curves.items() if all(by_seed)}
    if not (others := [row for row in curves if row != RETRAIN]):
        return None
    against = PAPER if PAPER in others else others[0]
    firsts = [curve[0].by_domain for curve in curves[against]]
    targets = {domain: [first[domain] for first in firsts] for domain in firsts[0]}
    rounds = {
        row: {
            domain: [rounds_to_reach(c, domain, goal) for c, goal in zip(own, goals, strict=True)]
            for domain, goals in targets.items()
        }
        for row, own in curves.items()
    }
    return RoundsToRecover(against=against, targets=targets, rounds=rounds)
