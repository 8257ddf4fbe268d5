"""A site's description for segmentation: which files are masks, and whose the images are."""

from collections.abc import Collection

from fudws_core.images.description import Description
from fudws_core.images.inference.findings import Findings
from fudws_core.images.inference.masks import doubt_augmented, pattern_for_word
from fudws_core.images.inference.site import patients_and_sides
from fudws_core.images.pairing import LABEL_WORDS, SIDES, pair, with_annot_apart
from fudws_core.images.patterns import matching
from fudws_core.images.site_files import SiteFiles
from fudws_core.images.words import IMAGE_WORDS, letters_of, side_of, some, vocabulary, words_of

# These are drawn from an image and its mask, or from the image alone.
PICTURES = vocabulary("overlay overlays superpixels thumb thumbs thumbnail thumbnails previews")
PATIENT_KEYS = {"paths", "tables", "held_out"}


def infer_for_segmentation(files: SiteFiles, given: Description, findings: Findings) -> Description:
    """Fills in what `given` does not say, which is often all but `mask-values`."""
    findings.leave_out |= dict.fromkeys(given.leave_out, "")
    for pattern in [] if given.masks else _patterns_with(PICTURES, files.images):
        findings.leave_out[pattern] = "They are neither images nor masks."
    names = sorted(files.images.keys() - matching([*findings.leave_out], files.images))
    patterns = given.masks or _mask_patterns(names, findings)
    masks = matching(patterns, names)
    images = [name for name in names if name not in masks]
    images = _without_unmasked_tests(images, pair(images, masks), findings)
    found: dict[str, object] = {"masks": patterns, "leave_out": [*findings.leave_out]}
    if not PATIENT_KEYS & given.model_fields_set:
        described = _with_decathlon_split(patients_and_sides(files, images, findings), images)
        if not (described.tables or described.paths):
            doubt_augmented(images, findings)
        found |= {key: getattr(described, key) for key in PATIENT_KEYS}
    return given.model_copy(update=found)


def _mask_patterns(names: list[str], findings: Findings) -> list[str]:
    patterns = _patterns_with(LABEL_WORDS, names)
    advice = 'their pattern in the description, as in masks = ["**/*_m.png"]'
    if names and not patterns:
        question = "nothing shows which files are masks. Put them in masks/ beside images/, or give"
        findings.doubt(names[0], f"{question} {advice}")
    # A set may also hold masks of the field of view, or of each instance.
    folders = [pattern for pattern in patterns if pattern.endswith("/**")]
    if len({_letters(pattern).difference(SIDES) for pattern in folders}) > 1:
        question = f"the masks could be {some(folders)}. Leave the wrong ones out, and give"
        findings.doubt(names[0], f"{question} {advice}")
    return patterns


def _letters(folder: str) -> frozenset[str]:
    return letters_of(with_annot_apart(folder))


def _patterns_with(words: frozenset[str], names: Collection[str]) -> list[str]:
    """For the folders, and else the files, that have one of these words. No pattern fits all."""
    folders = {folder for name in names for folder in name.split("/")[:-1]}
    by_folder = [f"**/{folder}/**" for folder in sorted(folders) if _letters(folder) & words]
    by_folder = [own for own in by_folder if not _holds_images(matching([own], names), names)]
    found = matching(by_folder, names)
    rest = [name for name in names if name not in found]
    by_file = dict.fromkeys(
        pattern
        for file_name in (name.rpartition("/")[2] for name in rest)
        for word in words.intersection(words_of(file_name))
        if (pattern := pattern_for_word(word, file_name))
    )
    # A word in every image's name, as in slide1_roi2, marks no mask.
    return by_folder + [own for own in by_file if len(matching([own], rest)) < len(rest)]


def _holds_images(inside: Collection[str], names: Collection[str]) -> bool:
    """A folder such as "lesion segmentation" does, beside its masks."""
    folders = {_letters(name.split("/")[-2]) for name in inside}
    if len(inside) == len(names) or any(f & IMAGE_WORDS and not f & LABEL_WORDS for f in folders):
        return True
    marked = {name for name in inside if letters_of(name.rpartition("/")[2]) & LABEL_WORDS}
    return 3 * len(pair({*inside} - marked, marked)) > len(inside)


def _with_decathlon_split(described: Description, images: Collection[str]) -> Description:
    """The folders imagesTr and imagesTs, of the Decathlon and of nnU-Net."""
    has_split = any(table.split or table.side for table in described.tables)
    if has_split or not any("imagesTs/" in name for name in images):
        return described
    file_names = dict.fromkeys([*(own.rpartition("/")[2] for own in described.paths), "*"])
    paths = [f"**/images{{split}}/{name}" for name in file_names]
    return described.model_copy(update={"paths": paths, "held_out": ["Ts"]})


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
