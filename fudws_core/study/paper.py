"""The FU-DWS paper's own view: its Tables 1 and 2, and the Overall score of Eq. 10 and 11."""

from collections.abc import Mapping, Sequence

import numpy as np

from fudws_core.protocol import Record
from fudws_core.study.bootstrap import Measured
from fudws_core.study.measures import Spread
from fudws_core.study.records import Cast, Trial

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


def column(measured: Measured, silos: Sequence[str], name: str) -> np.ndarray:
    return np.concatenate([measured[silo][name] for silo in silos])


def paper_view(trials: Sequence[Trial], cast: Cast) -> PaperView:
    def share(silos: Sequence[str], side: str, clean: bool = False, trigger: str = "") -> Spread:
        def of_model(measured: Measured) -> float:
            labels = column(measured, silos, f"{side}/label")
            predicted = column(measured, silos, f"{side}/{trigger or 'predicted'}")
            hits = predicted == (cast.target if trigger else labels)
            return hits[labels != cast.target].mean() if clean else hits.mean()

        return Spread.of([np.mean([*map(of_model, trial.last_rounds)]) for trial in trials])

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
