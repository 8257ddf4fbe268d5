"""A contact sheet with a row for each class, as the model will see it."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from fudws_core.errors import count_of
from fudws_core.images.classes import class_key
from fudws_core.images.listing import Contents, Decoded, Listing, Resize
from fudws_core.images.mask_files import PALETTE

COLUMNS, MOST_ROWS = 10, 100
TILE, GAP, CAPTION = 112, 4, 26


def draw_preview(
    listing: Listing, contents: Contents, classes: Sequence[str], resize: Resize, out: Path
) -> None:
    by_class = defaultdict(list)
    # In order of id, which mixes folders and patients.
    for at in sorted(contents, key=contents.__getitem__):
        marked = [name for n, name in enumerate(classes) if n and contents[at].mask_has(n)]
        for name in marked or listing.classes_of(listing.entries[at]):
            by_class[class_key(name)].append(at)
    known = classes if listing.masks else listing.class_names
    names = [name for name in known if class_key(name) in by_class][:MOST_ROWS]
    shown = sorted({at for name in names for at in by_class[class_key(name)][:COLUMNS]})
    decoded = dict(zip(shown, listing.decode(shown, resize), strict=True))

    size = GAP + COLUMNS * (TILE + GAP), len(names) * (CAPTION + TILE) + GAP
    sheet = Image.new("RGB", size, "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(15)
    for row, name in enumerate(names):
        top, own = row * (CAPTION + TILE), by_class[class_key(name)]
        draw.text((GAP, top + 6), f"{name} ({count_of(len(own), 'image')})", "black", font)
        for column, at in enumerate(own[:COLUMNS]):
            if isinstance(image := decoded[at], Decoded):
                tile = Image.fromarray(_overlaid(image.pixels)).resize(
                    (TILE, TILE), _method(resize.size)
                )
                sheet.paste(tile, (GAP + column * (TILE + GAP), top + CAPTION))
    sheet.save(out, "PNG")


def _overlaid(pixels: np.ndarray) -> np.ndarray:
    """A mask tints its image."""
    if pixels.shape[2] == 3:
        return pixels
    image, mask = pixels[..., :3], pixels[..., 3]
    return np.where(mask[..., None] > 0, 0.6 * image + 0.4 * PALETTE[mask], image).astype(np.uint8)


def _method(size: int) -> Image.Resampling:
    """A small model's pixels stay blocks, so that one sees how little it gets."""
    return Image.Resampling.NEAREST if size < TILE else Image.Resampling.BILINEAR
