"""`fudws.evaluate` and `fudws.write_curves`."""

from pathlib import Path

from fudws.api import runs
from fudws.api.errors import our_errors
from fudws.api.events import LedgerNews, Listener, ignore
from fudws.api.workspaces import output_folder
from fudws.report.curves import write_csv, write_for_tensorboard
from fudws_core.errors import FudwsError
from fudws_core.files import write_atomically
from server_app.workspace import Workspace, evaluations
from server_app.workspace.any_performance import AnyPerformance, read_any_performance
from server_app.workspace.curves import CurvePoint, read_curves


@our_errors()
def evaluate(
    workspace: str | Path, out: str | Path | None = None, *, on_event: Listener = ignore
) -> AnyPerformance:
    """Finish any pending erasure, then measure the model on each silo's held-out images.

    It writes evaluation.html and evaluation.json into `out`, or into WORKSPACE/evaluation.
    """
    from fudws.report.performance import as_page

    opened = Workspace(workspace)
    out = output_folder(opened, out, evaluations.PAGE_FOLDER)
    if not opened.history.current.rounds:
        raise FudwsError("The model is untrained, so there is nothing to evaluate. Train it first.")
    if not opened.blueprint.classifies:
        raise FudwsError("Your task has its own score, which `fudws status` shows for each site.")
    with opened.commanding():
        runs.run(LedgerNews(opened, on_event), "evaluate")
        opened.refresh()
        if not (performance := read_any_performance(opened)):
            raise FudwsError("No silo has held-out images to evaluate on. Give the silos more.")
        write_atomically(out / evaluations.JSON, performance.model_dump_json(indent=2).encode())
        write_atomically(out / evaluations.PAGE, as_page(performance))
    return performance


@our_errors()
def write_curves(
    workspace: str | Path, out: str | Path | None = None, *, tensorboard: bool = False
) -> list[CurvePoint]:
    """Write curves.csv into `out`, or into WORKSPACE/curves. It works while training runs."""
    opened = Workspace(workspace)
    out = output_folder(opened, out, "curves")
    if not (points := read_curves(opened)):
        raise FudwsError("This workspace has had no round of training yet. Run `fudws train`.")
    write_csv(points, out)
    if tensorboard:
        write_for_tensorboard(points, out)
    return points
