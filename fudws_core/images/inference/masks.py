"""Files that go with an image and are not themselves one to classify: masks, thumbnails, copies."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection

from fudws_core.errors import count_of
from fudws_core.images.classes import class_key
from fudws_core.images.inference.findings import Findings
from fudws_core.images.patterns import matching
from fudws_core.images.site_files import stem_of
from fudws_core.images.words import (
    IMAGE_WORDS,
    MASK_WORDS,
    SURELY_MASKS,
    letters_of,
    some,
    vocabulary,
    words_of,
)

# Whole folder names, without spaces or numbers.
NOT_DATA = vocabulary(
    "viewer dicomviewer ihepdi icons thumbnails thumbs previews docs figures unlabeled unlabelled"
)
AUGMENTED = re.compile(
    r"(?<![a-z])(aug|augmented|[hv]?flip|flipped|rot|rotated?|mirrored)(?![a-z])"
)
ARE_MASKS = "They are masks or annotations of other images."
ANY_MASK_WORD = re.compile("|".join(sorted(MASK_WORDS)), re.IGNORECASE)


def leave_out_companions(images: Collection[str], findings: Findings) -> list[str]:
    """Returns the images that remain."""
    for leave_out in (_leave_out_folders, _leave_out_files):
        leave_out(images, findings)
        left_out = matching([*findings.leave_out], images)
        images = [name for name in images if name not in left_out]
    return list(images)


def _leave_out_folders(images: Collection[str], findings: Findings) -> None:
    names = {
        part for folder in {n.rpartition("/")[0] for n in images} for part in folder.split("/")
    }
    # mask and no_mask are classes.
    has_opposite = any(
        letters_of(n) & MASK_WORDS and letters_of(n) & {"no", "without"} for n in names
    )
    suspects = {}
    for folder in sorted(name for name in names if class_key(name) not in findings.classes):
        pattern = f"**/{folder}/**"
        if "".join(word for word in words_of(folder) if word.isalpha()) in NOT_DATA:
            findings.leave_out[pattern] = "That folder holds no labelled images."
        elif letters_of(folder) & MASK_WORDS and not has_opposite:
            inside = matching([pattern], images)
            if len(inside) < len(images):
                suspects[folder] = inside
    if not suspects:
        return
    suspected = {name for inside in suspects.values() for name in inside}
    stems = {_plain(name) for name in images if name not in suspected}
    for folder, inside in suspects.items():
        if _have_images(inside, stems):
            findings.leave_out[f"**/{folder}/**"] = ARE_MASKS
        elif letters_of(folder) & SURELY_MASKS:
            findings.doubt(
                folder,
                f'it may hold masks (add "**/{folder}/**" to leave-out) or images to classify',
            )


def pattern_for_word(word: str, file_name: str) -> str:
    """For all files that have the word, spelt and set off as this one has it."""
    found = re.search(rf"(^|[-_. ]?)({word})", file_name, re.IGNORECASE)
    return f"**/{'*' if found.start() else ''}{found[0]}*.*" if found else ""


def _leave_out_files(images: Collection[str], findings: Findings) -> None:
    by_pattern = defaultdict(list)
    for name in images:
        stem = name.rpartition("/")[2]
        if ANY_MASK_WORD.search(stem) and MASK_WORDS.intersection(words_of(stem)):
            word = next(word for word in words_of(stem) if word in MASK_WORDS)
            if pattern := pattern_for_word(word, stem):
                by_pattern[pattern, word].append(name)
    if not by_pattern:
        return
    suspected = {name for names in by_pattern.values() for name in names}
    stems = {_plain(name) for name in images if name not in suspected}
    for (pattern, word), names in by_pattern.items():
        is_class = all(word in words_of(name.rpartition("/")[0]) for name in names)
        if is_class or not stems:
            continue
        if _have_images(names, stems):
            findings.leave_out[pattern] = ARE_MASKS
        elif word in SURELY_MASKS:
            findings.doubt(
                names[0],
                f'this may be a mask (add "{pattern}" to leave-out) or an image to classify',
            )


def _plain(name: str) -> tuple[str, ...]:
    return tuple(word for word in words_of(stem_of(name)) if word not in IMAGE_WORDS)


def _have_images(masks: Collection[str], stems: set[tuple[str, ...]]) -> bool:
    """Whether most begin with the name of an image, once the word for a mask is taken out."""
    paired = 0
    for name in masks:
        words = tuple(word for word in _plain(name) if word not in MASK_WORDS)
        paired += any(words[:end] in stems for end in range(len(words) + 1))
    return 2 * paired > len(masks)


def doubt_companions(images: Collection[str], findings: Findings) -> None:
    """Many files named as another plus one ending are more likely made from it than new images."""
    stems = {name: name.rpartition(".")[0] or name for name in images}
    counts = Counter(stems.values())
    endings, examples = Counter[str](), {}
    for name, stem in stems.items():
        if counts[stem] > 1 and not name.rpartition(".")[2].isdecimal():
            ending = name[len(stem) :]
        elif (cut := re.search(r"[-_ .]?[a-zA-Z]+\d*$|[-_ ][a-zA-Z][-\w]*$", stem[-24:])) and (
            shorter := stem.removesuffix(cut[0])
        ) in counts:
            ending = name[len(shorter) :]
        else:
            continue
        endings[ending] += 1
        examples[ending] = name
    for ending, count in endings.most_common(1):
        if count > 1 and 10 * count >= len(images):
            findings.doubt(
                examples[ending],
                f"{count_of(count, 'file')} are named like another, but end in '{ending}'. "
                f'They may be masks or copies (add "**/*{ending}" to leave-out), '
                "or images of their own",
            )


def doubt_augmented(images: Collection[str], findings: Findings) -> None:
    """With no patients or split to keep them together, an image's copies land on both sides."""
    found = (AUGMENTED.search(name.rpartition("/")[2].lower()) for name in images)
    words = Counter(match[0] for match in found if match)
    if words.total() < max(2, len(images) / 10):
        return
    question = (
        f"{count_of(words.total(), 'file')} have {some(words)} in their names. They may be altered "
        "copies, which would be tested on after their originals have trained (add them to "
        "leave-out), or images of their own"
    )
    # Release 0.1.0 read such files, and its federations must go on.
    if findings.classes:
        findings.notes.append(f"{question}.")
    else:
        findings.doubt(next(name for name in images if min(words) in name.lower()), question)
