"""Whether the silo's solo model may still be used. Importing it does not import torch.

Its file lists the images that it learned from, so that no crash can part the two.
"""

from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

from client_app.store import FEATURES, ModelStore
from fudws_core.files import delete
from fudws_core.policy import SiloHome
from fudws_core.protocol import SoloModel

IDS, LABELS = "/ids", "/labels"
# A silo may grow by this factor before its solo model is trained again.
MOST_GROWTH = 1.25


def solo_file(home: SiloHome) -> Path:
    return home.solo / "model.safetensors"


def usable_solo_model(
    home: SiloHome, ids: np.ndarray, labels: np.ndarray, pixel_rule: str, tidy: bool = True
) -> SoloModel | None:
    """Given the silo's images. `tidy` deletes one that learned from an image which has gone."""
    if not solo_file(home).exists():
        return None
    try:
        with safe_open(solo_file(home), "numpy") as file:
            about = SoloModel.model_validate_json(file.metadata()["about"])
            learned = samples(file.get_tensor(IDS), file.get_tensor(LABELS))
            reads_alike = file.metadata()["pixel_rule"] == pixel_rule
    except (SafetensorError, ValueError, KeyError):
        learned = None
    present = samples(ids, labels)
    if learned is None or not learned <= present:
        if tidy:
            delete(solo_file(home))
        return None
    return about if reads_alike and len(present) <= MOST_GROWTH * len(learned) else None


def samples(ids: np.ndarray, labels: np.ndarray) -> set[tuple[int, int]]:
    return set(zip(ids.view(np.int64).tolist(), labels.tolist(), strict=True))


def delete_own_results(home: SiloHome) -> None:
    """All that the silo has worked out from its images alone: its solo model, and features."""
    delete(solo_file(home))
    delete(home.solo / f"{FEATURES}.safetensors")
    delete(home.held_change)
    ModelStore(home).discard(FEATURES)
