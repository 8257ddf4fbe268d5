"""The list of who has left, which outlasts a run. Each line holds names of the same node."""

from pathlib import Path

from fudws.dropin.names import listed, parse_names
from fudws_core.errors import FudwsError
from fudws_core.files import write_atomically


def read_leavers(path: Path) -> list[set[str]]:
    try:
        # So that a path that cannot be written shows now, and not after the training.
        path.open("a").close()
        return [parse_names(line) for line in path.read_text().splitlines()]
    except OSError as error:
        raise FudwsError(
            f"Cannot keep the list of leavers in {path}: {error.strerror}. Give a leavers_file "
            "that the ServerApp can write."
        ) from error


def add_leavers(path: Path, leavers: list[set[str]]) -> None:
    lines = {f"{listed(names)}\n" for names in [*read_leavers(path), *leavers]}
    write_atomically(path, "".join(sorted(lines)).encode())
