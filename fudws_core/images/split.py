"""Which images are held out. The membership audit needs them never to have been trained on."""

import io
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fudws_core.files import write_atomically
from fudws_core.images.listing import NO_PATIENT, fingerprint
from fudws_core.images.problems import ImageProblems, Kind
from fudws_core.images.table import ImageTable

FORMAT = 1
ONE_IN = 5


@dataclass(frozen=True)
class SplitRecord:
    """The image ids and patient keys of each side, including those that have since gone."""

    training: frozenset[int] = frozenset()
    held_out: frozenset[int] = frozenset()


def settle_split(table: ImageTable, seed: int, path: Path) -> np.ndarray:
    """The split, which is on disk before anyone can train on it."""
    before = read_record(path)
    held_out, after = choose_split(table, seed, before)
    if after != before:
        _write(path, after)
    return held_out


def choose_split(
    table: ImageTable, seed: int, record: SplitRecord
) -> tuple[np.ndarray, SplitRecord]:
    was_training = _groups_in(table, record.training)
    if table.marked_test is None:
        held_out = _draw(table, seed, was_training, _groups_in(table, record.held_out))
    else:
        held_out = table.marked_test
        # Neither obeying the user nor overruling them in silence would be right.
        if moved := np.flatnonzero(held_out & was_training).tolist():
            raise ImageProblems([Kind.WAS_TRAINING.at(table.files[row]) for row in moved])
    training = record.training | _keys(table, ~held_out)
    return held_out, SplitRecord(training, (record.held_out | _keys(table, held_out)) - training)


def _draw(
    table: ImageTable, seed: int, was_training: np.ndarray, was_held: np.ndarray
) -> np.ndarray:
    # Training wins when a new file links groups from both sides.
    held_out = was_held & ~was_training
    new = ~was_held & ~was_training
    held_out[new] = [
        fingerprint(f"{seed} {group}".encode()) % ONE_IN == 0
        for group in table.groups[new].tolist()
    ]
    if held_out.all():
        groups, sizes = np.unique(table.groups, return_counts=True)
        held_out[table.groups == groups[sizes.argmax()]] = False
    return held_out


def _groups_in(table: ImageTable, keys: frozenset[int]) -> np.ndarray:
    """True for every row whose group has an image or a patient among `keys`."""
    pairs = zip(table.ids.tolist(), table.patients.tolist(), strict=True)
    known = np.array([image in keys or patient in keys for image, patient in pairs], bool)
    return np.isin(table.groups, table.groups[known])


def _keys(table: ImageTable, rows: np.ndarray) -> set[int]:
    return {*table.ids[rows].tolist(), *table.patients[rows].tolist()} - {NO_PATIENT}


def read_record(path: Path) -> SplitRecord:
    if not path.exists():
        return SplitRecord()
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as saved:
            if saved["format"] != FORMAT:
                raise ValueError(f"it has format {saved['format']}, not {FORMAT}")
            return SplitRecord(
                *(frozenset(saved[side].tolist()) for side in ("training", "held_out"))
            )
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise ImageProblems([Kind.SPLIT_RECORD.at(path, str(error))]) from error


def _write(path: Path, record: SplitRecord) -> None:
    content = io.BytesIO()
    np.savez(
        content,
        format=FORMAT,
        training=np.array(sorted(record.training), np.uint64),
        held_out=np.array(sorted(record.held_out), np.uint64),
    )
    write_atomically(path, content.getvalue())
