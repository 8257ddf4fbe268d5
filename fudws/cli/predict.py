"""`fudws predict`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import fudws
from fudws.cli.arguments import Json, TrustCode
from fudws.cli.terminal import say
from fudws_core.errors import FudwsError, count_of
from fudws_core.files import write_atomically

if TYPE_CHECKING:
    from fudws_core.predicted_masks import PredictedMask
    from fudws_core.prediction import Prediction


def predict(
    model: Annotated[Path, Argument(help="A file from `fudws export`.")],
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Images, or folders of them.")],
    json_output: Json = False,
    csv: Annotated[
        Path | None, Option(help="Write each image's class and probabilities to this CSV file.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Segmentation: a new folder for the masks.")
    ] = None,
    statistics_from: Annotated[
        Path | None, Option(help="Take BatchNorm statistics from the images in this folder.")
    ] = None,
    trust_code: TrustCode = False,
    grey: Annotated[
        str | None,
        Option(metavar="BLACK..WHITE", help="Scale images of over 8 bits so, not as in training."),
    ] = None,
) -> None:
    """Classify or segment images."""
    if csv and csv.suffix.lower() != ".csv":
        raise FudwsError(f"--csv names the file to write, so it must end in .csv, and not {csv}.")
    results = fudws.predict(
        model, paths, statistics_from=statistics_from, trust_code=trust_code, grey=grey, out=out
    )
    from fudws_core.prediction import Prediction

    answers = [result for result in results if isinstance(result, Prediction)]
    if csv:
        from fudws.report.spreadsheets import as_csv

        write_atomically(csv, as_csv(table_of(results)))
    if json_output:
        print(json.dumps([result.model_dump() for result in results], indent=2))
    elif out:
        say(f"Wrote the masks of {count_of(len(results), 'image')} to {out}.")
    elif csv:
        say(f"Wrote the classes of {count_of(len(results), 'image')} to {csv}.")
    else:
        for result in answers:
            known = result.probabilities
            if result.label is None:
                say(f"{result.file}: {', '.join(f'{name} {x:.4g}' for name, x in known.items())}")
                continue
            names = [result.label] if result.label in known else result.label.split("|")
            labels = ", ".join(f"{name} ({known[name]:.1%})" for name in names if name)
            say(f"{result.file}: {labels or 'no finding'}")


def table_of(results: "Sequence[Prediction | PredictedMask]") -> list[list[object]]:
    from fudws_core.prediction import Prediction

    rows: list[dict[str, object]] = [
        {"file": one.file, "label": one.label}
        | {f"p({name})": share for name, share in one.probabilities.items()}
        if isinstance(one, Prediction)
        else {"file": one.file, "mask": one.mask}
        | {f"share({name})": share for name, share in one.shares.items()}
        for one in results
    ]
    return [[*(rows[0] if rows else ("file", "label"))], *([*row.values()] for row in rows)]
