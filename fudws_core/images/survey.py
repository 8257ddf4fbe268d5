"""What a silo's folder holds, and everything that would stop training. Writes nothing."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from fudws_core.images.classes import merge_classes
from fudws_core.images.layout import list_source
from fudws_core.images.listing import IDS_ONLY
from fudws_core.images.problems import Problem, printable
from fudws_core.images.table import Contents, find_problems, tabulate


class Survey(BaseModel):
    model_config = ConfigDict(arbitrary_types_allowed=True)

    images: int  # the readable ones
    classes: dict[str, int]
    problems: list[Problem]
    # That the model trained on and that are gone. Known only with a silo's state.
    vanished_images: int | None = None
    ids: np.ndarray = Field(exclude=True)
    ignored: list[str] = Field(exclude=True)  # visible files that are plainly not images


def survey(source: str | Path, classes: Sequence[str] | None = None) -> Survey:
    listing = list_source(Path(source))
    if classes is None:
        classes = merge_classes([[entry.label for entry in listing.entries]])
    contents: Contents = {}
    for at, result in enumerate(listing.decode(range(len(listing.entries)), IDS_ONLY)):
        if isinstance(result, Problem):
            listing.problems.append(result)
        else:
            contents[at] = result.id, result.patient
    table = tabulate(listing, contents, classes)
    counts = Counter(table.labels.tolist())
    return Survey(
        images=len(table.ids),
        classes={name: counts[index] for index, name in enumerate(classes)},
        problems=find_problems(listing, table, classes),
        ids=table.ids,
        ignored=[printable(name) for name in listing.ignored],
    )
