"""The append-only, hash-chained record. A whole line on disk is a commit."""

import hashlib
import json
import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from fudws_core.errors import FudwsError
from fudws_core.records import Record
from server_app.workspace.events import FORMAT, Event


class Entry(Record):
    number: int
    time: datetime
    previous: str
    event: Event
    hash: str


def chain_hash(fields: dict[str, Any]) -> str:
    body = {key: value for key, value in fields.items() if key != "hash"}
    canonical = json.dumps(body, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(canonical.encode()).hexdigest()


class Ledger:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.entries: list[Entry] = []
        self._end = 0

    @property
    def head(self) -> str:
        return self.entries[-1].hash if self.entries else ""

    def read_new(self) -> list[Entry]:
        """Entries since the last call. A line that a crash cut short was never committed."""
        with self.path.open("rb") as file:
            if file.seek(0, os.SEEK_END) < self._end:
                raise self.damaged("was cut short while in use")
            file.seek(self._end)
            *lines, _unfinished = file.read().split(b"\n")
        known = len(self.entries)
        for line in lines:
            self.accept(line)
            self._end += len(line) + 1
        return self.entries[known:]

    def accept(self, line: bytes) -> None:
        """Take in the next line, if it continues the chain."""
        self.entries.append(self._parse(line))

    def _parse(self, line: bytes) -> Entry:
        try:
            fields = json.loads(line)
            if not self.entries and fields["event"]["format"] > FORMAT:
                raise FudwsError(f"{self.path} is from a newer fudws. Upgrade fudws to open it.")
            if fields["previous"] == self.head and fields["hash"] == chain_hash(fields):
                return Entry.model_validate(fields)
        except (ValueError, LookupError, TypeError):
            pass
        line_number = len(self.entries) + 1
        raise self.damaged(f"was damaged or changed in line {line_number}, breaking its hash chain")

    def damaged(self, how: str) -> FudwsError:
        return FudwsError(
            f"{self.path} {how}. fudws changes nothing until that is put right. Restore the whole "
            "workspace from a backup, into an empty folder."
        )

    def append(self, event: Event) -> None:
        """Only the workspace's one writer may call this, having read every entry."""
        fields = {
            "number": len(self.entries),
            "time": datetime.now(UTC).isoformat(),
            "previous": self.head,
            "event": event.model_dump(mode="json"),
        }
        line = json.dumps({**fields, "hash": chain_hash(fields)})
        with self.path.open("ab") as file:
            if file.tell() < self._end:
                raise self.damaged("was cut short while in use")
            file.truncate(self._end)
            file.write(line.encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())
