"""Which of a silo's images each line of models has learned from."""

import numpy as np

from fudws_core.files import write_atomically
from fudws_core.policy import SiloHome


def trained_ids(home: SiloHome, lineage: int) -> np.ndarray:
    path = home.state / "trained" / f"{lineage}.u64"
    return np.frombuffer(path.read_bytes() if path.exists() else b"", dtype="<u8")


def ever_trained_ids(home: SiloHome) -> np.ndarray:
    """In any line of models, standbys included."""
    lineages = [int(path.stem) for path in (home.state / "trained").glob("*.u64")]
    return np.unique(np.concatenate([trained_ids(home, lineage) for lineage in [0, *lineages]]))


def record_training(home: SiloHome, lineage: int, ids: np.ndarray) -> None:
    known = trained_ids(home, lineage)
    if not np.isin(ids, known).all():
        content = np.union1d(known, ids).astype("<u8").tobytes()
        write_atomically(home.state / "trained" / f"{lineage}.u64", content)


def count_vanished(home: SiloHome, lineage: int, present: np.ndarray) -> int:
    """Images that are gone from the silo and remain in the model."""
    return len(np.setdiff1d(trained_ids(home, lineage), present))
