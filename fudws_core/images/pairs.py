"""Listing a site for segmentation: each image with its mask, as the description says."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from fudws_core.errors import suggest
from fudws_core.images.classes import class_key
from fudws_core.images.decode import file_decoder
from fudws_core.images.description import Description
from fudws_core.images.listing import Decoded, Listing, Resize, fingerprint
from fudws_core.images.mask_files import add_mask, value_of
from fudws_core.images.patterns import matching
from fudws_core.images.problems import Kind, Problem
from fudws_core.images.reading import list_files
from fudws_core.images.site_files import SiteFiles
from fudws_core.images.words import IMAGE_WORDS, MASK_WORDS, side_of, some, words_of

Words = tuple[str, ...]


def list_pairs(files: SiteFiles, description: Description, classes: Sequence[str]) -> Listing:
    if faults := list(_faults_in(description, classes)):
        return Listing(problems=[Kind.DESCRIPTION.at(files.folder, fault) for fault in faults])
    left_out = matching(description.leave_out, files.images)
    masks = matching(description.masks, files.images.keys() - left_out)
    tables = [table.model_copy(update={"label": []}) for table in description.tables]
    changes = {"leave_out": [*description.leave_out, *description.masks], "tables": tables}
    listing = list_files(files, description.model_copy(update=changes), label=classes[0])
    listing.description = description
    for pattern in description.masks:
        listing.left_out.pop(f"matching {pattern}", None)

    found = pair([name for name in files.images if name not in masks], sorted(masks))
    paired = {mask for own in found.values() for mask in own}
    for mask in sorted(masks.keys() - paired):
        if description.missing == "problem":
            listing.problems.append(Kind.NO_IMAGE.at(mask))
        else:
            listing.left_out["as masks without an image"] += 1
    # The cache holds class numbers, so it must be renewed when their meaning changes.
    meaning, entries = ascii((classes, description.mask_values)).encode(), []
    listing.masks = mask_of = {}
    for entry in listing.entries:
        if len(own := found.get(entry.file, [])) == 1:
            mask_of[entry.file] = own[0]
            stamp = fingerprint(f"{entry.stamp} {files.images[own[0]]}".encode(), meaning)
            entries.append(entry._replace(stamp=stamp))
        elif own:
            listing.problems.append(Kind.TWO_MASKS.at(entry.file, some(own)))
        elif description.unlisted == "problem":
            listing.problems.append(Kind.NO_MASK.at(entry.file))
        else:
            listing.left_out["as they have no mask"] += 1

    def with_mask(name: str, image: Decoded, resize: Resize) -> Decoded | Problem:
        mask = mask_of[name]
        return add_mask(files.folder / mask, mask, image, resize, classes, description.mask_values)

    listing.entries, listing.decode = entries, file_decoder(files.folder, entries, with_mask)
    return listing


def _faults_in(description: Description, classes: Sequence[str]) -> Iterator[str]:
    if description.archive:
        yield "segmentation reads image files, and no archive"
    for value, name in description.mask_values.items():
        try:
            value_of(value)
        except ValueError:
            yield f"'{value}' in mask-values is no whole number, nor a colour such as #ff0000"
        if class_key(name) not in map(class_key, classes):
            yield f"'{name}' in mask-values is no class. {suggest(name, classes)}"


def pair(images: Collection[str], masks: Sequence[str]) -> dict[str, list[str]]:
    """Image -> its masks. A mask is named as its image is, perhaps with more words at the end."""
    by_stem, found = defaultdict(list), defaultdict(list)
    for image in images:
        by_stem[_stem(image)].append(image)
    for mask in masks:
        stem = _stem(mask)
        # A number that follows at once, as in scan_1 and scan_1_2, makes it another image's.
        ends = (end for end in range(len(stem), 0, -1) if not "".join(stem[end:][:1]).isdecimal())
        alike = next((by_stem[stem[:end]] for end in ends if stem[:end] in by_stem), [])
        alike = alike if stem else by_stem[()]
        beside = [image for image in alike if _place(image) == _place(mask)]
        for image in beside or (alike if len(alike) == 1 and _on_one_side(alike[0], mask) else []):
            found[image].append(mask)
    return found


def _stem(name: str) -> Words:
    """Without the words for an image or a mask, and nnU-Net's number of the first channel."""
    stem = re.sub(r"(_0000)?\.\w+$" if "imagesT" in name else r"\.\w+$", "", name.split("/")[-1])
    # An annotator, as in x_1stHO.
    words = words_of(re.sub(r"(?<=[-_ ])\d(st|nd|rd|th)", "by", stem))
    # In x_mask_1, the number counts the masks.
    if len(words) > 2 and words[-2] in MASK_WORDS and words[-1].isdecimal():
        words = words[:-1] if set(words[:-2]) - IMAGE_WORDS - MASK_WORDS else words
    return tuple(w for w in words if w not in IMAGE_WORDS | MASK_WORDS and not side_of(w))


def _place(name: str) -> Words:
    words = (word for folder in name.split("/")[:-1] for word in words_of(folder))
    return tuple(side_of(w) or w for w in words if w not in IMAGE_WORDS | MASK_WORDS)


def _on_one_side(image: str, mask: str) -> bool:
    """False if they lie on different sides of the split."""
    sides = [{"train", "test", "tr", "ts"}.intersection(_place(name)) for name in (image, mask)]
    return sides[0] == sides[1] or not all(sides)
