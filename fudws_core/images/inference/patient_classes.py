"""Folders named after people, which show for what they are only in the files' PatientID."""

from fudws_core.images.decode import owner_of
from fudws_core.images.inference.findings import Findings
from fudws_core.images.inference.odd_labels import ENOUGH_FOR_TWO_CLASSES
from fudws_core.images.listing import NO_PATIENT, Listing
from fudws_core.images.words import some


def doubt_classes_that_are_patients(listing: Listing, findings: Findings) -> None:
    classes = sorted({entry.label for entry in listing.entries})
    fewest = 2 if len(listing.entries) >= ENOUGH_FOR_TWO_CLASSES else 3
    if findings.classes or findings.doubts or len(classes) < fewest:
        return
    # An anonymiser may have left only the studies to tell patients apart.
    if _each_class_has_its_own(listing, "patient") or _each_class_has_its_own(listing, "study"):
        findings.doubt(
            listing.entries[0].file,
            f"each of {some(classes)} holds just one patient. They may be classes (give them with "
            "--classes), or patients whose classes a table must give",
        )


def _each_class_has_its_own(listing: Listing, what: str) -> bool:
    """It stops at the first sign of a true class, so most sites have few headers read."""
    keys: dict[str, int] = {}
    for entry in listing.entries:
        key = entry.patient or getattr(owner_of(listing.folder, entry.file, entry.stamp), what)
        key = key or entry.patient_in_path
        if key == NO_PATIENT or keys.setdefault(entry.label, key) != key:
            return False
    return len(set(keys.values())) == len(keys)
