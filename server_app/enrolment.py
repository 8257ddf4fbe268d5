"""Adding silos to a federation."""

import io
from pathlib import Path

import numpy as np

from fudws_core.errors import FudwsError
from fudws_core.files import delete, write_atomically
from fudws_core.images import Images, load_images
from fudws_core.policy import Policy, SiloHome
from server_app import events
from server_app.history import History
from server_app.workspace import Workspace

LONGEST_NAME = 80


def check_name(name: str) -> None:
    """Names become folder names."""
    if (
        not name.isprintable()
        or not 0 < len(name) <= LONGEST_NAME
        or name != name.strip()
        or name.startswith(".")
        or set(name) & set("/\\")
    ):
        raise FudwsError(
            f"{name!r} cannot name a silo or domain. Use 1 to {LONGEST_NAME} printable characters, "
            "with no slash, no leading dot and no space at either end."
        )


def check_new_silo(history: History, silo: str, domain: str) -> None:
    check_name(silo)
    check_name(domain)
    if silo.casefold() in {name.casefold() for name in history.silos}:
        raise FudwsError(f"There is a silo '{silo}' already. Choose another name.")
    domains = history.domains_of(history.silos)
    if silo in domains or domain in history.silos:
        raise FudwsError(
            f"Silo '{silo}' in domain '{domain}' would give one name to both a silo and a domain "
            "of several silos, so a request could mean either. Choose other names."
        )
    if domain in domains and domain not in history.domains_of(history.remaining):
        raise FudwsError(f"Domain '{domain}' has been forgotten. Use a new domain name.")


def read_into_home(workspace: Workspace, home: SiloHome) -> Images:
    blueprint, seed = workspace.history.created.blueprint, workspace.history.created.fixed["seed"]
    return load_images(home.images, home.cache, blueprint.classes, blueprint.image_size, seed)


def enrol_simulated(workspace: Workspace, silo: str, domain: str, images: Path | bytes) -> None:
    """`images` is a path, or the content of an .npz file that the silo is to hold itself."""
    check_new_silo(workspace.history, silo, domain)
    folder = workspace.simulated_folder(silo)
    delete(folder)
    if isinstance(images, bytes):
        write_atomically(folder / "images.npz", images)
    source = "images.npz" if isinstance(images, bytes) else str(images.resolve())
    read_into_home(workspace, SiloHome.create(folder, Policy(images=source)))
    workspace.record(events.Enrolled(silo=silo, domain=domain))


def as_npz(images: np.ndarray, labels: np.ndarray, classes: list[str], **more: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, images=images, labels=labels, classes=np.array(classes), **more)  # type: ignore[arg-type]
    return buffer.getvalue()


def enrol_shares(workspace: Workspace, domain: str, images: Path, count: int) -> None:
    """Deal a domain's patients to several silos. Each holds only its own share."""
    scratch = SiloHome.create(workspace.folder / ".dealing", Policy(images=str(images.resolve())))
    whole = read_into_home(workspace, scratch)
    shares = np.unique(whole.groups, return_inverse=True)[1] % count
    if shares.max() + 1 < count:
        raise FudwsError(f"Domain '{domain}' has too few images for {count} silos.")
    classes = workspace.history.created.blueprint.classes
    columns = {"test": whole.held_out} if whole.split_given else {}
    if len(np.unique(whole.groups)) < len(np.unique(whole.ids)):
        # Probes and standard errors go by patient.
        columns = {"test": whole.held_out, "patients": whole.groups}
    for share in range(count):
        rows = np.flatnonzero(shares == share)
        more = {name: column[rows] for name, column in columns.items()}
        content = as_npz(whole.pixels[rows], whole.labels[rows], classes, **more)
        enrol_simulated(workspace, f"{domain}-{share + 1}", domain, content)
    delete(scratch.folder)
