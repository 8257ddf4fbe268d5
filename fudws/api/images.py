"""`fudws.check` and `fudws.predict`."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from client_app.state import SiloState
from client_app.trained import count_gone
from fudws.api.errors import our_errors
from fudws_core.errors import FudwsError
from fudws_core.images import Survey, describe, survey
from fudws_core.images.given_classes import check_given_classes
from fudws_core.images.silo import reading_at
from fudws_core.images.split import read_record
from fudws_core.images.survey import Context
from fudws_core.images.withdrawals import Withdrawals
from fudws_core.importing import is_own_code
from fudws_core.policy import SiloHome
from fudws_core.settings import Settings

if TYPE_CHECKING:
    from fudws_core.predicted_masks import PredictedMask
    from fudws_core.prediction import Prediction


@our_errors()
def check(
    images: str | Path,
    classes: Sequence[str] | None = None,
    *,
    task: str | None = None,
    silo: str | Path | None = None,
    describe_in: str | Path | None = None,
    preview: str | Path | None = None,
) -> Survey:
    """Read every image. Faults in them are listed in `problems`, and are not raised.

    With a silo's folder, it reads them as that silo does and counts `vanished_images`.
    `describe_in` is a .toml file to write the description to, and `preview` a .png file.
    """
    state = SiloState(SiloHome(Path(silo))) if silo else None
    if state and not classes and (blueprint := state.memory.blueprint):
        classes = blueprint.classes
    if preview:
        _check_preview(Path(preview), Path(images))
    context = _context_of(state) if state else Context()
    if task:
        chosen = Settings.parse({"task": task}, "the options").task
        context = replace(context, resize=context.resize._replace(task=chosen))
    check_given_classes(context.resize.task, classes or ())
    if is_own_code(context.resize.task) and (preview or describe_in):
        raise FudwsError(
            "Your task reads its samples itself, so they have no preview or description."
        )
    found = survey(images, classes or None, context, Path(preview) if preview else None)
    if describe_in:
        describe(images, Path(describe_in), classes or (), found.problems, context.resize.task)
    # A withdrawn silo hears of no later model, so it cannot know what that holds.
    if state and not state.home.withdrawn.exists():
        found.vanished_images = count_gone(state.home, state.memory.lineage, found.ids)[0]
    return found


def _check_preview(preview: Path, images: Path) -> None:
    if preview.suffix.lower() != ".png":
        raise FudwsError(f"The preview is a PNG file. Let {preview} end in .png.")
    if preview.resolve().is_relative_to(images.resolve()):
        raise FudwsError(f"{preview} would be read as one of the images. Put it outside {images}.")


def _context_of(state: SiloState) -> Context:
    home, memory = state.home, state.memory
    resize = reading_at(home, memory.blueprint) if memory.blueprint else Context().resize
    record, withdrawals = read_record(home.cache / "split.npz"), Withdrawals.read(home.withdrawals)
    return Context(resize, memory.seed, record, withdrawals)


@our_errors()
def predict(
    model: str | Path,
    images: str | Path | Iterable[str | Path],
    *,
    statistics_from: str | Path | None = None,
    trust_code: bool = False,
    grey: str | None = None,
    out: str | Path | None = None,
) -> "list[Prediction] | list[PredictedMask]":
    """Run an exported model on image files, and on the images under folders.

    A model that segments writes its masks into the new folder `out`.
    """
    from fudws_core import prediction

    return prediction.predict(model, images, statistics_from, trust_code, grey, out)
