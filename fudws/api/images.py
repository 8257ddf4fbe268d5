"""`fudws.check` and `fudws.predict`."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from client_app.state import SiloState
from client_app.trained import count_gone
from fudws.api.errors import our_errors
from fudws_core.images import Survey, survey
from fudws_core.policy import SiloHome

if TYPE_CHECKING:
    from fudws_core.prediction import Prediction


@our_errors()
def check(
    images: str | Path, classes: Sequence[str] | None = None, *, silo: str | Path | None = None
) -> Survey:
    """Read every image. Faults in them are listed in `problems`, and are not raised.

    With a silo's folder, it applies the federation's classes and counts `vanished_images`.
    """
    state = SiloState(SiloHome(Path(silo))) if silo else None
    if state and not classes and (blueprint := state.memory.blueprint):
        classes = blueprint.classes
    found = survey(images, classes or None)
    # A withdrawn silo hears of no later model, so it cannot know what that holds.
    if state and not state.home.withdrawn.exists():
        found.vanished_images = count_gone(state.home, state.memory.lineage, found.ids)[0]
    return found


@our_errors()
def predict(
    model: str | Path,
    images: str | Path | Iterable[str | Path],
    *,
    statistics_from: str | Path | None = None,
    trust_code: bool = False,
) -> "list[Prediction]":
    """Classify image files, and the images under folders, with an exported model."""
    from fudws_core import prediction

    return prediction.predict(model, images, statistics_from, trust_code)
