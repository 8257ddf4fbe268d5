"""`python -m fudws.runtime.keeper SCRATCH COMMAND...`: runs COMMAND until standard input closes.

The pipe closes even when `fudws` is killed outright, so no SuperLink or worker outlives it.
Killing is safe: everything that they store is written to survive a crash.
"""

import select
import shutil
import subprocess
import sys
from contextlib import suppress

import psutil


def keep(scratch: str, command: list[str]) -> int:
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL)
    # Children may detach or be orphaned, so they are tracked one by one.
    family: set[psutil.Process] = set()
    closed = False
    while not closed and process.poll() is None:
        closed = bool(select.select([sys.stdin], [], [], 1)[0])
        family = {member for member in family if member.is_running()}
        family.update(psutil.Process().children(recursive=True))
    for member in family:
        with suppress(psutil.NoSuchProcess):
            member.kill()
    psutil.wait_procs(family, timeout=5)
    if closed:
        shutil.rmtree(scratch, ignore_errors=True)
    return process.wait()


if __name__ == "__main__":
    sys.exit(keep(sys.argv[1], sys.argv[2:]))
