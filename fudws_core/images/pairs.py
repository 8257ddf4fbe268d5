"""Listing a site for segmentation: each image with its mask, as the description says."""

from collections.abc import Iterator, Sequence

from fudws_core.errors import suggest
from fudws_core.images.classes import class_key
from fudws_core.images.decode import file_decoder
from fudws_core.images.description import Description
from fudws_core.images.listing import Decoded, Listing, Resize, fingerprint
from fudws_core.images.mask_files import add_mask, value_of
from fudws_core.images.pairing import LABEL_WORDS, pair
from fudws_core.images.patterns import matching
from fudws_core.images.problems import Kind, Problem
from fudws_core.images.reading import list_files
from fudws_core.images.site_files import SiteFiles
from fudws_core.images.words import letters_of, some


def list_pairs(files: SiteFiles, description: Description, classes: Sequence[str]) -> Listing:
    if faults := list(_faults_in(description, classes)):
        return Listing(problems=[Kind.DESCRIPTION.at(files.folder, fault) for fault in faults])
    left_out = matching(description.leave_out, files.images)
    masks = matching(description.masks, files.images.keys() - left_out)
    tables = [table.model_copy(update={"label": []}) for table in description.tables]
    changes = {"leave_out": [*description.leave_out, *description.masks], "tables": tables}
    listing = list_files(files, description.model_copy(update=changes), "segmentation")
    listing.description = description
    for pattern in description.masks:
        listing.left_out.pop(f"matching {pattern}", None)

    found = pair(files.images.keys() - masks - left_out.keys(), masks)
    unpaired = masks.keys() - {mask for own in found.values() for mask in own}
    # An image that is left out takes its mask along.
    gone = [n for n in left_out if not letters_of("/".join(n.split("/")[-2:])) & LABEL_WORDS]
    for mask in sorted(unpaired.difference(*pair(gone, unpaired).values())):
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
            entries.append(entry._replace(label=classes[0], stamp=stamp))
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
