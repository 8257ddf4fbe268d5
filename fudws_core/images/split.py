"""Which images are held out. The membership audit needs them never to have been trained on."""

import io
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fudws_core.files import write_atomically
from fudws_core.images.groups import find_groups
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
    # Images that release 0.1.0 held out without knowing their patient. They stay held out, each as
    # a group of its own. None in a record that only 0.1.0 has written.
    ungrouped: frozenset[int] | None = frozenset()


def settle_split(table: ImageTable, seed: int, path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The split and the groups, which are on disk before anyone can train on them."""
    before = read_record(path)
    table, record = as_recorded(table, before)
    held_out, after = choose_split(table, seed, record)
    if after != before:
        _write(path, after)
    return held_out, table.groups


def as_recorded(table: ImageTable, record: SplitRecord) -> tuple[ImageTable, SplitRecord]:
    """Patients that only this release sees would pull an old silo's held-out images to training."""
    if record.ungrouped is None:
        is_new = ~_among(table.patients, record.training | record.held_out | {NO_PATIENT})
        pulled = _among(table.ids, record.held_out) & _groups_in(table, record.training)
        record = replace(record, ungrouped=frozenset(table.ids[is_new & pulled].tolist()))
    if not record.ungrouped:
        return table, record
    patients = np.where(_among(table.ids, record.ungrouped), np.uint64(NO_PATIENT), table.patients)
    return replace(table, patients=patients, groups=find_groups(table.ids, patients)), record


def _among(keys: np.ndarray, known: frozenset[int]) -> np.ndarray:
    return np.isin(keys, np.fromiter(known, np.uint64))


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
    now_held_out = (record.held_out | _keys(table, held_out)) - training
    return held_out, replace(record, training=training, held_out=now_held_out)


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
    known = _among(table.ids, keys) | _among(table.patients, keys)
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
            keys = {name: frozenset(saved[name].tolist()) for name in saved if name != "format"}
            return SplitRecord(keys["training"], keys["held_out"], keys.get("ungrouped"))
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise ImageProblems([Kind.SPLIT_RECORD.at(path, str(error))]) from error


def _write(path: Path, record: SplitRecord) -> None:
    content = io.BytesIO()
    np.savez(
        content,
        format=FORMAT,
        training=np.array(sorted(record.training), np.uint64),
        held_out=np.array(sorted(record.held_out), np.uint64),
        ungrouped=np.array(sorted(record.ungrouped or ()), np.uint64),
    )
    write_atomically(path, content.getvalue())
