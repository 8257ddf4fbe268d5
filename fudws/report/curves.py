"""Training curves as a CSV file and as TensorBoard's logs."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from fudws.report.spreadsheets import as_csv
from fudws_core.files import write_atomically
from server_app.workspace.curves import CurvePoint

MEASURES = ("training_loss", "accuracy", "balanced_accuracy")
# TensorBoard reads any file with "tfevents" in its name. One name lets a newer log replace it.
LOG_FILE = "events.out.tfevents.fudws"


def write_csv(points: Sequence[CurvePoint], out: Path) -> None:
    rows = (list(point.model_dump(mode="json").values()) for point in points)
    write_atomically(out / "curves.csv", as_csv([list(CurvePoint.model_fields), *rows]))


def write_for_tensorboard(points: Sequence[CurvePoint], out: Path) -> None:
    """Each silo is one of its runs."""
    from tensorboard.summary import Writer

    for silo in {point.silo for point in points}:
        with tempfile.TemporaryDirectory() as scratch:
            writer = Writer(scratch)
            for point in (point for point in points if point.silo == silo):
                for measure in MEASURES:
                    if (value := getattr(point, measure)) is not None:
                        time = point.time.timestamp()
                        writer.add_scalar(measure, value, point.round, wall_time=time)
            writer.close()
            write_atomically(out / silo / LOG_FILE, next(Path(scratch).iterdir()).read_bytes())
