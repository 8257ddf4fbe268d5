"""Child processes that end when we do, however we end."""

import os
import socket
import subprocess
import sys
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import IO

from fudws.runtime.flower.offline import QUIET_ENVIRONMENT
from fudws_core.files import scratch_folder


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def run_folder() -> AbstractContextManager[Path]:
    """Under /tmp, where the next command finds and deletes what a killed one left."""
    return scratch_folder(Path("/tmp"), ".fudws-run-*")


def own_import_folders() -> list[str]:
    """A notebook finds the user's factory beside it, and so must the processes that it starts."""
    places = (os.path.abspath(place) for place in sys.path)
    return [place for place in places if not place.startswith((sys.prefix, sys.base_prefix))]


def flower_environment(**more: str) -> dict[str, str]:
    """Flower starts its own programs by name, and ours need not be on the PATH."""
    more = {"PYTHONPATH": os.pathsep.join(own_import_folders()), **more}
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)])
    return {**os.environ, **QUIET_ENVIRONMENT, "PATH": path, **more}


def module_command(module: str, *arguments: object) -> list[str]:
    """With -P, so that no file in the working folder can stand in for a package."""
    return [sys.executable, "-P", "-m", module, *map(str, arguments)]


@contextmanager
def child(
    command: Sequence[str], environment: Mapping[str, str], output: IO[bytes] | None, scratch: Path
) -> Iterator[subprocess.Popen[bytes]]:
    """Run `command` under a keeper, which ends it and deletes `scratch` when our pipe closes."""
    keeper = subprocess.Popen(
        module_command("fudws.runtime.keeper", scratch, *command),
        env=environment,
        stdin=subprocess.PIPE,
        stdout=output,
        stderr=output,
        start_new_session=True,
    )
    try:
        yield keeper
    finally:
        keeper.communicate()
