"""Giving a federation another class, without starting it again."""

from collections.abc import Sequence

from fudws_core.errors import FudwsError
from fudws_core.images.classes import class_key
from fudws_core.images.given_classes import check_given_classes
from fudws_core.models.classes import widen
from fudws_core.weights import pack, unpack
from server_app.workspace import Workspace, events


def check_new_classes(known: Sequence[str], names: Sequence[str]) -> None:
    if not names or not all(name.isprintable() and class_key(name) for name in names):
        raise FudwsError(f"{list(names)} cannot name classes. Give each name in printable letters.")
    if listed := [name for name in names if "," in name]:
        raise FudwsError(
            f"'{listed[0]}' has a comma. Give several classes with spaces between them."
        )
    spellings = {class_key(name): name for name in known}
    for name in names:
        if (key := class_key(name)) in spellings:
            raise FudwsError(
                f"'{name}' would be the same class as '{spellings[key]}'. Leave it out."
            )
        spellings[key] = name


def widen_models(workspace: Workspace, names: Sequence[str]) -> None:
    """For the writer only. The origin gains them too, as later retraining starts from it."""
    history, blueprint = workspace.history, workspace.blueprint
    check_new_classes(blueprint.classes, names)
    check_given_classes(blueprint.task, [*blueprint.classes, *names])
    if history.pending:
        raise FudwsError(
            "An erasure is pending. Finish it with `fudws forget`, then add the class."
        )
    hashes = {}
    for model in history.stored_models:
        wider = widen(unpack(workspace.load(model)), blueprint, names)
        if wider is None:
            raise FudwsError(
                f"'{blueprint.model}' changes in more than its outputs when it is built for more "
                "classes, so it cannot gain one. Start a new workspace."
            )
        hashes[model.number] = workspace.store(pack(wider))
    codes = list(names)  # as in a ledger of format 1
    if history.created.format > 1:
        # No code is used twice: a leaver's holdings outlive its classes.
        used = len(history.created.blueprint.classes)
        used += sum(len(earlier.codes) for earlier in history.additions.values())
        codes = [str(used + position) for position in range(len(names))]
        workspace.save_class_names(workspace.class_names | dict(zip(codes, names, strict=True)))
    workspace.record(events.ClassesAdded(codes=codes, models=hashes))
    workspace.finish_deletions()
