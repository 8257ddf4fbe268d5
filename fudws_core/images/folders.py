"""Images in `<class>/` folders, or in `train/<class>/` and `test/<class>/`."""

from collections.abc import Iterable
from pathlib import Path

from fudws_core.images.decode import file_decoder, looks_like_image
from fudws_core.images.listing import IS_HELD_OUT, ListedImage, Listing, stamp_of
from fudws_core.images.problems import Kind, printable
from fudws_core.images.walk import is_note, walk


def list_folders(folder: Path) -> Listing:
    listing = Listing()
    files = {}
    for name, status in walk(folder, listing.problems):
        if is_note(name):
            listing.ignored.append(name)
        else:
            files[name] = stamp_of(name, status)
    has_sides = _has_sides(files)
    for name, stamp in files.items():
        folders = name.split("/")[:-1]
        held_out = IS_HELD_OUT.get(folders.pop(0).lower()) if has_sides and folders else False
        if held_out is not None and folders:
            listing.entries.append(
                ListedImage(name, printable(folders[0]), stamp, held_out=held_out)
            )
        elif looks_like_image(folder / name):
            listing.problems.append((Kind.NO_SIDE if held_out is None else Kind.NO_CLASS).at(name))
        else:
            listing.ignored.append(name)
    listing.split_given = any(entry.held_out for entry in listing.entries)
    listing.decode = file_decoder(folder, listing.entries)
    return listing


def _has_sides(files: Iterable[str]) -> bool:
    """Tells `train/<class>/` from a class that happens to be called train."""
    depths = {(name.partition("/")[0].lower(), name.count("/")) for name in files if "/" in name}
    sides = {IS_HELD_OUT.get(top) for top, _ in depths}
    train_has_classes = any(IS_HELD_OUT.get(top) is False and depth > 1 for top, depth in depths)
    return train_has_classes and (True in sides or sides == {False})
