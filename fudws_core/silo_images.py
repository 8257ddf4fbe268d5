"""A silo's images, read as its policy and the federation's blueprint say."""

from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

import numpy as np

from fudws_core.images.listing import Resize
from fudws_core.images.load import Scan, scan_images
from fudws_core.images.problems import Kind, Problem
from fudws_core.images.shares import Share
from fudws_core.images.split import read_record
from fudws_core.policy import SiloHome
from fudws_core.protocol import Blueprint


def scan_silo(home: SiloHome, blueprint: Blueprint) -> Scan:
    number, record = home.policy.share, home.policy.share_record
    share = Share(number, home.folder / record) if number and record else None
    resize = Resize(blueprint.image_size, blueprint.interpolation)
    return scan_images(home.images, home.cache, blueprint.classes, resize, share)


@lru_cache(maxsize=1024)
def _recorded_ids(split: Path, _changed: int) -> np.ndarray:
    record = read_record(split)
    return np.fromiter(record.training | record.held_out, np.uint64)


def images_in_common(scan: Scan, other_silos: Iterable[Path]) -> list[Problem]:
    """With the silos in these folders. Blank images are alike everywhere, and do not count."""
    problems = []
    for folder in other_silos:
        if not (folder / "silo.toml").exists():
            continue
        if (split := SiloHome(folder).cache / "split.npz").exists():
            theirs = _recorded_ids(split, split.stat().st_ctime_ns)
            problems += [
                Kind.SHARED.at(scan.table.files[row], f"silo '{folder.name}'")
                for row in np.flatnonzero(np.isin(scan.table.ids, theirs))
                if np.ptp(scan.pixels[row], axis=(0, 1)).any()
            ]
    return problems
