"""A finished comparison: results.json. Importing it does not import torch."""

from collections.abc import Mapping, Sequence

from pydantic import ConfigDict

from fudws.compare.measures.costs import Costs, costs
from fudws.compare.measures.limits import Measure, figures, is_clean, judge
from fudws.compare.measures.paper import PaperView, RoundsToRecover, paper_view, with_scores
from fudws.compare.records import ErasureSummary, Point, Roles, Trial
from fudws.compare.spec import RETRAIN, Study
from fudws_core.audit.verdict import CandidateTest
from fudws_core.records import Record

STUDY_FILE, RESULTS_FILE, PROGRESS_FILE = "study.json", "results.json", "progress.log"


class Row(Record):
    """Each measure is a further key. Lists have one item for each seed."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Measure]

    method: str
    clean: bool | None
    fell_back: list[bool]
    erasures: list[list[ErasureSummary]]
    cost: Costs
    paper: PaperView | None
    curves: list[list[Point]]

    @property
    def measures(self) -> dict[str, Measure]:
        return self.__pydantic_extra__


class RetrainProbeTest(Record):
    """Would a model retrained without the probes have passed their test?"""

    passed: bool
    look: CandidateTest


class Diagnostics(Record):
    """Of the first seed, by silo and then by layer."""

    # Each channel's saliency under the original and under the silo's own last local model.
    saliency: dict[str, dict[str, dict[str, list[float]]]]
    # How alike the original's layers are to Retrain's, and to the local model's.
    cka: dict[str, dict[str, dict[str, float]]]


class Results(Record):
    study: Study
    cast: Roles
    # Silo -> its training and held-out images, on the first seed.
    images: dict[str, tuple[int, int]]
    hardware: str
    original: Row
    methods: dict[str, Row]
    # Row -> why it has no figures.
    failed: dict[str, str]
    rounds_to_recover: RoundsToRecover | None
    retrain_probe_test: list[RetrainProbeTest]
    diagnostics: Diagnostics | None


def summarise(
    study: Study, cast: Roles, original: Sequence[Trial], trials: Mapping[str, Sequence[Trial]]
) -> tuple[Row, dict[str, Row]]:
    """The original's row, and the methods'."""
    controls = figures(trials[RETRAIN], cast), figures(original, cast)
    views = {row: paper_view(own, cast) for row, own in trials.items() if own[0].last_rounds}
    views = with_scores(views)

    def row_of(method: str, own: Sequence[Trial], view: PaperView | None) -> Row:
        measures = judge(figures(own, cast), *controls)
        return Row(
            method=method,
            clean=is_clean(measures),
            fell_back=[trial.run.fell_back for trial in own],
            erasures=[trial.run.erasures for trial in own],
            cost=costs(own, trials[RETRAIN], original),
            paper=view,
            curves=[trial.run.curve for trial in own],
            **measures,  # type: ignore[arg-type]
        )

    rows = {row: row_of(study.resolve(row)[0], own, views.get(row)) for row, own in trials.items()}
    return row_of("none", original, None), rows
