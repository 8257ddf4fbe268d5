"""`fudws predict`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import fudws
from fudws.cli.arguments import Json, TrustCode
from fudws.cli.terminal import say


def predict(
    model: Annotated[Path, Argument(help="A file from `fudws export`.")],
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Images, or folders of them.")],
    json_output: Json = False,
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
    results = fudws.predict(
        model, paths, statistics_from=statistics_from, trust_code=trust_code, grey=grey
    )
    if json_output:
        print(json.dumps([result.model_dump() for result in results], indent=2))
        return
    for result in results:
        say(f"{result.file}: {result.label} ({result.probabilities[result.label]:.1%})")
