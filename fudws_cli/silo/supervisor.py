"""A running silo: keeps a SuperNode alive, and carries out the tasks that it brings."""

import gc
import importlib
import time
from contextlib import closing, suppress
from pathlib import Path

import httpx
from flwr.supercore.inflatable.inflatable_utils import ObjectPullError, ObjectPushError

from fudws_cli.bundle import bundle_hash
from fudws_cli.patches import DONE, TASK, shorten_pull_backoff
from fudws_cli.processes import run_folder
from fudws_cli.silo.enrolment import wait_until_enrolled
from fudws_cli.silo.executor import carry_out_task
from fudws_cli.silo.node import Node
from fudws_cli.silo.route import Route, ignore_proxy_variables
from fudws_cli.terminal import say
from fudws_core.policy import SiloHome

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
    for name in IMPORTED_LATE:
        importlib.import_module(name)
    # The collector would otherwise touch, and so copy, all of this in every child.
    gc.freeze()
    with run_folder() as scratch:
        while wait_until_enrolled(home, route, stay):
            started = time.monotonic()
            with closing(Node(home, route, scratch)) as node:
                serve_tasks(node, scratch)
            say("The SuperNode has ended. If this keeps happening, run `fudws silo doctor`.")
            time.sleep(max(RESTART_SECONDS, started + TURNED_AWAY_SECONDS - time.monotonic()))


def serve_tasks(node: Node, scratch: Path) -> None:
    """Until the SuperNode ends or stops answering."""
    with suppress(EOFError, ConnectionError, httpx.HTTPError, ObjectPullError, ObjectPushError):
        while True:
            if node.news.recv() == TASK:
                carry_out_task(node, scratch)
                node.news.send(DONE)
