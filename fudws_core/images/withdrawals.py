"""The record of the patients and images that a silo has withdrawn. It holds only hashes."""

import io
import zipfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fudws_core.files import write_atomically
from fudws_core.images.groups import patients_of
from fudws_core.images.listing import Contents, ListedImage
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

    def among(self, entries: Sequence[ListedImage], contents: Contents) -> Contents:
        """Those that are withdrawn."""
        if not self.images and not self.patients:
            return {}
        patients = patients_of(entries, contents)
        # The file's own ids count too, in case the site later says in another way who is who.
        ids = self.image_ids(
            (content.id, patient)
            for at, content in contents.items()
            for patient in (patients[at], entries[at].patient or content.patient, content.study)
        )
        return {at: content for at, content in contents.items() if content.id in ids}


NO_WITHDRAWALS = Withdrawals()
