"""From a mask as people save it to a class for each pixel. See docs/segmentation.md."""

from collections.abc import Mapping, Sequence
from colorsys import hsv_to_rgb
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from fudws_core.images.classes import class_key
from fudws_core.images.decode import FORMATS, or_problem
from fudws_core.images.listing import Decoded, Resize, fingerprint
from fudws_core.images.pixels import room_for
from fudws_core.images.problems import ImageRefused, Kind, Problem
from fudws_core.images.words import some

# A bit for each class must fit one word of the cache's index.
MOST_CLASSES = 64
# A mask with more values than this has been blurred or compressed.
MOST_PLAIN_VALUES = 8
# With no more than these, 255 beside a small value marks pixels that nobody has judged.
MOST_VALUES_BESIDE_VOID = 4
DEEP_WHITE = 2**16 - 1
# JPEG leaves whole blocks up to this far from black and white.
JPEG_NOISE = 16
# A colour counts as this plus its 24 bits, which keeps it apart from any grey value.
COLOUR = 1 << 24
# Black, and then hues that lie far apart.
HUES = (hsv_to_rgb((1 / 3 + 0.382 * step) % 1, 1, 255) for step in range(MOST_CLASSES - 1))
PALETTE = np.array([(0, 0, 0), *HUES], np.uint8)


def add_mask(
    path: Path,
    name: str,
    image: Decoded,
    resize: Resize,
    classes: Sequence[str],
    named: Mapping[str, str],
) -> Decoded | Problem:
    mask = or_problem(name, lambda: read_mask(path, image.size, classes, named))
    if isinstance(mask, Problem):
        return mask
    present = np.flatnonzero(np.bincount(mask.ravel())).tolist()
    content = image.content._replace(
        is_like_mask=False,
        # Without its top bit, as it stands for the image's label.
        mask=fingerprint(mask.tobytes()) >> 1,
        mask_classes=sum(1 << position for position in present),
    )
    if not resize.size:
        return image._replace(content=content)
    pixels = np.dstack([image.pixels, resized(mask, present, resize.size)])
    return image._replace(content=content, pixels=pixels)


def resized(mask: np.ndarray, present: list[int], size: int) -> np.ndarray:
    """Each new pixel gets the class that covers most of it."""
    areas = (Image.fromarray((mask == position).astype(np.float32)) for position in present)
    shares = [np.asarray(area.resize((size, size), Image.Resampling.BILINEAR)) for area in areas]
    return np.array(present, np.uint8)[np.argmax(shares, 0)]


def read_mask(
    path: Path, size: tuple[int, int], classes: Sequence[str], named: Mapping[str, str]
) -> np.ndarray:
    with Image.open(path, formats=(*FORMATS, "GIF")) as file, room_for(*file.size):
        if (frames := getattr(file, "n_frames", 1)) > 1:
            raise ImageRefused(Kind.VOLUME, f"{frames} frames")
        ImageOps.exif_transpose(file, in_place=True)
        if file.size != size:
            sizes = "it is {} x {}, and the image {} x {}".format(*file.size, *size)
            raise ImageRefused(Kind.MASK_SIZE, sizes)
        values = values_in(file, len(classes), by_colour=any(key.startswith("#") for key in named))
        if file.format == "JPEG" and 0 < values.max() <= 127:
            raise ImageRefused(Kind.MASK_VALUE, "JPEG changes small values into others")
    return as_named(values, classes, named) if named else as_usual(values, len(classes))


