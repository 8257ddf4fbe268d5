"""From any sample values to the 8-bit RGB square that a model sees."""

import threading
from contextlib import AbstractContextManager, nullcontext

import numpy as np
from PIL import Image

from fudws_core.images.grey import Scale, is_nearly_flat, scale_by_brightest, scale_for, spread
from fudws_core.images.listing import Content, Decoded, Resize, fingerprint
from fudws_core.images.problems import ImageRefused, Kind

RESIZE = (
    "The whole image is scaled to a square with antialiased {interpolation} interpolation, "
    "without cropping or padding."
)
MAX_PIXELS = 50_000_000
LARGE_PIXELS = 8_000_000
MOST_MASK_COLOURS = 4
NO_PIXELS = np.empty((0, 0, 3), np.uint8)

_one_large_image = threading.Lock()


def room_for(width: int, height: int) -> AbstractContextManager[object]:
    """Bounds memory: refuses an image beyond the limit, and admits large ones one at a time."""
    if width * height > MAX_PIXELS:
        raise ImageRefused(Kind.TOO_LARGE, f"{width} x {height} is over {MAX_PIXELS:,} pixels")
    return _one_large_image if width * height > LARGE_PIXELS else nullcontext()


def finish(image: Image.Image, resize: Resize) -> Decoded:
    """The id is taken first, so it depends on neither the file format nor the resizing."""
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion clips these to white
        return finish_values(np.asarray(image), resize)
    rgb = _to_rgb(image)
    is_like_mask = len(rgb.getcolors(MOST_MASK_COLOURS) or ()) > 1
    return Decoded(Content(_id_of(rgb), is_like_mask=is_like_mask), _resized(rgb, resize), rgb.size)


def finish_values(values: np.ndarray, resize: Resize) -> Decoded:
    if values.dtype == np.uint8:
        return finish(Image.fromarray(values), resize)
    by_brightest = spread(values, *scale_by_brightest(values))
    scale = scale_for(values, resize.grey)
    return finish_deep(spread(values, *scale), by_brightest, resize, scale)


def finish_deep(
    shown: np.ndarray, by_brightest: np.ndarray, resize: Resize, scale: Scale | None
) -> Decoded:
    """An image keeps its id, and so its side of the split, whichever grey rule shows it."""
    rgb = _to_rgb(Image.fromarray(shown))
    # Unless that rule would flatten it, and different images would share an id.
    is_same = np.array_equal(shown, by_brightest) or is_nearly_flat(by_brightest)
    known_by = rgb if is_same else _to_rgb(Image.fromarray(by_brightest))
    return Decoded(Content(_id_of(known_by)), _resized(rgb, resize), rgb.size, scale)


def _id_of(rgb: Image.Image) -> int:
    return fingerprint(repr(rgb.size).encode(), rgb.tobytes())


def _resized(rgb: Image.Image, resize: Resize) -> np.ndarray:
    if not resize.size:
        return NO_PIXELS
    method = Image.Resampling[resize.interpolation.upper()]
    return np.asarray(rgb.resize((resize.size, resize.size), method))


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        image = image.convert("RGBA")
        # The colour under a wholly transparent pixel is arbitrary, and often hides a drawing.
        image.paste("white", mask=image.getchannel("A").point(lambda alpha: 255 * (alpha == 0)))
    return image if image.mode == "RGB" else image.convert("RGB")
