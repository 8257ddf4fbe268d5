"""How a site was read, in plain words."""

from collections import Counter
from collections.abc import Iterator

from fudws_core.errors import count_of
from fudws_core.images.description import Description
from fudws_core.images.grey import Scale
from fudws_core.images.groups import patients_of, shared_patient_id
from fudws_core.images.listing import Contents, Listing
from fudws_core.images.patterns import read_path
from fudws_core.images.split import ONE_IN
from fudws_core.images.table import ImageTable
from fudws_core.images.words import some


def explain(
    listing: Listing, contents: Contents, table: ImageTable, scales: Counter[Scale]
) -> Iterator[str]:
    if listing.described_in:
        yield f"Read as {listing.described_in} says."
    if not contents:
        return
    if listing.rows:
        known = any(entry.patient for entry in listing.entries)
        yield f"The task reads the samples, {'with' if known else 'without'} their patients."
        return
    if listing.masks:
        image, mask = next(iter(listing.masks.items()))
        yield f"Masks are the files {some(listing.description.masks)}, as {mask} for {image}."
    else:
        yield f"Classes come from {' and '.join(_sources(listing, 'label'))}."
    yield _patients(listing, contents)
    if listing.split_given:
        held_out = listing.description.held_out
        values = f" The value {some(held_out)} is held out." if held_out else ""
        yield f"The split comes from {' and '.join(_sources(listing, 'split'))}.{values}"
    else:
        yield f"The site gives no split, so about one patient in {ONE_IN} is held out."
    if table.moved_copies:
        yield (
            f"Moved from test to train: {count_of(table.moved_copies, 'image')}, since the "
            "training side has a copy of them or of another image of their patient."
        )
    yield from _grey(scales, listing.description)
    for why, count in listing.left_out.items():
        reason = listing.reasons.get(why.removeprefix("matching "))
        yield f"Left out, {why}: {count:,}.{f' {reason}' if reason else ''}"
    yield from listing.notes


def _sources(listing: Listing, what: str) -> list[str]:
    description = listing.description
    if description.archive:
        return [description.archive]
    sources = []
    for table in description.tables:
        names = {"label": table.label, "patient": table.patient, "split": [table.split]}[what]
        if any(names):
            sources.append(f"the column{'s' * (len(names) > 1)} {some(names)} of {table}")
        elif what == "split" and table.side:
            sources.append(f"{table} ({table.side})")
    if len(sources) > 3:
        sources[2:] = [f"{len(sources) - 2} more tables"]
    if any(f"{{{what}}}" in pattern for pattern in description.paths):
        for entry in listing.entries:
            if value := read_path(description.paths, entry.file).get(what):
                return [*sources, f"the paths, as '{value}' in {entry.file}"]
    return sources


def _patients(listing: Listing, contents: Contents) -> str:
    counts = Counter[str]()
    for at, patient in patients_of(listing.entries, contents).items():
        entry, content = listing.entries[at], contents[at]
        if not patient:
            counts["none"] += 1
        elif patient in (entry.patient, entry.patient_in_path):
            counts["described"] += 1
        else:
            counts["PatientID" if patient == content.patient else "study"] += 1
    why = (
        "every file has the same PatientID" if shared_patient_id(contents) else "PatientID is blank"
    )
    sources = _sources(listing, "patient") if counts["described"] else []
    sources += ["the DICOM PatientID"] if counts["PatientID"] else []
    sources += [f"the DICOM study, since {why}"] if counts["study"] else []
    if not sources:
        return "Nothing says which images are of one patient, so each image counts as a patient."
    rest = f" Images without one count as one each: {counts['none']:,}." if counts["none"] else ""
    return f"Patients come from {' and '.join(sources)}.{rest}"


def _grey(scales: Counter[Scale], description: Description) -> Iterator[str]:
    shown = [f"{black:g}..{white:g} ({count:,})" for (black, white), count in scales.most_common()]
    if shown:
        more = ", ..." if len(shown) > 4 else ""
        yield f"Black..white in the images of over 8 bits: {', '.join(shown[:4])}{more}."
    if len(shown) > 1 and description.grey == "auto":
        widest = max(scales, key=lambda scale: scale[1] - scale[0])
        yield (
            "These scales differ, so a dim image may look as bright as the others. If all are "
            f'stored alike, set grey = "{widest[0]:g}..{widest[1]:g}" in the description.'
        )
