"""A silo's images, read as its policy and the federation's blueprint say."""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

import numpy as np

from fudws_core.errors import FudwsError
from fudws_core.images.listing import Resize
from fudws_core.images.load import Scan, scan_images
from fudws_core.images.problems import Kind, Problem
from fudws_core.images.shares import Share
from fudws_core.images.split import read_record
from fudws_core.images.withdrawals import Withdrawals
from fudws_core.policy import SiloHome
from fudws_core.protocol import Blueprint


def share_of(home: SiloHome) -> Share | None:
    number, record = home.policy.share, home.policy.share_record
    return Share(number, home.folder / record) if number and record else None


def resize_of(blueprint: Blueprint) -> Resize:
    return Resize(blueprint.image_size, blueprint.interpolation, blueprint.grey, blueprint.task)


def reading_at(home: SiloHome, blueprint: Blueprint) -> Resize:
    """A silo remembers the coordinator's blueprint even if it has refused the code in it."""
    policy = home.policy
    if blueprint.has_own_task and policy.address and blueprint.task not in policy.allowed_models:
        raise FudwsError(f"Add '{blueprint.task}' to allowed-models in silo.toml to run it.")
    return resize_of(blueprint)


def scan_silo(home: SiloHome, blueprint: Blueprint) -> Scan:
    resize = reading_at(home, blueprint)
    share, withdrawals = share_of(home), Withdrawals.read(home.withdrawals)
    return scan_images(home.images, home.cache, blueprint.classes, resize, share, withdrawals)


@lru_cache(maxsize=1024)
def _recorded_ids(split: Path, _changed: int) -> np.ndarray:
    record = read_record(split)
    return np.fromiter(record.training | record.held_out, np.uint64)


def recorded_ids(split: str) -> np.ndarray:
    """Of every image that a silo has had, from its record of the split."""
    return _recorded_ids(Path(split), Path(split).stat().st_ctime_ns)


def images_in_common(scan: Scan, other_silos: Mapping[str, str]) -> list[Problem]:
    """With silos that have these records."""
    return [
        Kind.SHARED.at(scan.table.files[row], f"silo '{silo}'")
        for silo, split in other_silos.items()
        for row in np.flatnonzero(np.isin(scan.table.ids, recorded_ids(split))).tolist()
        if _is_telling(scan, row)
    ]


def _is_telling(scan: Scan, row: int) -> bool:
    """Blank images are alike everywhere, and so may be two rows of a table that name no patient."""
    if scan.pixels.dtype != np.uint8:
        return bool(scan.table.patients[row])
    return bool(np.ptp(scan.pixels[row], axis=(0, 1)).any())
