"""Federations of uneven sites: some are small, some lack classes, and some classes are rare."""

from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from fudws_core.images import Images, class_names, find_domains, load_images, merge_classes

MODELS = {
    "resnet18": {"model": "resnet18", "pretrained": True, "image_size": 64},
    "small-cnn": {"model": "small-cnn", "image_size": 32},
}
MOST_TEST_IMAGES = 300
# Each class of a site is this much as common as the one before, in an order that the seed draws.
TAPER = 0.8


@dataclass(frozen=True)
class Case:
    data: str
    # Site -> its training images at most, and the number of classes that it lacks.
    sites: dict[str, tuple[int, int]]
    # The classes are left as common as they are.
    is_natural: bool = False
    measure: str = "accuracy"


CASES = {
    "pacs": Case(
        "pacs",
        {"art_painting": (600, 0), "cartoon": (200, 3), "photo": (60, 2), "sketch": (150, 3)},
    ),
    "office": Case(
        "office_caltech10",
        {"caltech": (500, 0), "amazon": (200, 4), "dslr": (50, 3), "webcam": (100, 4)},
    ),
    "ham10000": Case(
        "ham10000",
        {
            "rosendahl": (500, 0),
            "vidir_modern": (300, 0),
            "vidir_molemax": (200, 0),
            "vienna_dias": (100, 0),
        },
        is_natural=True,
        measure="balanced_accuracy",
    ),
    "office-even": Case(
        "office_caltech10",
        dict.fromkeys(["caltech", "amazon", "dslr", "webcam"], (200, 0)),
        is_natural=True,
    ),
    "digits": Case(
        "digits", {"svhn": (1500, 0), "mnist_m": (400, 4), "usps": (70, 4), "mnist": (250, 5)}
    ),
}


@dataclass(frozen=True)
class Site:
    pixels: np.ndarray
    labels: np.ndarray
    is_test: np.ndarray


def deal(
    case: Case, data: Path, cache: Path, size: int, seed: int
) -> tuple[dict[str, Site], list[str]]:
    """A site's test images are of other patients, in the same mix of classes as its training's."""
    domains, random = find_domains(data / case.data), np.random.default_rng(seed)
    classes, sites = merge_classes(class_names(source) for source in domains.values()), {}
    for name, (most, lacking) in case.sites.items():
        images = load_images(domains[name], cache / name, classes, size, 0, "bicubic")
        ranks = random.permutation(len(classes))
        shares = np.where(ranks < len(classes) - lacking, TAPER**ranks, 0)
        kept = random.random(len(images.labels)) < shares[images.labels]
        training, test = draw(images, kept | case.is_natural, most, random)
        rows = np.concatenate([training, test])
        sites[name] = Site(images.pixels[rows], images.labels[rows], np.isin(rows, test))
    return sites, classes


def draw(
    images: Images, kept: np.ndarray, most: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """At least a third of the patients are for the test, as a small site's figures need them."""
    patients = np.unique(images.groups, return_inverse=True)[1]
    turn = random.permutation(patients.max() + 1)[patients]
    rows = np.flatnonzero(kept)[np.argsort(turn[kept], kind="stable")]
    is_training = turn[rows] < turn[rows[min(most, len(rows) * 2 // 3)]]
    return rows[is_training], rows[~is_training][:MOST_TEST_IMAGES]


def write_folders(sites: dict[str, Site], classes: list[str], folder: Path) -> Path:
    """PNG files in SITE/train/CLASS and SITE/test/CLASS, which every app can read."""
    for name, site in sites.items():
        for number, (image, label, is_test) in enumerate(zip(*astuple(site), strict=True)):
            place = folder / name / ("test" if is_test else "train") / classes[label]
            place.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(place / f"{number}.png")
    return folder


def pooled(sites: dict[str, Site]) -> dict[str, Site]:
    return {"pooled": Site(*map(np.concatenate, zip(*map(astuple, sites.values()), strict=True)))}
