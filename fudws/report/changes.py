"""Sensitivity, specificity and AUROC before and after an erasure."""

from contextlib import suppress

from fudws.report.facts import Change
from fudws_core.errors import FudwsError
from fudws_core.evaluation.figures import ClassFigures, Evaluation, pool
from server_app.workspace import Workspace, events
from server_app.workspace.evaluations import read_evaluation
from server_app.workspace.performance import ClassPerformance, SitePerformance, metric


def mean_of_classes(evaluation: Evaluation) -> ClassPerformance:
    means = {key: metric(evaluation.mean_over_classes(key)) for key in ClassFigures.model_fields}
    return ClassPerformance(images=evaluation.accuracy.weight, **means)


def changes_of(workspace: Workspace, erasure: events.Erased) -> dict[str, list[Change]]:
    """A class is named only if two domains have it: a rare one can identify a site."""
    history, stored = workspace.history, []
    with suppress(FudwsError):  # a damaged file must not keep anyone from the report
        stored = [read_evaluation(workspace, model) for model in (erasure.before, erasure.model)]
    figures = [side.of_kind(Evaluation) for side in stored]
    if not stored or not (silos := sorted(figures[0].keys() & figures[1].keys())):
        return {}
    before, after = figures
    by_silo = [
        Change(
            name=silo,
            before=mean_of_classes(before[silo]),
            after=mean_of_classes(after[silo]),
        )
        for silo in silos
    ]
    old, new = (
        SitePerformance.of(pool([own[silo] for silo in silos]), side.classes).classes
        for side, own in zip(stored, figures, strict=True)
    )
    by_class = []
    for code, name in zip(history.classes, workspace.blueprint.classes, strict=True):
        if code in old and code in new:
            at = stored[1].classes.index(code)
            holders = (silo for silo in silos if after[silo].classes[at].sensitivity)
            if len(history.domains_of(holders)) > 1:
                by_class.append(Change(name=name, before=old[code], after=new[code]))
    return {"by_silo": by_silo, "by_class": by_class}