def values_in(file: Image.Image, count: int, by_colour: bool) -> np.ndarray:
    if file.mode.startswith(("I", "F")):
        values = np.asarray(file)
        if file.mode == "F" and 0 <= values.min() <= values.max() <= 1 and (values % 1).any():
            values = values * 255
        return np.rint(values / 257 if values.max() == DEEP_WHITE else values).astype(np.int64)
    red, green, blue, alpha = np.moveaxis(np.asarray(file.convert("RGBA"), np.int64), 2, 0)
    values = np.where(
        (red == green) & (green == blue), red, COLOUR + (red << 16 | green << 8 | blue)
    )
    if file.mode == "P" and not by_colour and has_class_palette(file, values, alpha, count):
        return np.asarray(file, np.int64)
    if alpha.min() == alpha.max() and (alpha.any() or np.ptp(values)):
        return values
    # It is drawn on a transparent layer: in black, or else in colours.
    if not (drawn := alpha[values > 0]).any():
        return alpha * 255 // max(1, alpha.max())
    return values * (alpha > drawn.max() // 2)


def has_class_palette(file: Image.Image, values: np.ndarray, alpha: np.ndarray, count: int) -> bool:
    """A program that picks a palette by itself puts the colours that it finds in any order."""
    indices, palette = np.asarray(file), np.reshape(file.getpalette() or [], (-1, 3))
    has_colours = values.max() >= COLOUR or (
        np.ptp(palette, axis=1).any() and indices.max() < count
    )
    is_blank = (values == 0) | (alpha == 0)
    starts_blank = (
        not indices[is_blank].any() and (is_blank | (values < COLOUR))[indices == 0].all()
    )
    return bool(has_colours and starts_blank and len(palette) >= count)


def as_usual(values: np.ndarray, count: int) -> np.ndarray:
    found = np.unique(values)
    if found[0] >= 0 and found[-1] < count:
        return values.astype(np.uint8)
    odd = found[(found < 0) | (found >= count)]
    if count == 2 and len(odd) == 1 and odd[0] >= COLOUR and 1 not in found:
        return (values > 0).astype(np.uint8)
    if count == 2 and is_up_to_white(found):
        return is_white(values, found).astype(np.uint8)
    raise unknown(odd.tolist())


def is_up_to_white(found: np.ndarray) -> bool:
    return found[0] >= 0 and 127 < found[-1] <= 255


def is_white(values: np.ndarray, found: np.ndarray) -> np.ndarray:
    """The greys of a soft edge fill no area. One that does means something else."""
    odd, noise = solid_values(values), JPEG_NOISE if len(found) > MOST_PLAIN_VALUES else 0
    # So does a class number, however thin its lines.
    if len(found) <= MOST_VALUES_BESIDE_VOID:
        odd = np.union1d(odd, found[found < JPEG_NOISE])
    if len(odd := odd[(odd > noise) & (odd < 255 - noise)]):
        raise unknown(odd.tolist())
    return values > 127


def unknown(values: list[int]) -> ImageRefused:
    spellings = (f"#{value - COLOUR:06x}" if value >= COLOUR else value for value in values)
    return ImageRefused(Kind.MASK_VALUE, some(spellings))


def solid_values(values: np.ndarray) -> np.ndarray:
    """Those that fill a square of 3 x 3 pixels somewhere."""
    across = (values[:, :-2] == values[:, 1:-1]) & (values[:, 2:] == values[:, 1:-1])
    down = (values[:-2] == values[1:-1]) & (values[2:] == values[1:-1])
    return np.unique(values[1:-1, 1:-1][across[:-2] & across[1:-1] & across[2:] & down[:, 1:-1]])


def as_named(values: np.ndarray, classes: Sequence[str], named: Mapping[str, str]) -> np.ndarray:
    positions = {class_key(name): at for at, name in enumerate(classes)}
    meanings = {0: 0} | {value_of(key): positions[class_key(name)] for key, name in named.items()}
    found, places = np.unique(values, return_inverse=True)
    if meanings.keys() == {0, 255} and is_up_to_white(found):
        return np.where(is_white(values, found), meanings[255], meanings[0]).astype(np.uint8)
    if odd := [value for value in found.tolist() if value not in meanings]:
        raise unknown(odd)
    return np.array([meanings[value] for value in found.tolist()], np.uint8)[places]


def value_of(text: str) -> int:
    """Raises ValueError unless it is a whole number or a colour such as #ff0000."""
    if not text.startswith("#"):
        return 255 if int(text) == DEEP_WHITE else int(text)
    red, green, blue = bytes.fromhex(text[1:])
    return red if red == green == blue else COLOUR + int(text[1:], 16)
