"""From any sample values to the 8-bit RGB square that a model sees."""

import threading
from contextlib import AbstractContextManager, nullcontext

import numpy as np
from PIL import Image

from fudws_core.images.listing import NO_PATIENT, Decoded, Resize, fingerprint
from fudws_core.images.problems import ImageRefused, Kind

RESIZE = (
    "The whole image is scaled to a square with antialiased {interpolation} interpolation, "
    "without cropping or padding."
)
MAX_PIXELS = 50_000_000
LARGE_PIXELS = 8_000_000
BIT_DEPTHS = (8, 10, 12, 14, 16)

_one_large_image = threading.Lock()


def room_for(width: int, height: int) -> AbstractContextManager[object]:
    """Bounds memory: refuses an image beyond the limit, and admits large ones one at a time."""
    if width * height > MAX_PIXELS:
        raise ImageRefused(Kind.TOO_LARGE, f"{width} x {height} is over {MAX_PIXELS:,} pixels")
    return _one_large_image if width * height > LARGE_PIXELS else nullcontext()


def finish(image: Image.Image, resize: Resize, patient: int = NO_PATIENT) -> Decoded:
    """The id is taken first, so it depends on neither the file format nor the resizing."""
    rgb = _to_rgb(image)
    content = fingerprint(repr(rgb.size).encode(), rgb.tobytes())
    resized = rgb.resize((resize.size, resize.size), Image.Resampling[resize.interpolation.upper()])
    return Decoded(content, patient, np.asarray(resized))


def to_8_bits(values: np.ndarray) -> np.ndarray:
    """Files do not say how many of their 16 bits are in use, so the brightest value decides."""
    if values.dtype == np.uint8:
        return values
    low, high = float(values.min()), float(values.max())
    if not np.isfinite([low, high]).all():
        raise ImageRefused(Kind.UNREADABLE, "some values are not finite numbers")
    if values.dtype.kind in "fb" and low >= 0 and high <= 1:
        return spread(values, 0, 1)
    whole = values.dtype.kind != "f" or np.array_equal(values, values.round())
    if whole and low >= 0 and high < 2 ** BIT_DEPTHS[-1]:
        return spread(values, 0, next(2**bits - 1 for bits in BIT_DEPTHS if high < 2**bits))
    return spread(values, low, high)


def spread(values: np.ndarray, black: float, white: float) -> np.ndarray:
    """Map black..white to 0..255. In place on one copy, since images can be large."""
    scaled = values.astype(np.float32)
    scaled -= black
    scaled *= 255 / ((white - black) or 1)
    return scaled.clip(0, 255, out=scaled).round(out=scaled).astype(np.uint8)


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion clips these to white
        image = Image.fromarray(to_8_bits(np.asarray(image)))
    if image.has_transparency_data:
        image = image.convert("RGBA")
        # The colour under a wholly transparent pixel is arbitrary, and often hides a drawing.
        image.paste("white", mask=image.getchannel("A").point(lambda alpha: 255 * (alpha == 0)))
    return image if image.mode == "RGB" else image.convert("RGB")
