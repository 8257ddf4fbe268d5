"""`python -m fudws.runtime.flower.launch SECRET_FILE LISTENER`: forks a ServerApp for each run.

It lives as long as its SuperLink, so that a command need not wait for torch to be imported. It must
never compute with torch, as its threads do not survive a fork. Each ServerApp ends when the
connection that asked for it closes, so a killed command leaves nothing that holds the workspace.
"""

import hmac
import os
import signal
import socket
import sys
import threading
import traceback
from contextlib import suppress
from pathlib import Path

from fudws.runtime.forking import exit_at_once, importing_for_forks

with importing_for_forks():
    from fudws.runtime.flower.bundle import bundle
    from fudws.runtime.flower.server_task import run_server_app, tune_grid
    from fudws.runtime.flower.superlink import Launch

SECRET_SECONDS = 2


def knows(secret: bytes, caller: socket.socket) -> bool:
    """Every user of a machine can reach its loopback."""
    caller.settimeout(SECRET_SECONDS)
    with suppress(OSError):
        return hmac.compare_digest(caller.recv(len(secret)), secret)
    return False


def be_server_app(caller: socket.socket, scratch: Path) -> None:
    def end_with_caller() -> None:
        with suppress(OSError):
            caller.recv(1)
        os.kill(os.getpid(), signal.SIGKILL)

    for number in (signal.SIGCHLD, signal.SIGINT):
        signal.signal(number, signal.SIG_DFL)
    caller.settimeout(None)
    launch = Launch.model_validate_json(caller.makefile().readline())
    threading.Thread(target=end_with_caller, daemon=True).start()
    with launch.log.open("ab") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
    sys.path += launch.import_from
    run_server_app(launch, scratch)


def serve(secret_file: Path, listener: socket.socket) -> None:
    secret = secret_file.read_bytes()
    # Now, while the files on disk are still the ones that were imported.
    bundle()
    tune_grid()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # leaves no zombies
    while True:
        with listener.accept()[0] as caller:
            if knows(secret, caller) and os.fork() == 0:
                try:
                    listener.close()
                    be_server_app(caller, secret_file.parent)
                except Exception:
                    traceback.print_exc()
                finally:
                    exit_at_once()


if __name__ == "__main__":
    serve(Path(sys.argv[1]), socket.socket(fileno=int(sys.argv[2])))
