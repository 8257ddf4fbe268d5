"""The federations that are timed, and their sites' images."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from fudws_core.images import class_names, find_domains, load_images, merge_classes
from server_app.workspace.enrolment import as_npz

RESNET = {"model": "resnet18", "pretrained": True, "image_size": 64}
VIT = {"model": "vit", "pretrained": True, "image_size": 64}
DINOV2 = {"model": "dinov2", "pretrained": True, "image_size": 112, "frozen_backbone": True}
SMALL_CNN = {"model": "small-cnn", "image_size": 32}


@dataclass(frozen=True)
class Case:
    data: str
    # One request each, in this order. Retrain is of the silos that remain after the last.
    leavers: tuple[str, ...]
    settings: Mapping[str, object]
    # The goals: times shorter, and the share of the bytes.
    sooner: float
    bytes_share: float | None
    most_images: int = 250
    silos_per_domain: int = 1
    # Site -> the positions of the classes that it lacks.
    lacking: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    simulated: bool = False
    # Afterwards, one patient of the largest site withdraws.
    one_patient: bool = False


TUNED = {
    "office": Case("office_caltech10", ("caltech",), RESNET, 30, 0.1, one_patient=True),
    "pacs": Case("pacs", ("cartoon",), RESNET, 30, 0.1),
    "ham10000": Case("ham10000", ("vidir_modern",), RESNET, 30, 0.1),
    "frozen": Case("pacs", ("cartoon",), DINOV2, 0, None, 500),
    "digits-from-scratch": Case("digits", ("mnist_m",), SMALL_CNN, 5, 0.5, 2000),
    "pacs-from-scratch": Case("pacs", ("cartoon",), SMALL_CNN, 5, 0.5, 2000),
    "office-simulated": Case("office_caltech10", ("caltech",), RESNET, 10, None, simulated=True),
    "vit": Case("pacs", ("sketch",), VIT, 10, None, simulated=True),
}
UNTUNED = {
    "other-leaver": Case("ham10000", ("rosendahl",), RESNET, 10, None, simulated=True),
    "other-vit": Case("office_caltech10", ("webcam",), VIT, 10, None, simulated=True),
    "twelve-silos": Case("digits", ("usps",), SMALL_CNN, 5, None, 1500, 3, simulated=True),
    "missing-classes": Case(
        "office_caltech10",
        ("amazon",),
        RESNET,
        10,
        None,
        lacking={"caltech": (0, 1, 2), "dslr": (3, 4, 5, 6, 7), "webcam": (7, 8, 9)},
        simulated=True,
    ),
    "three-requests": Case(
        "digits", ("mnist", "usps", "chars74k_font"), SMALL_CNN, 5, None, 2000, simulated=True
    ),
}
CASES = TUNED | UNTUNED


def write_sites(
    case: Case, data: Path, folder: Path, seed: int, most_images: int
) -> tuple[dict[str, Path], list[str]]:
    """Each silo's images as an .npz file, and the classes. Whole patients are drawn by the seed."""
    domains = find_domains(data / case.data)
    classes, sites = merge_classes(class_names(source) for source in domains.values()), {}
    size, random = int(str(case.settings["image_size"])), np.random.default_rng(seed)
    (folder / "sites").mkdir()
    for domain, source in domains.items():
        images = load_images(source, folder / "cache" / domain, classes, size, seed, "bicubic")
        patients = np.unique(images.groups, return_inverse=True)[1]
        turn = random.permutation(patients.max() + 1)[patients]
        wanted = ~np.isin(images.labels, case.lacking.get(domain, ()))
        wanted &= turn <= np.sort(turn[wanted])[:most_images][-1]
        shares = 1 if domain in case.leavers else case.silos_per_domain
        for share in range(shares):
            rows = wanted & (turn % shares == share)
            name = f"{domain}-{share + 1}" if shares > 1 else domain
            sites[name] = folder / "sites" / f"{name}.npz"
            content = as_npz(images.pixels[rows], images.labels[rows], classes, patients=turn[rows])
            sites[name].write_bytes(content)
    return sites, classes
