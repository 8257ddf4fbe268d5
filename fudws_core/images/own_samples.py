"""Listing a site whose samples the user's own task reads. It needs torch, as that does."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from fudws_core.images.listing import (
    NO_PATIENT,
    Content,
    Decoded,
    ListedImage,
    Listing,
    Resize,
    SampleRows,
    fingerprint,
    patient_key,
)
from fudws_core.images.pixels import NO_PIXELS
from fudws_core.images.problems import ImageRefused, Kind
from fudws_core.tasks.own import OwnTask, Samples, load_own_task

# What numpy and pandas make of an empty cell.
NO_ID = {"nan", "None", "<NA>"}


def read_samples(task: OwnTask, source: Path) -> tuple[Samples, np.ndarray]:
    """And their inputs, checked."""
    source.stat()
    try:
        samples = task.read(source)
        inputs = np.ascontiguousarray(samples.inputs, np.float32)
        given = {key: np.asarray(own) for key, own in vars(samples).items() if own is not None}
        samples = Samples(**given)
    except Exception as error:  # the user's own code can raise anything
        raise ImageRefused(Kind.OWN_SAMPLES, f"{type(error).__name__}: {error}") from error
    if len(inputs) and inputs.shape[1:] != tuple(task.sample_shape):
        raise ImageRefused(Kind.OWN_SAMPLES, f"a sample's shape is {inputs.shape[1:]}")
    refuse_rows(~np.isfinite(inputs), "has an input that is no number")
    return samples, inputs


def refuse_rows(is_wrong: np.ndarray, fault: str) -> None:
    if is_wrong.any():
        raise ImageRefused(Kind.OWN_SAMPLES, f"sample {np.argwhere(is_wrong)[0, 0] + 1} {fault}")


def list_samples(source: Path, classes: Sequence[str], name: str) -> Listing:
    samples, inputs = read_samples(task := load_own_task(name, len(classes)), source)
    targets, count = np.asarray(samples.targets), len(inputs)
    patients = np.full(count, "") if samples.patients is None else np.asarray(samples.patients)
    held_out = np.zeros(count, bool) if samples.held_out is None else np.asarray(samples.held_out)
    if {own.shape[:1] for own in (targets, patients, held_out)} != {(count,)}:
        raise ImageRefused(Kind.OWN_SAMPLES, "its targets, patients or sides are not one a sample")
    if targets.dtype.kind not in "biuf" or held_out.dtype != bool:
        raise ImageRefused(Kind.OWN_SAMPLES, "targets must be numbers, and held_out true or false")
    refuse_rows(~np.isfinite(targets), "has a target that is no number")
    if not task.has_own_loss:
        is_class = np.isin(targets, range(len(classes))) & (targets.ndim == 1)
        refuse_rows(~is_class, "has a target that is no position in the class list")
    is_whole = not task.has_own_loss or targets.dtype.kind != "f"
    targets = targets.astype(np.int64 if is_whole else np.float32)

    entries, copies = [], Counter[int]()
    for at in range(count):
        patient = NO_PATIENT if (given := str(patients[at])) in NO_ID else patient_key(given)
        own = inputs[at].tobytes(), targets[at].tobytes(), b"%d" % patient
        # Two people may have the same row, and the removal of either must show.
        copies[alike := fingerprint(*own)] += 1
        key = fingerprint(*own, b"/%d" % copies[alike])
        label = classes[targets[at] if task.classifies else 0]
        entries.append(ListedImage(f"sample {at + 1}", label, key, patient, bool(held_out[at])))

    def decode(rows: Sequence[int], resize: Resize) -> Iterator[Decoded]:
        return (Decoded(Content(entries[row].stamp), NO_PIXELS, (0, 0)) for row in rows)

    rows = SampleRows(
        {entry.file: at for at, entry in enumerate(entries)},
        inputs,
        None if task.classifies else targets,
    )
    return Listing(
        entries, split_given=samples.held_out is not None, folder=source, decode=decode, rows=rows
    )
