"""The folder that a hospital receives. It holds no secret."""

import shlex
from importlib.metadata import version
from pathlib import Path

from fudws.runtime.coordinator.certificates import Certificates
from fudws.runtime.coordinator.deployment import Deployment
from fudws.runtime.flower.bundle import bundle_hash
from fudws_core.files import write_atomically
from fudws_core.policy import Policy
from server_app.workspace import Workspace

TEMPLATES = Path(__file__).with_name("kit_files")
OWN_LAYOUT = "where the code {} reads them, once it is in your allowed-models"
LAYOUTS = {
    "classification": "in one folder for each class",
    "multilabel": "in one folder, beside a table of their labels",
    "segmentation": "in images/, with their masks under the same names in masks/",
}


def write_kit(workspace: Workspace, silo: str, folder: Path) -> None:
    address = Deployment.of(workspace).addresses[0]
    task, classes = workspace.blueprint.task, workspace.blueprint.classes
    facts = {
        "silo": silo,
        "address": address,
        "version": version("fudws"),
        "bundle": bundle_hash(),
        "classes": ", ".join(classes),
        "task": task,
        "layout": LAYOUTS.get(task, OWN_LAYOUT.format(task)),
        "check_options": shlex.join(["--task", task, "--classes", ",".join(classes)]),
    }
    for name in ("README.md", "compose.yaml", "compose.gpu.yaml"):
        text = (TEMPLATES / name).read_text(encoding="utf-8")
        write_atomically(folder / name, text.format(**facts).encode())
    write_atomically(folder / "ca.crt", Certificates(workspace.folder).ca.read_bytes())
    # A folder with a key in it is a silo by now, and its policy is its own.
    if not (folder / "silo.key").exists():
        policy = Policy(images="images", address=address)
        write_atomically(folder / "silo.toml", policy.to_toml().encode())
        (folder / "images").mkdir(exist_ok=True)
