"""A running silo: keeps a SuperNode alive, and carries out the tasks that it brings."""

import importlib
import logging
import time
from contextlib import closing, suppress
from pathlib import Path

from fudws.runtime.flower.bundle import bundle_hash
from fudws.runtime.flower.patches import shorten_pull_backoff
from fudws.runtime.flower.tasks import NodeTask
from fudws.runtime.forking import importing_for_forks
from fudws.runtime.processes import run_folder
from fudws.runtime.silo.enrolment import wait_until_enrolled
from fudws.runtime.silo.executor import carry_out_task
from fudws.runtime.silo.node import Node
from fudws.runtime.silo.route import Route, ignore_proxy_variables
from fudws.runtime.silo.worker import IDLE_SECONDS, Worker
from fudws_core.policy import SiloHome

log = logging.getLogger(__name__)
# What tasks would otherwise import, each for itself. An optimiser imports torch._dynamo.
IMPORTED_LATE = ("torchvision", "timm", "torch._dynamo", "numpy.ma")
RESTART_SECONDS = 1
# A SuperNode that ends this soon was turned away, and the next is likely to be.
TURNED_AWAY_SECONDS = 4


def supervise(home: SiloHome, route: Route, stay: bool) -> None:
    """Returns once the silo's key is revoked, unless it is to `stay`."""
    bundle_hash()  # of the installed code, before a bundle takes that code's place
    ignore_proxy_variables()
    shorten_pull_backoff()
    with importing_for_forks():
        for name in IMPORTED_LATE:
            importlib.import_module(name)
    with run_folder() as scratch:
        while wait_until_enrolled(home, route, stay):
            started = time.monotonic()
            with closing(Node(home, route, scratch)) as node:
                serve_tasks(node, scratch)
            log.warning(
                "The SuperNode has ended. If this keeps happening, run `fudws silo doctor`."
            )
            time.sleep(max(RESTART_SECONDS, started + TURNED_AWAY_SECONDS - time.monotonic()))


def serve_tasks(node: Node, scratch: Path) -> None:
    """Until the SuperNode ends."""
    with suppress(EOFError, OSError), closing(Worker()) as worker:
        while True:
            if not node.news.poll(IDLE_SECONDS):
                worker.close()
            elif isinstance(task := node.news.recv(), NodeTask):
                node.news.send(carry_out_task(task, node, worker, scratch))
                del task  # it holds a model
