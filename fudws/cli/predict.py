"""`fudws predict`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import fudws
from fudws.cli.arguments import Json, TrustCode
from fudws.cli.terminal import say
from fudws_core.errors import FudwsError, count_of
from fudws_core.files import write_atomically


def predict(
    model: Annotated[Path, Argument(help="A file from `fudws export`.")],
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Images, or folders of them.")],
    json_output: Json = False,
    csv: Annotated[
        Path | None, Option(help="Write each image's class and probabilities to this CSV file.")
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
    """Classify images."""
    if csv and csv.suffix.lower() != ".csv":
        raise FudwsError(f"--csv names the file to write, so it must end in .csv, and not {csv}.")
    results = fudws.predict(
        model, paths, statistics_from=statistics_from, trust_code=trust_code, grey=grey
    )
    if csv:
        from fudws.report.spreadsheets import as_csv

        classes = list(results[0].probabilities) if results else []
        headings = ["file", "label", *(f"p({name})" for name in classes)]
        rows = ([one.file, one.label, *one.probabilities.values()] for one in results)
        write_atomically(csv, as_csv([headings, *rows]))
    if json_output:
        print(json.dumps([result.model_dump() for result in results], indent=2))
    elif csv:
        say(f"Wrote the classes of {count_of(len(results), 'image')} to {csv}.")
    else:
        for result in results:
            say(f"{result.file}: {result.label} ({result.probabilities[result.label]:.1%})")
