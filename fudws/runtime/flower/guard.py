"""A SuperLink that wants a secret. Run it as a module, with SECRET_FILE PORT_FILE ARGUMENT...

Flower's Control API has no authentication, and every user of a machine can reach its loopback.
"""

import hmac
import os
import socket
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import uvicorn
from anyio.to_thread import current_default_thread_limiter
from flwr.superlink.cli import flower_superlink
from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from fudws.runtime.flower.patches import replace
from fudws.runtime.flower.superlink import SECRET_HEADER
from fudws.runtime.flower.waiting import answer_on_arrival
from fudws.runtime.logs import log_with_times
from fudws.runtime.processes import module_command
from fudws_core.files import write_atomically

# Flower guards these itself, with the same secret and with the tokens that it hands to tasks.
RUNTIME_API = "/v1/runtime/"
# Each open question takes a thread, and the ServerApp has some for every silo.
THREADS = 1000


def guarded(app: ASGIApp, secret: bytes) -> ASGIApp:
    async def check(scope: Scope, receive: Receive, send: Send) -> None:
        current_default_thread_limiter().total_tokens = THREADS
        allowed = (
            scope["type"] == "lifespan"
            or scope["path"].startswith(RUNTIME_API)
            or hmac.compare_digest(Headers(scope=scope).get(SECRET_HEADER, "").encode(), secret)
        )
        await (app if allowed else Response(status_code=401))(scope, receive, send)

    return check


def start_launcher(secret_file: Path, listener: socket.socket) -> None:
    """Neither is of use without the other, and `fudws serve` replaces a SuperLink that ends."""
    command = module_command("fudws.runtime.coordinator.launcher", secret_file, listener.fileno())
    environment = {**os.environ, "FLWR_LOG_LEVEL": "INFO"}
    launcher = subprocess.Popen(command, env=environment, pass_fds=[listener.fileno()])
    threading.Thread(target=lambda: os._exit(launcher.wait()), daemon=True).start()


def run_superlink(secret_file: Path, port_file: Path, arguments: list[str]) -> None:
    def serve(app: ASGIApp, **options: Any) -> None:
        # Bound before it is announced, so that no other user's program can take the port first.
        # Unless the protocol is named, asyncio leaves Nagle's algorithm on.
        with socket.socket(proto=socket.IPPROTO_TCP) as listener:
            listener.bind(("127.0.0.1", 0))
            listener.listen()
            ports = b"%d %d" % (listener.getsockname()[1], launches.getsockname()[1])
            write_atomically(port_file, ports, durable=False)
            config = uvicorn.Config(guarded(app, secret_file.read_bytes()), **options)
            uvicorn.Server(config).run([listener])

    log_with_times("flwr", sys.stderr)
    launches = socket.create_server(("127.0.0.1", 0))
    start_launcher(secret_file, launches)
    answer_on_arrival()
    replace("flwr.superlink.cli.flower_superlink", "uvicorn", SimpleNamespace(run=serve))
    # With its own executor, Flower would ignore the secret and let anyone claim a task.
    own = ["--isolation=process", f"--superexec-auth-secret-file={secret_file}"]
    sys.argv = ["flower-superlink", *own, *arguments]
    flower_superlink()


if __name__ == "__main__":
    run_superlink(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
