"""A silo withdraws single patients or images, and goes on with the rest."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fudws_core.errors import FudwsError
from fudws_core.images.listing import NO_PATIENT, patient_key
from fudws_core.images.load import Scan
from fudws_core.images.silo import scan_silo
from fudws_core.images.split import read_record
from fudws_core.images.withdrawals import Withdrawals, id_sources
from fudws_core.policy import SiloHome
from fudws_core.protocol import Blueprint


def withdrawn_ids(home: SiloHome) -> np.ndarray:
    """Sorted uint64 ids, as in `Images.ids`, of the images that were here when withdrawn."""
    return np.array(sorted(Withdrawals.read(home.withdrawals).images), np.uint64)


def withdraw_images(
    home: SiloHome,
    blueprint: Blueprint,
    patients: Sequence[str] = (),
    files: Sequence[str | Path] = (),
    dry_run: bool = False,
) -> int:
    """Leave these out from now on, and return how many more images that is, copies included.

    A file is given by its path, or by its name within the silo's images. The caller holds the
    silo's lock.
    """
    before, scan = Withdrawals.read(home.withdrawals), scan_silo(home, blueprint)
    keys = _patient_keys(home, scan, before, patients)
    named = Withdrawals(before.images | _image_ids(scan, files), before.patients | keys)
    images = named.image_ids(
        zip(scan.table.ids.tolist(), scan.table.patients.tolist(), strict=True)
    )
    count = sum(image in images for image in scan.table.ids.tolist())
    if count and count == len(scan.table.ids):
        raise FudwsError(
            "That is every image of this silo, so nothing was withdrawn. To leave the federation, "
            "run `fudws withdraw` without --patient and --image."
        )
    if not dry_run:
        sources = before.sources | id_sources(scan.description) if keys else before.sources
        Withdrawals(images, named.patients, sources).write(home.withdrawals)
        scan_silo(home, blueprint)  # drops their pixels from the cache
    return count


def _patient_keys(
    home: SiloHome, scan: Scan, before: Withdrawals, patients: Sequence[str]
) -> set[int]:
    # A patient whose files were deleted first is still in the record of the split.
    record = read_record(home.cache / "split.npz")
    known = {*scan.table.patients.tolist(), *record.training, *record.held_out, *before.patients}
    known.discard(NO_PATIENT)
    if unknown := [patient for patient in patients if patient_key(patient) not in known]:
        raise FudwsError(
            f"This silo has no patient {', '.join(map(repr, unknown))}, so nothing was withdrawn. "
            f"`fudws check {home.images}` says where its patient ids come from."
        )
    return set(map(patient_key, patients))


def _image_ids(scan: Scan, files: Sequence[str | Path]) -> set[int]:
    if not files:
        return set()
    folder = scan.folder
    ids = dict(zip(scan.table.files, scan.table.ids.tolist(), strict=True)) | scan.withdrawn
    by_path = {os.path.realpath(folder / name): image for name, image in ids.items()}
    found = {
        str(file): by_path.get(os.path.realpath(folder / file))
        or by_path.get(os.path.realpath(file))
        for file in files
    }
    if unknown := [file for file, image in found.items() if image is None]:
        raise FudwsError(
            f"This silo reads no image {', '.join(map(repr, unknown))}, so nothing was withdrawn. "
            f"Give the path of a file in {folder}."
        )
    return {image for image in found.values() if image is not None}
