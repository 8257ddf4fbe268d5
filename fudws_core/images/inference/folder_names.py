"""What a folder's name alone says of it."""

import re
from collections.abc import Collection
from enum import Enum

from fudws_core.images.words import letters_of, side_of, vocabulary, words_of

PATIENT_WORDS = vocabulary(
    "patient patients pat pt pa p pid subject subj sub person participant case id uid mrn donor"
)
# Images of one of these belong together too.
STUDY_WORDS = vocabulary("study st exam accession lesion slide wsi video vid clip eye specimen")
# Different forms of the same images.
VERSION_WORDS = vocabulary(
    "original originals orig raw resized processed preprocessed cropped crops augmented aug "
    "augmentation normalized normalised enhanced png jpg jpeg tif tiff bmp dicom dcm"
)
WRAPPER_WORDS = VERSION_WORDS | vocabulary(
    "image images img imgs data dataset datasets set files input inputs scan scans photo photos "
    "pictures frames slices patches tiles archive export exports download downloads part batch "
    "chunk disc disk cd dvd zip folder new copy site center centre hospital clinic scanner series "
    "se ser ses session visit report reports sr x"
)
CLASS_WORDS = vocabulary(
    "class grade stage level type label category cat score birads rads gleason isup kl dr covid"
)
VIEWS = vocabulary(
    "left right l r od os cc mlo frontal lateral ap pa axial coronal sagittal t1 t2 t1w t2w t1ce "
    "t1wce flair dwi adc ct mr mri pet us xray"
)
DOUBTFUL_CLASSES = vocabulary(
    "unsorted misc todo rejected excluded duplicates trash backup old tmp"
)


class Role(Enum):
    SIDE = "{split}"
    LABEL = "{label}"
    PATIENT = "{patient}"
    STUDY = "study"
    FOLD = "fold"
    WRAPPER = "wrapper"
    NAME = "name"  # a class, or whatever its place among the others shows it to be


def role_of(name: str) -> Role:
    letters, numbered = letters_of(name), any(map(str.isdecimal, words_of(name)))
    if letters & {"fold", "kfold", "cv"} or (letters == {"split"} and numbered):
        return Role.SIDE if side_of(name) else Role.FOLD
    if side_of(name):
        return Role.SIDE
    if letters & {"patient", "subject"} and (numbered or len(words_of(name)[-1]) == 1):
        return Role.PATIENT
    if numbered and letters and letters <= PATIENT_WORDS:
        return Role.PATIENT
    if numbered and letters and letters <= STUDY_WORDS:
        return Role.STUDY
    is_date = re.fullmatch(r"(19|20)\d\d([-_.][01]\d([-_.][0-3]\d)?)?", name)
    is_part = letters & {"hospital", "clinic", "scanner"} or (
        letters & {"part", "batch", "site", "center", "centre"}
        and (numbered or min(map(len, letters)) == 1)
    )
    if is_date or is_part or (letters and letters <= WRAPPER_WORDS):
        return Role.WRAPPER
    return Role.NAME


def are_views(names: Collection[str]) -> bool:
    """They are classes only where nothing else is."""
    return all(name.lower() in VIEWS for name in names)


def could_be_ids(names: Collection[str]) -> bool:
    """Numbered, and not in the way of 'grade2' or '0_normal'."""
    return all(
        re.search(r"\d", name)
        and not letters_of(name) & CLASS_WORDS
        and not re.fullmatch(r"\d\d?[-_. ]*[^\W\d_]{3}\D*", name)
        for name in names
    )


def are_surely_ids(names: Collection[str]) -> bool:
    """Classes may be called 0 and 1 or T1 and T2, but hardly 0417, 01 or mouse3."""
    long_number = all(re.search(r"\d{3}|\b0\d|\D0\d|[^\W\d]{3}", name) for name in names)
    return could_be_ids(names) and (long_number or len(names) > 12)
