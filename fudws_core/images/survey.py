"""What a silo's folder holds, how it was read, and everything that would stop training."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from fudws_core.errors import FudwsError
from fudws_core.images.description import write_description
from fudws_core.images.explain import explain
from fudws_core.images.grey import Scale
from fudws_core.images.layout import list_source
from fudws_core.images.listing import IDS_ONLY, Contents, Listing, Resize
from fudws_core.images.preview import draw_preview
from fudws_core.images.problems import ImageProblems, Kind, Problem, printable
from fudws_core.images.split import SplitRecord, as_recorded, choose_split
from fudws_core.images.table import find_problems, tabulate
from fudws_core.images.withdrawals import NO_WITHDRAWALS, Withdrawals
from fudws_core.settings import TaskName


@dataclass(frozen=True)
class Context:
    """What a silo's state adds. The defaults are those of a new federation."""

    resize: Resize = Resize(112)
    seed: int = 0
    record: SplitRecord = SplitRecord()
    withdrawals: Withdrawals = NO_WITHDRAWALS


class Survey(BaseModel):
    model_config = ConfigDict(arbitrary_types_allowed=True)

    images: int  # the readable ones
    classes: dict[str, int]
    # An image without a patient counts as one, with its copies.
    patients: int
    held_out: int
    problems: list[Problem]
    # Why -> how many. None if every image is read.
    left_out: dict[str, int] | None = None
    # Test images that train, since the training side has a copy. None if there are none.
    moved_copies: int | None = None
    # That the model trained on and that are gone. Known only with a silo's state.
    vanished_images: int | None = None
    reading: list[str] = Field(exclude=True)  # the description, in plain words
    ids: np.ndarray = Field(exclude=True)
    ignored: list[str] = Field(exclude=True)  # visible files that are plainly not images


def survey(
    source: str | Path,
    classes: Sequence[str] | None = None,
    context: Context | None = None,
    preview: Path | None = None,
) -> Survey:
    """Writes nothing but the preview."""
    context = context or Context()
    listing = list_source(Path(source), classes or (), task=context.resize.task)
    resize = listing.with_own_grey(context.resize)
    if classes is None:
        classes = listing.class_names
    listing.problems += context.withdrawals.doubts_about(listing)
    contents, scales = _decode_all(listing, resize.grey)
    if withdrawn := context.withdrawals.among(listing.entries, contents):
        listing.left_out["withdrawn"] = len(withdrawn)
        contents = {at: content for at, content in contents.items() if at not in withdrawn}
    table = tabulate(listing, contents, classes)
    problems = find_problems(listing, table, classes)
    table, record = as_recorded(table, context.record)
    try:
        held_out = choose_split(table, context.seed, record)[0] if contents else np.zeros(0, bool)
    except ImageProblems as moved:
        problems, held_out = [*problems, *moved.problems], np.asarray(table.marked_test)
    if preview and contents:
        draw_preview(listing, contents, classes, resize, preview)
    return Survey(
        images=len(table.ids),
        classes=dict(zip(classes, table.class_counts, strict=True)),
        patients=len(np.unique(table.groups)),
        held_out=int(held_out.sum()),
        problems=problems,
        left_out={printable(why): count for why, count in listing.left_out.items()} or None,
        moved_copies=table.moved_copies or None,
        reading=[printable(line) for line in explain(listing, contents, table, scales)],
        ids=table.ids,
        ignored=[printable(name) for name in listing.ignored],
    )


def _decode_all(listing: Listing, grey: str) -> tuple[Contents, Counter[Scale]]:
    contents, scales = {}, Counter[Scale]()
    for at, decoded in listing.readable(range(len(listing.entries)), IDS_ONLY._replace(grey=grey)):
        contents[at] = decoded.content
        if decoded.scale:
            scales[decoded.scale] += 1
    return contents, scales


def describe(
    source: str | Path,
    out: Path,
    classes: Sequence[str] = (),
    problems: Sequence[Problem] = (),
    task: TaskName = "classification",
) -> None:
    """Write the description of `source`, with the doubts among `problems` as comments."""
    listing = list_source(Path(source), classes, task=task)
    if listing.described_in:
        raise FudwsError(f"{listing.described_in} describes these images already. Edit that file.")
    if not listing.entries and any(problem.kind is Kind.NO_ACCESS for problem in listing.problems):
        raise ImageProblems(listing.problems)
    folder = listing.folder.resolve()
    is_beside = folder == out.resolve().parent
    description = listing.description.model_copy(
        update={"folder": "." if is_beside else os.fspath(folder)}
    )
    doubts = [f"{p.file}: {p.problem}." for p in problems if p.kind is Kind.UNCLEAR]
    write_description(description, doubts, out)
