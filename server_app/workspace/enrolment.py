"""Adding silos to a federation."""

import io
from collections.abc import Iterable
from itertools import product
from pathlib import Path

import numpy as np

from fudws_core.errors import FudwsError
from fudws_core.files import delete, write_atomically
from fudws_core.images import ImageProblems
from fudws_core.images.classes import class_key
from fudws_core.images.shares import Dealing
from fudws_core.images.silo import images_in_common, scan_silo
from fudws_core.policy import Policy, SiloHome
from server_app.workspace import Workspace, events
from server_app.workspace.classes import note_classes
from server_app.workspace.history import History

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


def check_spelling(trainers: Iterable[str], names: Iterable[str]) -> None:
    """Or forgetting the trainer would leave its images in, at the silo."""
    for trainer, name in product(trainers, names):
        if trainer != name and class_key(trainer) == class_key(name):
            raise FudwsError(
                f"'{trainer}' in --trained-by and the site '{name}' differ only in spelling. Give "
                "both the same name."
            )


def check_new_silo(history: History, silo: str, domain: str) -> None:
    check_name(silo)
    check_name(domain)
    if silo.casefold() in {name.casefold() for name in history.silos}:
        raise FudwsError(f"There is a silo '{silo}' already. Choose another name.")
    check_spelling(history.absent_trainers, (silo, domain))
    leavers = {name for request in history.requests.values() for name in request.silos}
    if gone := sorted(leavers.intersection(history.absent_trainers, (silo, domain))):
        raise FudwsError(f"'{gone[0]}' has been forgotten. To come back it needs a new name.")
    domains = history.domains_of(history.silos)
    if silo in domains or domain in history.silos:
        raise FudwsError(
            f"Silo '{silo}' in domain '{domain}' would give one name to both a silo and a domain "
            "of several silos, so a request could mean either. Choose other names."
        )
    if domain in domains and domain not in history.domains_of(history.remaining):
        raise FudwsError(f"Domain '{domain}' has been forgotten. Use a new domain name.")


def check_source(workspace: Workspace, images: Path) -> None:
    source = images.resolve()
    if workspace.folder.is_relative_to(source):
        raise FudwsError(f"The workspace is inside {images}. Give the silo's own folder of images.")
    for own in ("silos", "models", "inbox"):
        if source.is_relative_to(workspace.folder / own):
            raise FudwsError(
                f"{images} lies in the workspace's own folder '{own}', from which fudws deletes. "
                "Move the images out of the workspace, and give their new place."
            )


def enrol_simulated(
    workspace: Workspace, silo: str, domain: str, images: Path | bytes, **policy: object
) -> None:
    """`images` is a path, or the content of an .npz file that the silo is to hold itself."""
    check_new_silo(workspace.history, silo, domain)
    if isinstance(images, Path):
        check_source(workspace, images)
    folder = workspace.simulated_folder(silo)
    if folder.is_symlink() or (folder.exists() and (folder.is_file() or any(folder.iterdir()))):
        raise FudwsError(f"{folder} is in the way of the new silo. Move it, or use another name.")
    source = "images.npz" if isinstance(images, bytes) else str(images.resolve())
    try:
        home = SiloHome.create(folder, Policy.model_validate({"images": source, **policy}))
        if isinstance(images, bytes):
            write_atomically(home.images, images)
        scan = scan_silo(home, workspace.blueprint)
        others = workspace.image_records(workspace.history.silos)
        if problems := scan.problems + images_in_common(scan, others):
            raise FudwsError(f"Silo '{silo}' cannot join:\n{ImageProblems(problems)}")
        scan.split(workspace.history.created.fixed["seed"])
    except BaseException:
        delete(folder)
        raise
    workspace.record(events.Enrolled(silo=silo, domain=domain))
    note_classes(workspace, silo, scan.table.classes_held)


def as_npz(images: np.ndarray, labels: np.ndarray, classes: list[str], **more: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, images=images, labels=labels, classes=np.array(classes), **more)  # type: ignore[arg-type]
    return buffer.getvalue()


def enrol_shares(workspace: Workspace, domain: str, images: Path, count: int) -> None:
    """Deal a domain's patients to several silos."""
    check_name(domain)
    record = f"../../shares/{domain}.npz"
    Dealing(list(range(1, count + 1)), 0, {}, {}).write(
        workspace.folder / "shares" / f"{domain}.npz"
    )
    for share in range(1, count + 1):
        silo = f"{domain}-{share}"
        enrol_simulated(workspace, silo, domain, images, share=share, share_record=record)
