"""A simulated silo is on this machine, so `status` need not wait for its next round to report."""

import os
from contextlib import suppress

from filelock import FileLock, Timeout

from fudws_core.errors import FudwsError
from fudws_core.policy import SiloHome
from server_app.workspace import Workspace


def changed_since_last_message(home: SiloHome) -> bool:
    """Removing a file touches its folder, and removing a row touches its manifest."""
    paths = [str(home.images)]
    for folder, _, files in os.walk(home.images):
        manifests = (name for name in files if name.lower().endswith((".csv", ".tsv")))
        paths += [folder, *(f"{folder}/{name}" for name in manifests)]
    return max(map(os.path.getmtime, paths)) > home.log.stat().st_mtime


def recount_vanished(workspace: Workspace) -> dict[str, int]:
    """A silo that is busy, or whose images cannot be read, keeps the ledger's count."""
    counts = {}
    for silo in [] if workspace.deployed else workspace.history.remaining:
        with suppress(Timeout, FudwsError, OSError):
            if changed_since_last_message(home := workspace.simulated_home(silo)):
                from client_app.trained import count_vanished
                from server_app.enrolment import read_into_home

                with FileLock(home.lock, timeout=0):
                    if not home.withdrawn.exists():
                        present = read_into_home(workspace, home).ids
                        lineage = workspace.history.current.lineage
                        counts[silo] = count_vanished(home, lineage, present)
    return counts
