"""Which of a silo's images each line of models has learned from, and which were held out then."""

from pathlib import Path

import numpy as np

from fudws_core.files import write_atomically
from fudws_core.images.withdrawn import withdrawn_ids
from fudws_core.policy import SiloHome
from fudws_core.protocol import Job


def records(home: SiloHome, lineage: int) -> tuple[Path, Path]:
    folder = home.state / "trained"
    return folder / f"{lineage}.u64", folder / f"{lineage}.held-out"


def read_ids(path: Path) -> np.ndarray:
    return np.frombuffer(path.read_bytes() if path.exists() else b"", dtype="<u8")


def add_ids(path: Path, ids: np.ndarray) -> None:
    if not np.isin(ids, known := read_ids(path)).all():
        write_atomically(path, np.union1d(known, ids).astype("<u8").tobytes())


def trained_ids(home: SiloHome, lineage: int) -> np.ndarray:
    return read_ids(records(home, lineage)[0])


def ids_at_training(home: SiloHome, lineage: int) -> np.ndarray:
    """Of both sides of the split."""
    return np.concatenate([read_ids(path) for path in records(home, lineage)])


def ever_trained_ids(home: SiloHome) -> np.ndarray:
    """In any line of models, standbys included."""
    lineages = [int(path.stem) for path in (home.state / "trained").glob("*.u64")]
    return np.unique(np.concatenate([trained_ids(home, lineage) for lineage in [0, *lineages]]))


def record_training(
    home: SiloHome, lineage: int, training: np.ndarray, held_out: np.ndarray
) -> None:
    for path, ids in zip(records(home, lineage), (training, held_out), strict=True):
        add_ids(path, ids)


def consulted_file(home: SiloHome, lineage: int) -> Path:
    """Other images behind these models: those that calibrated them, or all if they are adopted."""
    return home.state / "trained" / f"{lineage}.consulted"


def record_consulted(home: SiloHome, lineage: int, ids: np.ndarray) -> None:
    add_ids(consulted_file(home, lineage), ids)


def record_job(home: SiloHome, job: Job, training: np.ndarray, held_out: np.ndarray) -> None:
    """A surgery under test must not make new images look as if the old model had seen them."""
    if job.options.get("without_probes"):
        record_consulted(home, job.lineage, training)
    else:
        record_training(home, job.lineage, training, held_out)


def adoption_file(home: SiloHome) -> Path:
    """The images that were here when the silo first heard of an adopted model."""
    return home.state / "trained" / "at-adoption"


def shaping_ids(home: SiloHome, lineage: int) -> np.ndarray:
    """Every image that these models depend on."""
    return np.union1d(trained_ids(home, lineage), read_ids(consulted_file(home, lineage)))


def ever_shaping_ids(home: SiloHome) -> np.ndarray:
    consulted = map(read_ids, (home.state / "trained").glob("*.consulted"))
    return np.unique(np.concatenate([ever_trained_ids(home), *consulted]))


def archive_file(home: SiloHome) -> Path:
    """Images that are gone, and that the silo has said may stay in the model."""
    return home.state / "trained" / "archived"


def unattributed_file(home: SiloHome) -> Path:
    """Images that were gone already when a patient withdrew, and so may be that patient's."""
    return home.state / "trained" / "unattributed"


def erasable_ids(home: SiloHome) -> np.ndarray:
    """Those that no model may keep, whatever the silo has said of its archive."""
    return np.union1d(withdrawn_ids(home), read_ids(unattributed_file(home)))


def set_archived(home: SiloHome, ids: np.ndarray) -> None:
    write_atomically(archive_file(home), ids.astype("<u8").tobytes())


def count_gone(home: SiloHome, lineage: int, present: np.ndarray) -> tuple[int, int]:
    """Of the images that these models learned from: how many are withdrawn, how many archived."""
    gone = np.setdiff1d(shaping_ids(home, lineage), present)
    archived = int(np.isin(gone, read_ids(archive_file(home))).sum())
    return len(gone) - archived, archived
