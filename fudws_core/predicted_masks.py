"""A model's masks as PNG files, each of its image's own size."""

import io
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from fudws_core.errors import FudwsError
from fudws_core.files import write_atomically
from fudws_core.images.mask_files import PALETTE
from fudws_core.records import Record


class PredictedMask(Record):
    file: str
    mask: str
    # The share of the image's pixels that each class has.
    shares: dict[str, float]


def places_for(files: Sequence[Path], out: Path | None) -> list[Path]:
    """In folders as the images are."""
    if out is None:
        raise FudwsError("This model segments. Give --out a new folder for its masks.")
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise FudwsError(f"{out} is not empty, and true masks could be lost. Give a new folder.")
    whole = [Path(os.path.abspath(file)) for file in files]
    common = os.path.commonpath([file.parent for file in whole] or [out])
    places: dict[Path, Path] = {}
    for file in whole:
        # A DICOM file's name may end in a number, which tells it from the others.
        name = file.name if file.suffix[1:].isdecimal() else file.stem
        place = out / file.parent.relative_to(common) / f"{name}.png"
        if place in places:
            raise FudwsError(
                f"{places[place]} and {file} would have one mask. Give each by itself."
            )
        places[place] = file
    return list(places)


def write_masks(
    files: Sequence[Path],
    places: Sequence[Path],
    outputs: Iterable[tuple[Tensor, tuple[int, int]]],
    classes: list[str],
) -> list[PredictedMask]:
    """`outputs` has each image's logits, and its width and height."""
    written = []
    for file, place, (logits, (width, height)) in zip(files, places, outputs, strict=True):
        whole = F.interpolate(logits[None], (height, width), mode="bilinear")[0]
        mask = whole.max(0).indices.numpy().astype(np.uint8)
        image, content = Image.fromarray(mask), io.BytesIO()
        image.putpalette(PALETTE.tobytes())
        image.save(content, "PNG")
        write_atomically(place, content.getvalue(), durable=False)
        counts = np.bincount(mask.ravel(), minlength=len(classes))
        shares = dict(zip(classes, (counts / mask.size).tolist(), strict=True))
        written.append(PredictedMask(file=str(file), mask=str(place), shares=shares))
    return written
