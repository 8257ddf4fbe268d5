"""The record of the patients and images that a silo has withdrawn. It holds only hashes."""

import io
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fudws_core.files import write_atomically
from fudws_core.images.problems import ImageProblems, Kind


@dataclass(frozen=True)
class Withdrawals:
    images: frozenset[int] = frozenset()
    patients: frozenset[int] = frozenset()

    @classmethod
    def read(cls, path: Path) -> "Withdrawals":
        if not path.exists():
            return cls()
        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as saved:
                return cls(*(frozenset(saved[name].tolist()) for name in ("images", "patients")))
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise ImageProblems([Kind.WITHDRAWAL_RECORD.at(path, str(error))]) from error

    def write(self, path: Path) -> None:
        content = io.BytesIO()
        images, patients = (np.array(sorted(keys), "u8") for keys in (self.images, self.patients))
        np.savez(content, images=images, patients=patients)
        write_atomically(path, content.getvalue())

    def image_ids(self, owned: Iterable[tuple[int, int]]) -> frozenset[int]:
        """The withdrawn ids, with those of the (image, patient) pairs whose patient withdrew."""
        return self.images | {image for image, patient in owned if patient in self.patients}


NO_WITHDRAWALS = Withdrawals()
