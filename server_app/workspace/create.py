"""Making a workspace: all of it, or none."""

import hashlib
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from fudws_core.errors import FudwsError
from fudws_core.files import delete_abandoned, scratch_folder, sync_folder, write_atomically
from fudws_core.images import ImageProblems, find_domains, merge_classes
from fudws_core.images.classes import class_key
from fudws_core.images.given_classes import check_given_classes
from fudws_core.images.layout import classes_in, list_source
from fudws_core.images.listing import Listing
from fudws_core.images.problems import Kind
from fudws_core.importing import is_own_code
from fudws_core.models.adoption import adopt
from fudws_core.models.origin import check_backbone, create_origin, head_of
from fudws_core.settings import FIXED_AT_INIT, Settings
from fudws_core.weights import pack
from server_app.workspace import Workspace, events
from server_app.workspace.deletions import INIT_SCRATCH
from server_app.workspace.enrolment import check_name, check_spelling, enrol_shares, enrol_simulated
from server_app.workspace.ledger import Ledger


@contextmanager
def new_workspace(
    folder: Path, settings: Settings, classes: list[str], deployed: bool
) -> Iterator[Workspace]:
    """Yields the workspace under a temporary name, and moves it to `folder` if all goes well."""
    delete_abandoned([*folder.glob(INIT_SCRATCH), *folder.resolve().parent.glob(INIT_SCRATCH)])
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise FudwsError(f"{folder} exists and is not empty. Choose a new folder.")
    fewest = 1 if is_own_code(settings.task) else 2
    if len(classes) < fewest or len(merge_classes([classes])) < len(classes) or not all(classes):
        raise FudwsError(
            f"A federation needs two or more distinct classes, not {classes}. Correct --classes, "
            "or put each class's images in a folder of its own."
        )
    check_given_classes(settings.task, classes)
    for name in settings.trainers:
        check_name(name)
    if settings.trainers:
        blueprint, origin, adopted = adopt(settings, classes)
    else:
        (blueprint, origin), adopted = create_origin(settings, classes), None
    head = head_of(blueprint, origin)
    check_backbone(settings, blueprint, head)
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    # An existing folder may be a mount point, which cannot be replaced.
    parent = folder if folder.exists() else folder.parent
    with scratch_folder(parent, INIT_SCRATCH) as scratch:
        draft, blob = scratch / "workspace", pack(origin)
        draft.mkdir(mode=0o700)
        write_atomically(draft / "fudws.toml", settings.to_toml().encode())
        write_atomically(draft / "keys" / "signing.key", secrets.token_bytes(32))
        # Reports carry the ledger for ever, and a rare class can identify the site that had it.
        codes = [str(position) for position in range(len(classes))]
        created = events.Created(
            blueprint=blueprint.model_copy(update={"classes": codes}),
            origin=hashlib.sha256(blob).hexdigest(),
            fixed=settings.model_dump(include=set(FIXED_AT_INIT)),
            deployed=deployed,
            head=head,
        )
        Ledger(draft / "ledger.jsonl").append(created)
        workspace = Workspace(draft)
        workspace.save_class_names(dict(zip(codes, classes, strict=True)))
        workspace.store(blob)
        if settings.trained_by == "none" or (adopted and (settings.origin or settings.pretrained)):
            workspace.record(events.Declared(trained_by="none"))
        yield workspace
        if adopted:
            record_adoption(workspace, settings, pack(adopted))
        if parent == folder:
            # The ledger goes last: without it the folder is no workspace.
            for path in sorted(draft.iterdir(), key=lambda path: path == workspace.ledger.path):
                path.rename(folder / path.name)
        else:
            draft.rename(folder)
    sync_folder(parent)


def record_adoption(workspace: Workspace, settings: Settings, blob: bytes) -> None:
    """It counts as having had all of the schedule's rounds, and so does a rebuild of it."""
    history = workspace.history
    check_spelling(settings.trainers, [*history.silos, *history.domains_of(history.silos)])
    workspace.record(events.Planned(rounds=settings.rounds))
    workspace.record(
        events.Round(
            track=events.MAIN,
            parent=history.origin.number,
            hash=workspace.store(blob),
            lineage=workspace.new_lineage(events.MAIN),
            method=events.ADOPTED,
            also_shaped_by=settings.trainers,
        )
    )


def create_simulation(
    folder: Path, settings: Settings, domains: Mapping[str, Path | bytes], classes: list[str]
) -> Workspace:
    with new_workspace(folder, settings, classes, deployed=False) as workspace:
        for domain, images in domains.items():
            if settings.silos_per_domain > 1 and isinstance(images, Path):
                enrol_shares(workspace, domain, images, settings.silos_per_domain)
            else:
                enrol_simulated(workspace, domain, domain, images)
    return Workspace(folder)


def create_from_data(
    folder: Path, settings: Settings, data: Path, classes: list[str] | None = None
) -> Workspace:
    """Each sub-folder or .npz file of `data` is a domain."""
    if folder.resolve().is_relative_to(data.resolve()):
        raise FudwsError(f"The workspace cannot be inside {data}. Choose another folder.")
    check_given_classes(settings.task, classes or [])
    domains = find_domains(data, settings.task)
    listings = {
        domain: list_source(source, classes or (), task=settings.task)
        for domain, source in domains.items()
    }
    # So that an export carries the rule that the sites trained with.
    rules = {listing.description.grey for listing in listings.values()}
    if settings.grey == "auto" and len(rules) == 1:
        settings = settings.changed({"grey": rules.pop()})
    return create_simulation(folder, settings, domains, classes or classes_of_all(listings))


def classes_of_all(listings: Mapping[str, Listing]) -> list[str]:
    own = {}
    for domain, listing in listings.items():
        try:
            own[domain] = classes_in(listing)
        except ImageProblems as problems:
            raise FudwsError(f"The images of '{domain}' cannot be read:\n{problems}") from None
    for domain, names in own.items():
        others = {class_key(name) for other in own if other != domain for name in own[other]}
        is_unclear = any(problem.kind is Kind.UNCLEAR for problem in listings[domain].problems)
        if others and is_unclear and class_key(names[0]) not in others:
            raise FudwsError(
                f"All images of '{domain}' would have the class '{names[0]}', which no other site "
                "has. If that is right, name all classes with --classes. If not, run `fudws check` "
                f"on {listings[domain].folder}."
            )
    return merge_classes(own.values())
