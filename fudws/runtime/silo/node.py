"""Flower's SuperNode, in a process of its own. It carries messages, and runs no app."""

import secrets
from multiprocessing.connection import Connection
from pathlib import Path

from fudws.runtime.flower.node_loop import NodeLoop
from fudws.runtime.flower.patches import tune_connection
from fudws.runtime.flower.supernode import run_supernode
from fudws.runtime.forking import fork
from fudws.runtime.processes import free_port
from fudws.runtime.silo.health import Pulse
from fudws.runtime.silo.route import Route
from fudws_core.files import write_atomically
from fudws_core.policy import SiloHome

GOODBYE_SECONDS = 5


class Node:
    """`news` gives a NodeTask or NEWER_TASK, takes replies, and fails once the process ends."""

    def __init__(self, home: SiloHome, route: Route, scratch: Path) -> None:
        self.home, self.route, self.secret_file = home, route, scratch / "secret"
        # Nothing uses the SuperNode's Runtime API, and without this secret nothing can.
        write_atomically(self.secret_file, secrets.token_hex().encode())
        self.process, self.news = fork(self._run)

    def _run(self, news: Connection) -> None:
        tune_connection(self.route.open_channel)
        NodeLoop(news, Pulse(self.home).beat)
        run_supernode(
            f"--superlink={self.route.address}",
            f"--root-certificates={self.home.ca}",
            f"--auth-supernode-private-key={self.home.key}",
            "--host=127.0.0.1",
            f"--port={free_port()}",
            "--isolation=process",
            f"--superexec-auth-secret-file={self.secret_file}",
        )

    def close(self) -> None:
        """A SuperNode that says goodbye may return at once, and a killed one only when missed."""
        self.process.terminate()
        self.process.join(GOODBYE_SECONDS)
        self.process.kill()
        self.process.join()
        self.news.close()
