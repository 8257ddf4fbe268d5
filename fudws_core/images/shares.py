"""One domain's images, dealt to several simulated silos. Each reads its part of the same source."""

import io
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from filelock import FileLock

from fudws_core.files import write_atomically
from fudws_core.images.groups import find_groups, patients_of
from fudws_core.images.listing import IDS_ONLY, NO_PATIENT, Content, Listing
from fudws_core.images.problems import ImageProblems, Kind, Problem


@dataclass
class Dealing:
    """Who was dealt what. An image stays with its silo, however the source changes."""

    # The numbers of the silos that are still dealt to.
    silos: list[int]
    groups_dealt: int
    # A file's stamp -> what it holds, so that one silo decodes for all.
    contents: dict[int, Content]
    # An image's id, or a patient -> the number of its silo.
    owners: dict[int, int]

    @classmethod
    def read(cls, path: Path) -> "Dealing":
        try:
            with np.load(path, allow_pickle=False) as saved:
                contents = {stamp: Content(*rest) for stamp, *rest in saved["contents"].tolist()}
                owners = dict(saved["owners"].tolist())
                return cls(saved["silos"].tolist(), int(saved["groups_dealt"]), contents, owners)
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise ImageProblems([Kind.SPLIT_RECORD.at(path, str(error))]) from error

    def write(self, path: Path) -> None:
        content = io.BytesIO()
        np.savez(
            content,
            silos=self.silos,
            groups_dealt=self.groups_dealt,
            contents=np.array([(s, *rest) for s, rest in self.contents.items()], np.uint64),
            owners=np.array(list(self.owners.items()), np.uint64),
        )
        write_atomically(path, content.getvalue())

    def take_in(self, listing: Listing, grey: str) -> bool:
        """Deal the images that are new, and say whether there were any."""
        entries = listing.entries
        new = [at for at, entry in enumerate(entries) if entry.stamp not in self.contents]
        for at, result in zip(new, listing.decode(new, IDS_ONLY._replace(grey=grey)), strict=True):
            if not isinstance(result, Problem):
                self.contents[entries[at].stamp] = result.content
        if not any(entries[at].stamp in self.contents for at in new):
            return False
        readable = [entry for entry in entries if entry.stamp in self.contents]
        self.contents = {entry.stamp: self.contents[entry.stamp] for entry in readable}
        contents = {at: self.contents[entry.stamp] for at, entry in enumerate(readable)}
        ids = [content.id for content in contents.values()]
        patients = list(patients_of(readable, contents).values())
        groups = find_groups(np.array(ids, np.uint64), np.array(patients, np.uint64)).tolist()
        members: dict[int, set[int]] = {}
        for group, image, patient in zip(groups, ids, patients, strict=True):
            members.setdefault(group, set()).update({image, patient} - {NO_PATIENT})
        for _, keys in sorted(members.items()):
            owner = min((self.owners[key] for key in keys if key in self.owners), default=0)
            if not owner:
                owner = self.silos[self.groups_dealt % len(self.silos)]
                self.groups_dealt += 1
            self.owners |= {key: owner for key in keys if key not in self.owners}
        return True


@dataclass(frozen=True)
class Share:
    """Silo `number`, from 1, of those that keep their dealing in `record`."""

    number: int
    record: Path

    def retire(self) -> None:
        """Its silo has left, so new images go to the others."""
        with FileLock(self.record.with_suffix(".lock")):
            dealing = Dealing.read(self.record)
            dealing.silos = [number for number in dealing.silos if number != self.number]
            dealing.write(self.record)

    def of(self, whole: Listing, grey: str) -> Listing:
        with FileLock(self.record.with_suffix(".lock")):
            dealing = Dealing.read(self.record)
            if dealing.take_in(whole, grey):
                dealing.write(self.record)
        # A file that cannot be read has no owner, and is every silo's problem.
        own = [
            at
            for at, entry in enumerate(whole.entries)
            if entry.stamp not in dealing.contents
            or dealing.owners[dealing.contents[entry.stamp].id] == self.number
        ]
        empty = [] if own or whole.problems else [Kind.NO_SHARE.at(f"Share {self.number}")]
        return replace(
            whole,
            entries=[whole.entries[at] for at in own],
            problems=whole.problems + empty,
            decode=lambda rows, resize: whole.decode([own[row] for row in rows], resize),
        )
