"""Tiny federations, and two ways to drive them: in this process, and through the real command."""

import json
import subprocess
import sys
import threading
import uuid
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from flwr.app import Context, RecordDict
from flwr.supercore.task_identity import TaskIdentity
from typer.testing import CliRunner

from client_app.app import app as client_app
from fudws.cli.main import app as cli
from fudws.runtime.flower.bundle import bundle_hash
from fudws_core.keys import read_public_key
from fudws_core.protocol import Instruction
from fudws_core.settings import Settings
from server_app.app import app as server_app
from server_app.run_config import declared_keys
from server_app.workspace import Workspace
from server_app.workspace.create import create_from_data

ROOT = Path(__file__).parent.parent
SHARED_DATA = ROOT.parent / "shared" / "data"
FUDWS = Path(sys.executable).with_name("fudws")
DOMAINS = ("north", "south", "west")
CLASSES = ["bar", "dot", "post"]


def draw_domain(seed, count=60, size=8):
    """Three learnable shapes on a noisy background whose tint is the domain's."""
    random = np.random.default_rng(seed)
    labels = np.arange(count) % 3
    images = random.integers(0, 90, (count, size, size, 3)) + random.integers(0, 40, 3)
    images[labels == 0, 3:5, :] += 120
    images[labels == 1, 2:6, 2:6] += 120
    images[labels == 2, :, 3:5] += 120
    return images.astype(np.uint8), labels


def write_domain(path, images, labels):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez(path, images=images, labels=labels, classes=np.array(CLASSES))


def write_data(folder, count=60):
    for seed, name in enumerate(DOMAINS):
        write_domain(folder / f"{name}.npz", *draw_domain(seed, count))
    return folder


def make_workspace(folder, data=None, **settings):
    """`folder`/workspace on `folder`/data, unless other data is given."""
    chosen = Settings(image_size=8, rounds=3, recovery_rounds=2, threads=1).changed(settings)
    return create_from_data(folder / "workspace", chosen, data or write_data(folder / "data"))


class LocalGrid:
    """Hands each message straight to the real ClientApp. `on_reply` may meddle."""

    def __init__(self, nodes=2, on_reply=lambda task, reply: reply, order=list):
        TaskIdentity.run_id = TaskIdentity.node_id = TaskIdentity.task_id = 1
        self.nodes, self.on_reply, self.order = nodes, on_reply, order
        self.tasks, self.queue, self.sent = [], [], {}
        self.run, self.one_at_a_time = SimpleNamespace(fab_hash=bundle_hash()), threading.Lock()

    def get_nodes(self):
        return [SimpleNamespace(node_id=10 + n, registered_at=n) for n in range(self.nodes)]

    def node_config(self, node):
        return {"partition-id": node - 10}

    def push_messages(self, messages):
        for message in messages:
            message.metadata.__dict__["_message_id"] = uuid.uuid4().hex
        sent = {message.metadata.message_id: task_in(message) for message in messages}
        with self.one_at_a_time:
            self.queue = self.order(messages)
            self.sent |= sent
        self.tasks += sent.values()

    def send_and_receive(self, messages, timeout):
        self.push_messages(messages)
        return self.pull_messages([message.metadata.message_id for message in messages])

    def pull_messages(self, ids):
        replies = []
        with self.one_at_a_time:
            while self.queue and self.queue[0].metadata.message_id in ids:
                message = self.queue.pop(0)
                node = message.metadata.dst_node_id
                context = Context(1, node, self.node_config(node), RecordDict(), {})
                task = self.sent[message.metadata.message_id]
                replies.append(self.on_reply(task, client_app(message, context)))
        return [reply for reply in replies if reply]


class FleetGrid(LocalGrid):
    """Nodes known by their keys, as a deployed SuperLink lists them."""

    def __init__(self, federation, online=DOMAINS, **options):
        super().__init__(**options)
        self.homes = {10 + at: federation.home(silo) for at, silo in enumerate(online)}

    def get_nodes(self):
        keys = {node: read_public_key(home.public_key) for node, home in self.homes.items()}
        return [
            SimpleNamespace(node_id=node, public_key=key.encode(), last_activated_at="at the start")
            for node, key in keys.items()
        ]

    def node_config(self, node):
        return {"home": str(self.homes[node].folder)}


def global_models(folder):
    """Every stored model but those that no other silo has shaped."""
    return [path for path in folder.rglob("*.safetensors") if path.parent.name != "solo"]


def task_in(message):
    return Instruction.model_validate_json(message.content["task"]["json"])


def operate(workspace, operation, grid=None, **arguments):
    """Run the real ServerApp as `flwr run --run-config` would, and reopen the workspace."""
    given = {key.replace("_", "-"): value for key, value in arguments.items()}
    config = {**declared_keys(), "operation": operation, "workspace": str(workspace.folder)}
    server_app(grid or LocalGrid(), SimpleNamespace(run_config={**config, **given}))
    return Workspace(workspace.folder)


def command(*arguments, code=0, **options):
    """Run a command in this process. A refusal is raised as its FudwsError."""
    done = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False, **options)
    assert done.exit_code == code, done.output
    return done.stdout


def status(workspace):
    return json.loads(command("status", workspace.folder, "--json"))


def report(workspace):
    command("report", workspace.folder)
    return json.loads((workspace.folder / "report" / "report.json").read_text())


def fudws(*arguments, fails=False, **options):
    """Run the installed command. It must succeed, or fail with a message, as expected."""
    command = [FUDWS, *map(str, arguments)]
    options = {"input": "", "timeout": 900, **options}
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert bool(done.returncode) == fails, done.stdout + done.stderr
    return done
