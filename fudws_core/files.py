"""Writes that survive a crash or a full disk, and scratch space that a kill does not leave."""

import fcntl
import os
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PARTIAL = ".fudws-*.partial"


def write_atomically(path: Path, content: bytes, durable: bool = True) -> None:
    """Afterwards `path` holds either its old content or all of the new. Only its owner reads it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with _temporary(path.parent, PARTIAL, lambda new: new.touch(0o600, exist_ok=False)) as partial:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            if durable:
                os.fsync(file.fileno())
        partial.replace(path)
    if durable:
        sync_folder(path.parent)


@contextmanager
def scratch_folder(parent: Path, pattern: str) -> Iterator[Path]:
    """A private folder, named by filling the `*` in `pattern`, that ends with the block."""
    with _temporary(parent, pattern, lambda new: new.mkdir(0o700)) as folder:
        yield folder


@contextmanager
def _temporary(parent: Path, pattern: str, create: Callable[[Path], None]) -> Iterator[Path]:
    """It is locked while in use, which tells it from what a killed process left."""
    delete_abandoned(parent.glob(pattern))
    while True:
        create(path := parent / pattern.replace("*", secrets.token_hex(4)))
        # Another process may take it for abandoned in the moment before it is locked.
        with suppress(FileNotFoundError):
            descriptor = os.open(path, os.O_RDONLY)
            fcntl.flock(descriptor, fcntl.LOCK_SH)
            if path.exists():
                break
            os.close(descriptor)
    try:
        yield path
    finally:
        _remove(path)
        os.close(descriptor)


def delete_abandoned(paths: Iterable[Path]) -> None:
    """Delete those of this user's temporary files and folders that no process is using."""
    for path in list(paths):
        with suppress(OSError):
            descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            try:
                if os.fstat(descriptor).st_uid == os.getuid():
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    _remove(path)
            finally:
                os.close(descriptor)


def sync_folder(folder: Path) -> None:
    """Make renames and deletions in `folder` durable."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def delete(path: Path) -> None:
    """Durably remove a file or a folder, if it is there."""
    if os.path.lexists(path):
        _remove(path)
        sync_folder(path.parent)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
