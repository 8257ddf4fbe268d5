"""A site's description for segmentation: which files are masks, and whose the images are."""

import re
from collections.abc import Collection

from fudws_core.images.description import Description
from fudws_core.images.inference.findings import Findings
from fudws_core.images.inference.masks import doubt_augmented
from fudws_core.images.inference.site import patients_and_sides
from fudws_core.images.pairs import pair
from fudws_core.images.patterns import matching
from fudws_core.images.site_files import SiteFiles
from fudws_core.images.words import (
    IMAGE_WORDS,
    MASK_WORDS,
    letters_of,
    side_of,
    vocabulary,
    words_of,
)

# These are drawn from an image and its mask, or from the image alone.
PICTURES = vocabulary("overlay overlays superpixels thumb thumbs thumbnail thumbnails previews")


def infer_for_segmentation(files: SiteFiles, findings: Findings) -> Description:
    for pattern in _patterns_with(PICTURES, files.images):
        findings.leave_out[pattern] = "They are neither images nor masks."
    names = sorted(files.images.keys() - matching([*findings.leave_out], files.images))
    patterns = _patterns_with(MASK_WORDS, names)
    masks = matching(patterns, names)
    images = [name for name in names if name not in masks]
    if names and not masks:
        findings.doubt(
            names[0],
            "nothing shows which files are masks. Put them in a folder masks/ beside images/, or "
            'give their pattern, as in masks = ["**/*_m.png"]',
        )
    images = _without_unmasked_tests(images, pair(images, list(masks)), findings)
    description = patients_and_sides(files, images, findings)
    changes: dict[str, object] = {"masks": patterns, "leave_out": [*findings.leave_out]}
    # The folders of the Decathlon and of nnU-Net.
    if any("imagesTs/" in name for name in images) and not description.tables:
        changes |= {"paths": ["**/images{split}/*"], "held_out": ["Ts"]}
    elif not (description.tables or description.paths):
        doubt_augmented(images, findings)
    return description.model_copy(update=changes)


def _patterns_with(words: frozenset[str], names: Collection[str]) -> list[str]:
    """For the folders, and else the files, that have one of these words. No pattern fits all."""
    folders = {folder for name in names for folder in name.split("/")[:-1]}
    patterns = [f"**/{folder}/**" for folder in sorted(folders) if letters_of(folder) & words]
    # A folder such as "lesion segmentation" holds images too.
    patterns = [own for own in patterns if not _holds_images(matching([own], names), names)]
    found = matching(patterns, names)
    for name in (name.rpartition("/")[2] for name in names if name not in found):
        for word in words.intersection(words_of(name)):
            if spelt := re.search(rf"(^|[-_. ]?)({word})", name, re.IGNORECASE):
                patterns.append(f"**/{'*' if spelt.start() else ''}{spelt[0]}*.*")
    return [own for own in dict.fromkeys(patterns) if len(matching([own], names)) < len(names)]


def _holds_images(inside: Collection[str], names: Collection[str]) -> bool:
    folders = {name.rpartition("/")[0].rpartition("/")[2] for name in inside}
    has_image_folder = any(
        letters_of(f) & IMAGE_WORDS and not letters_of(f) & MASK_WORDS for f in folders
    )
    return len(inside) == len(names) or has_image_folder


def _without_unmasked_tests(
    images: list[str], paired: Collection[str], findings: Findings
) -> list[str]:
    """A challenge's test images come without masks. Others that have none stay a problem."""
    folders = {folder for name in images for folder in name.split("/")[:-1]}
    for folder in sorted(name for name in folders if name == "imagesTs" or side_of(name) == "test"):
        inside = matching([pattern := f"**/{folder}/**"], images)
        if paired and not any(name in paired for name in inside):
            findings.leave_out[pattern] = "These test images have no masks."
    left_out = matching([*findings.leave_out], images)
    return [name for name in images if name not in left_out]
