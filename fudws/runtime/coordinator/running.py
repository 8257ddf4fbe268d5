"""A deployed run, as the command sees it. This side imports neither Flower nor torch."""

import select
import socket
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from importlib.metadata import version
from pathlib import Path

from pydantic import Field

from fudws.runtime.outcome import LINK_STOPPED, TICK_SECONDS, run_failed, server_app_died
from fudws.runtime.processes import own_import_folders
from fudws_core.errors import FudwsError
from fudws_core.records import Record
from server_app.workspace import Workspace, hold, is_held

# `fudws serve` gives way within a second, unless it is starting its SuperLink.
TURN_PATIENCE = 150


class Access(Record):
    """What it takes to use a SuperLink, and the launcher beside it."""

    port: int
    launcher_port: int
    secret: str


class Launch(Record):
    """A request to the launcher for one run. Whoever makes it has the `turn`."""

    access: Access
    workspace: Path
    run_config: dict[str, bool | int | float | str]
    log: Path
    # A file with another app than the installed one.
    bundle: Path | None = None
    release: str = Field(default_factory=lambda: version("fudws"))
    import_from: list[str] = Field(default_factory=own_import_folders)


def access_file(workspace: Workspace) -> Path:
    return workspace.folder / "serving.json"


def turn(workspace: Workspace, patience: float) -> AbstractContextManager[None]:
    """The sole right to start a SuperLink, change its keys, or have a run on it."""
    return hold(workspace.folder / "fleet.lock", patience)


def serving(workspace: Workspace, patience: float) -> AbstractContextManager[None]:
    return hold(workspace.folder / "serve.lock", patience)


def is_listening(access: Access) -> bool:
    with suppress(ConnectionError), socket.create_connection(("127.0.0.1", access.port)):
        return True
    return False


def served_access(workspace: Workspace) -> Access | None:
    if is_held(serving(workspace, 0)):
        with suppress(FileNotFoundError):
            access = Access.model_validate_json(access_file(workspace).read_bytes())
            if is_listening(access):
                return access
    return None


@contextmanager
def access_for_command(workspace: Workspace) -> Iterator[Access]:
    """To the SuperLink of `fudws serve`, or else to one that lasts for the block."""
    with turn(workspace, TURN_PATIENCE):
        if access := served_access(workspace):
            yield access
        else:
            from fudws.runtime.coordinator.fleet import own_fleet

            with own_fleet(workspace) as fleet:
                yield fleet.access


def carry_out(launch: Launch, tick: Callable[[], object] = lambda: None) -> None:
    """Raises if the run failed. If we stop first, so does its ServerApp."""
    launch.log.write_bytes(b"")
    outcome = outcome_of(launch, tick)
    tick()
    if not outcome:
        stopped = not is_listening(launch.access)
        raise FudwsError(LINK_STOPPED) if stopped else server_app_died(launch.log)
    if failure := outcome.decode(errors="replace").strip():
        raise run_failed(failure, launch.log)


def outcome_of(launch: Launch, tick: Callable[[], object]) -> bytes:
    """A line that is blank after a success, or nothing if the ServerApp was killed."""
    access = launch.access
    with socket.socket() as connection:
        try:
            connection.connect(("127.0.0.1", access.launcher_port))
            connection.sendall(f"{access.secret}{launch.model_dump_json()}\n".encode())
            while not select.select([connection], [], [], TICK_SECONDS)[0]:
                tick()
            return connection.makefile("rb").read()
        except (ConnectionRefusedError, ConnectionResetError):
            return b""
        finally:
            # That ends the ServerApp. Once it has gone, so has its lock on the workspace.
            with suppress(OSError):
                connection.shutdown(socket.SHUT_WR)
                connection.recv(1)
