"""Which mask is which image's, by their names."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator

from fudws_core.images.words import (
    IMAGE_WORDS,
    MASK_WORDS,
    TEST,
    TRAIN,
    VALIDATION,
    vocabulary,
    words_of,
)

Words = tuple[str, ...]
# Where masks are expected, more words can be taken for them.
LABEL_WORDS = MASK_WORDS | vocabulary("ground ann labeled labelled")
SIDES = {
    **dict.fromkeys([*TRAIN, "tr"], "train"),
    **dict.fromkeys([*TEST, "ts"], "test"),
    **dict.fromkeys(VALIDATION, "val"),
}


def pair(images: Collection[str], masks: Collection[str]) -> dict[str, list[str]]:
    """Image -> its masks. A mask that could be either of two images' is neither's."""
    indexes = [_index(images, spelling) for spelling in (_words, _plain, _bare)]
    mask_places = {*map(place_of, masks)}
    in_place, found = _index(images, place_of), defaultdict(list)
    for mask in sorted(masks):
        place = place_of(mask)
        # A file called just mask.png goes with the one image of its folder.
        candidates = in_place.get(place, []) if not _plain(mask) else []
        for index, name in _names_to_try(mask, indexes):
            alike = index.get(name, [])
            if place in in_place:
                alike = [image for image in alike if place_of(image) == place]
            else:
                alike = [
                    i for i in alike if place_of(i) not in mask_places and _on_one_side(i, mask)
                ]
            if alike:
                candidates = alike
                break
        if len(candidates) == 1:
            found[candidates[0]].append(mask)
    return found


def with_annot_apart(folder: str) -> str:
    """As in CamVid's trainannot."""
    return re.sub("(?<=[a-z])annot", " annot", folder)


def place_of(name: str) -> Words:
    """Its folders, without the words that tell images from masks."""
    folders = with_annot_apart(name.rpartition("/")[0])
    words = (word for word in words_of(folders) if word not in IMAGE_WORDS | LABEL_WORDS)
    return tuple(SIDES.get(word, word) for word in words)


def _index(images: Collection[str], key: Callable[[str], Words]) -> dict[Words, list[str]]:
    index = defaultdict(list)
    for image in images:
        index[key(image)].append(image)
    return index


def _names_to_try(
    mask: str, indexes: list[dict[Words, list[str]]]
) -> Iterator[tuple[dict[Words, list[str]], Words]]:
    """From the closest likeness to the loosest."""
    exact, *loose = indexes
    yield exact, (words := _words(mask))
    plain, names = _plain(mask), [_plain(mask)]
    # In x_mask_1, the number counts the masks.
    if len(plain) > 1 and words[-2] in LABEL_WORDS and words[-1].isdecimal():
        names.append(plain[:-1])
    # More words may follow. A number that follows at once, as in scan_1_2, is another image's.
    names += [plain[:end] for end in range(len(plain) - 1, 0, -1) if not plain[end].isdecimal()]
    yield from ((index, name) for name in names for index in loose)


def _words(name: str) -> Words:
    stem = re.sub(r"\.\w+$", "", name.rpartition("/")[2])
    # An annotator, as in x_1stHO.
    return words_of(re.sub(r"(?<=[-_ ])\d(st|nd|rd|th)", "by", stem))


def _plain(name: str) -> Words:
    return tuple(word for word in _words(name) if word not in IMAGE_WORDS | LABEL_WORDS)


def _bare(image: str) -> Words:
    """Without nnU-Net's number of the first channel, or a side, at its end."""
    words = _plain(image)
    return words[:-1] if len(words) > 1 and words[-1] in {"0000", *SIDES} else words


def _on_one_side(image: str, mask: str) -> bool:
    sides = [{*SIDES.values()}.intersection(place_of(name)) for name in (image, mask)]
    return sides[0] == sides[1] or not all(sides)
