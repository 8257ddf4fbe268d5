"""`python -m fudws.runtime.coordinator.launcher SECRET_FILE LISTENER`: forks for each run.

It lives as long as its SuperLink, so that no command waits for Flower and torch to be imported. It
must never compute with torch, as its threads do not survive a fork. Each fork ends when the
connection that asked for it closes, so a killed command leaves nothing that holds the workspace.
"""

import hmac
import os
import select
import signal
import socket
import sys
import threading
import traceback
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from fudws.runtime.forking import exit_at_once, importing_for_forks

with importing_for_forks():
    import httpx

    from fudws.runtime.coordinator.fleet import Fleet
    from fudws.runtime.coordinator.running import Launch
    from fudws.runtime.flower.bundle import bundle
    from fudws.runtime.flower.server_task import run_server_app, tune_grid
    from fudws.runtime.logs import log_with_times
    from fudws.runtime.outcome import LINK_STOPPED, describe
    from fudws_core.errors import FudwsError
    from server_app.run_config import ERROR_MARK
    from server_app.workspace import Workspace

RELEASE = version("fudws")
SECRET_SECONDS = 2


def knows(secret: bytes, caller: socket.socket) -> bool:
    """Every user of a machine can reach its loopback."""
    caller.settimeout(SECRET_SECONDS)
    with suppress(OSError):
        return hmac.compare_digest(caller.recv(len(secret)), secret)
    return False


def carry_out_here(launch: Launch, scratch: Path) -> None:
    if launch.release != RELEASE:
        raise FudwsError(
            f"{ERROR_MARK}`fudws serve` still runs release {RELEASE}, and this command is of "
            f"{launch.release}. Restart `fudws serve`."
        )
    with launch.log.open("ab") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
    sys.path += launch.import_from
    fleet = Fleet(Workspace(launch.workspace), launch.access)
    try:
        fleet.tidy()
        app = launch.bundle.read_bytes() if launch.bundle else bundle()
        run_server_app(fleet, fleet.start(app, launch.run_config), scratch)
        fleet.revoke_leavers()
        fleet.stop_runs()
    except httpx.TransportError:
        raise FudwsError(ERROR_MARK + LINK_STOPPED) from None


def answer(caller: socket.socket, launcher_ended: int, scratch: Path) -> None:
    def end_with_either() -> None:
        select.select([caller.fileno(), launcher_ended], [], [])
        os.kill(os.getpid(), signal.SIGKILL)

    for number in (signal.SIGCHLD, signal.SIGINT):
        signal.signal(number, signal.SIG_DFL)
    caller.settimeout(None)
    failure = ""
    try:
        launch = Launch.model_validate_json(caller.makefile("rb").readline())
        threading.Thread(target=end_with_either, daemon=True).start()
        carry_out_here(launch, scratch)
    except Exception as error:
        traceback.print_exc()
        failure = describe(error)
    caller.sendall(f"{failure}\n".encode(errors="replace"))


def serve(secret_file: Path, listener: socket.socket) -> None:
    log_with_times("flwr", sys.stderr)
    secret = secret_file.read_bytes()
    # Now, while the files on disk are still the ones that were imported.
    bundle()
    tune_grid()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # leaves no zombies
    ended, alive = os.pipe()
    while True:
        with listener.accept()[0] as caller:
            if knows(secret, caller) and os.fork() == 0:
                try:
                    listener.close()
                    os.close(alive)
                    answer(caller, ended, secret_file.parent)
                finally:
                    exit_at_once()


if __name__ == "__main__":
    serve(Path(sys.argv[1]), socket.socket(fileno=int(sys.argv[2])))
