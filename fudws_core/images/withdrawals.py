"""The record of the patients and images that a silo has withdrawn. It holds only hashes."""

import io
import zipfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fudws_core.files import write_atomically
from fudws_core.images.description import Description
from fudws_core.images.groups import patients_of
from fudws_core.images.listing import Contents, ListedImage, Listing, fingerprint
from fudws_core.images.problems import ImageProblems, Kind, Problem


@dataclass(frozen=True)
class Withdrawals:
    images: frozenset[int] = frozenset()
    patients: frozenset[int] = frozenset()
    # Where patient ids came from when these patients withdrew, as `id_sources` gives it.
    sources: frozenset[int] = frozenset()

    @classmethod
    def read(cls, path: Path) -> "Withdrawals":
        if not path.exists():
            return cls()
        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as saved:
                images, patients = saved["images"], saved["patients"]
                sources = saved.get("sources", np.zeros(0))
                return cls(*(frozenset(keys.tolist()) for keys in (images, patients, sources)))
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise ImageProblems([Kind.WITHDRAWAL_RECORD.at(path, str(error))]) from error

    def write(self, path: Path) -> None:
        content = io.BytesIO()
        images, patients, sources = (
            np.array(sorted(keys), "u8") for keys in (self.images, self.patients, self.sources)
        )
        np.savez(content, images=images, patients=patients, sources=sources)
        write_atomically(path, content.getvalue())

    def doubts_about(self, listing: Listing) -> list[Problem]:
        """Under another id, a withdrawn patient's new images would pass for someone else's."""
        if listing.rows and self.patients and not any(own.patient for own in listing.entries):
            detail = "patients have withdrawn, and it no longer says whose each sample is"
            return [Kind.OWN_SAMPLES.at(listing.folder, detail)]
        if (listing.described_in and not listing.patients_are_inferred) or not listing.entries:
            return []
        if self.sources <= id_sources(listing.description):
            return []
        question = (
            "patient ids now come from another column or part of the paths than when a patient "
            "withdrew, so that patient's new images may not be recognised. Give the earlier source "
            "as patient, or keep this one and withdraw those patients again under their new ids"
        )
        return [Kind.UNCLEAR.at(listing.folder, question)]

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


def id_sources(description: Description) -> frozenset[int]:
    """One hash for the patient columns, and one for each place in the paths that has a patient."""
    columns = {name.casefold() for table in description.tables for name in table.patient}
    sources = {repr(sorted(columns))}
    for pattern in description.paths:
        # Counted from the end, since wrapper folders come and go.
        parts = enumerate(reversed(pattern.split("/")))
        sources |= {f"{height} {part}" for height, part in parts if "{patient}" in part}
    return frozenset(fingerprint(ascii(source).encode()) for source in sources)


NO_WITHDRAWALS = Withdrawals()
