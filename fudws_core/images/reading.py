"""Listing a site's images exactly as its description says. Nothing is guessed here."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import replace

from fudws_core.errors import count_of
from fudws_core.images.classes import class_key
from fudws_core.images.decode import file_decoder
from fudws_core.images.description import Description, LabelTable
from fudws_core.images.label_sets import NO_FINDING, label_set_of
from fudws_core.images.listing import ListedImage, Listing, patient_key
from fudws_core.images.patterns import compile_pattern, matching, read_path
from fudws_core.images.problems import ImageRefused, Kind, Problem, printable
from fudws_core.images.rows import TableRow, read_rows
from fudws_core.images.site_files import SiteFiles
from fudws_core.images.words import side_of, some
from fudws_core.settings import TaskName

# For each image, the rows that name it.
Rows = dict[str, list[TableRow]]


def list_files(
    files: SiteFiles, description: Description, task: TaskName = "classification"
) -> Listing:
    listing = Listing(folder=files.folder, description=description)
    left_out = matching(description.leave_out, files.images)
    listing.left_out.update(f"matching {pattern}" for pattern in left_out.values())
    rows: Rows = defaultdict(list)
    for table in description.tables:
        try:
            _add_rows(rows, files, table, left_out, listing)
        except ImageRefused as refused:
            return replace(listing, problems=[refused.at(table.file)])
    listing.problems += _file_problems(files, description)
    tables = {table.file for table in description.tables}
    listing.ignored = [name for name in files.others if name not in tables]
    _add_entries(
        listing, files, [name for name in files.images if name not in left_out], rows, task
    )
    if task == "classification":
        _refuse_joined_labels(listing, rows)
    elif task == "multilabel":
        _refuse_labels_joined_by_spaces(listing)
    listing.decode = file_decoder(files.folder, listing.entries)
    return listing


def _file_problems(files: SiteFiles, description: Description) -> list[Problem]:
    """Broken links and the like matter unless they would not be read anyway."""
    if description.unlisted == "leave-out" and any(table.label for table in description.tables):
        return []
    left_out = matching(description.leave_out, (problem.file for problem in files.problems))
    return [problem for problem in files.problems if problem.file not in left_out]


def _add_rows(
    rows: Rows, files: SiteFiles, table: LabelTable, left_out: Collection[str], listing: Listing
) -> None:
    for row in read_rows(files, table, left_out):
        if row.fault:
            listing.problems.append(row.fault.at(row.place))
        elif not row.images and table.label and listing.description.missing == "problem":
            listing.problems.append(Kind.NOT_HERE.at(row.place))
        elif not row.images and table.label:
            listing.left_out[f"listed in {table.file}, but not here"] += 1
        for name in row.images:
            rows[name].append(row)


def _add_entries(
    listing: Listing, files: SiteFiles, names: list[str], rows: Rows, task: TaskName
) -> None:
    description, sides = listing.description, []
    for name in names:
        own = rows.get(name, [])
        if own and all(row.fault for row in own):
            continue
        own = [row for row in own if not row.fault]
        path = read_path(description.paths, name)
        try:
            label = _label_of(own, path, task)
            if reason := _reason_to_leave_out(label, own, description):
                listing.left_out[reason] += 1
                continue
            if not label:
                if any(row.has_label_column for row in own):
                    raise ImageRefused(Kind.BLANK_LABEL)
                raise ImageRefused(Kind.NO_CLASS, "" if own or not rows else "no row names it")
            patient = patient_key(_agreed(own, "patient", Kind.TABLE))
            split = _split_of(own, description) or path.get("split", "")
        except ImageRefused as refused:
            listing.problems.append(refused.at(own[-1].place if own else name))
            continue
        label = "" if task == "multilabel" and label == NO_FINDING else label
        held_out = _is_held_out(split, description)
        by_path = patient_key(path.get("patient", ""))
        entry = ListedImage(
            name, printable(label), files.images[name], patient, bool(held_out), by_path
        )
        listing.entries.append(entry)
        sides.append((held_out, split, own[-1].place if own else name))
    _settle_sides(listing, sides)


def _label_of(rows: list[TableRow], path: dict[str, str], task: TaskName) -> str:
    """Empty if nothing gives one."""
    if task == "segmentation":
        return "in its mask"
    if task == "classification":
        return _agreed(rows, "label", Kind.TWO_LABELS) or path.get("label", "")
    labelling = [row for row in rows if row.has_label_column]
    if not all(row.label or row.has_column_for_each_class for row in labelling):
        return ""
    return label_set_of(labelling) if labelling else path.get("label", "")


def _agreed(rows: list[TableRow], what: str, kind: Kind) -> str:
    if len(rows) < 2:
        return getattr(rows[0], what) if rows else ""
    said = {class_key(value): (value, row) for row in rows if (value := getattr(row, what))}
    if len(said) > 1:
        (first, row), (second, _) = list(said.values())[:2]
        raise ImageRefused(kind, f"its {what} is '{second}', but '{first}' in {row.place}")
    return next((value for value, _ in said.values()), "")


def _split_of(rows: list[TableRow], description: Description) -> str:
    splits = [row.split for row in rows if row.split]
    if len(splits) > 1 and len({_is_held_out(split, description) for split in splits}) > 1:
        raise ImageRefused(Kind.BOTH_SIDES, f"it is also {rows[0].place}")
    return splits[0] if splits else ""


def _reason_to_leave_out(label: str, rows: list[TableRow], description: Description) -> str:
    if not label and not any(row.has_label_column for row in rows):
        return "as nothing lists them" if description.unlisted == "leave-out" else ""
    for pattern in description.leave_out_labels:
        if compile_pattern(class_key(pattern)).fullmatch(class_key(label)):
            return f"with the label '{pattern}'"
    return ""


def _is_held_out(split: str, description: Description) -> bool | None:
    if split and description.held_out:
        return class_key(split) in map(class_key, description.held_out)
    return side_of(split) == "test" if side_of(split) else None


def _settle_sides(listing: Listing, sides: list[tuple[bool | None, str, str]]) -> None:
    """A site that holds out anything must give every image a side."""
    description = listing.description
    listing.split_given = any(entry.held_out for entry in listing.entries)
    if description.held_out and sides and not listing.split_given:
        found = some(sorted({split for _, split, _ in sides if split})) or "none"
        detail = f"held-out is {some(description.held_out)}, but the split values are {found}"
        listing.problems.append(Kind.DESCRIPTION.at(listing.folder, detail))
    for held_out, split, place in sides:
        if held_out is None and (split or listing.split_given):
            listing.problems.append(Kind.NO_SIDE.at(place, split and f"its split is '{split}'"))
    # A column that marks every image train is a choice to hold nothing out.
    if any(table.split for table in description.tables) and any(split for _, split, _ in sides):
        listing.split_given = True


def _refuse_joined_labels(listing: Listing, rows: Rows) -> None:
    counts = Counter(entry.label for entry in listing.entries if entry.file in rows)
    joined = [label for label in counts if _is_joined(label, counts)]
    if joined:
        example = next(entry.file for entry in listing.entries if entry.label == joined[0])
        detail = f"{count_of(sum(counts[label] for label in joined), 'row')}, as in {some(joined)}"
        listing.problems.append(Kind.SEVERAL_LABELS.at(rows[example][0].place, detail))


def _refuse_labels_joined_by_spaces(listing: Listing) -> None:
    examples = {name: own.file for own in listing.entries for name in own.label.split("|")}
    if joined := [name for name in examples if _is_joined(name, examples)]:
        detail = f"{some(joined)} may be several labels. If so, join them by bars, as in a|b"
        listing.problems.append(Kind.TABLE.at(examples[joined[0]], detail))


def _is_joined(label: str, labels: Collection[str]) -> bool:
    """'a|b' always is. 'a, b' and 'a b' are if both are also labels on their own."""
    for marks in (r"[,;+/&]", " "):
        parts = [part.strip(" []'\"") for part in re.split(marks, label)]
        if len(parts) > 1 and all(part in labels or f"['{part}']" in labels for part in parts):
            return True
    return "|" in label or bool(re.fullmatch(r"\[.+,.+\]", label))
