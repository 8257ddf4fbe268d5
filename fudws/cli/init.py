"""`fudws init`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import fudws
from fudws.cli.arguments import TaskOption, WorkspaceFolder
from fudws.cli.terminal import say, show_table

if TYPE_CHECKING:
    from server_app.workspace import Workspace

GUESSING_MARGIN = 0.1
DUTIES_AFTER_A_NEW_CLASS = {
    "segmentation": "A site whose masks are black and white must now say which class white is, "
    'with mask-values = { "255" = "NAME" } in its images.toml.',
    "multilabel": "A site whose table has a column for each class must now add this one's.",
}


def init(
    folder: WorkspaceFolder,
    data: Annotated[
        Path | None, Option(help="Simulate: each sub-folder or .npz file of it is a domain.")
    ] = None,
    classes: Annotated[str | None, Option(help="The class list, in order: A,B,C.")] = None,
    task: TaskOption = None,
    address: Annotated[
        list[str] | None,
        Option(metavar="HOST[:PORT]", help="Deploy: where silos dial. Repeat it for other names."),
    ] = None,
    model: Annotated[
        str | None,
        Option(
            help="small-cnn, vgg16, resnet18, vit, dinov2, unet, a timm name or module:factory."
        ),
    ] = None,
    pretrained: Annotated[bool, Option("--pretrained", help="Start from public weights.")] = False,
    weights: Annotated[
        Path | None, Option(help="A safetensors or PyTorch file, or a model's folder.")
    ] = None,
    origin: Annotated[
        Path | None, Option(help="The file that an adopted model's training started from.")
    ] = None,
    frozen_backbone: Annotated[
        bool, Option("--frozen-backbone", help="Train only a pretrained model's last layer.")
    ] = False,
    trained_by: Annotated[
        str | None,
        Option(
            metavar="none|A,B,C",
            help="Who trained --weights. With none, no silo did, and training starts from them. "
            "Names adopt them as a trained model, from which those can be forgotten.",
        ),
    ] = None,
    mean: Annotated[str | None, Option(metavar="R,G,B", help="Of the model's input.")] = None,
    std: Annotated[str | None, Option(metavar="R,G,B", help="Of the model's input.")] = None,
    image_size: Annotated[int | None, Option(help="Default: the model's own.")] = None,
    grey: Annotated[
        str | None,
        Option(metavar="BLACK..WHITE", help="Scale all images of over 8 bits so, as in -160..240."),
    ] = None,
    seed: int | None = None,
    silos_per_domain: Annotated[int | None, Option(help="Simulate several silos a domain.")] = None,
    settings_file: Annotated[
        Path | None, Option("--settings", help="A TOML file of settings to start from.")
    ] = None,
) -> None:
    """Make a workspace."""
    from server_app.run_config import split_names
    from server_app.workspace import Workspace

    status = fudws.init(
        folder,
        data,
        classes=split_names(classes or ""),
        addresses=address,
        settings_file=settings_file,
        task=task,
        model=model,
        pretrained=pretrained or None,
        weights=weights,
        origin=origin,
        frozen_backbone=frozen_backbone or None,
        trained_by=trained_by,
        mean=mean,
        std=std,
        image_size=image_size,
        grey=grey,
        seed=seed,
        silos_per_domain=silos_per_domain,
    )
    workspace = Workspace(folder)
    history = workspace.history
    say(
        f"Silos will dial {address[0]}."
        if address
        else f"Domains: {', '.join(history.domains_of(history.silos))}"
    )
    say(f"Classes: {', '.join(status.classes)}")
    if not address:
        show_sites(workspace)
    if history.adoption:
        show_adoption(workspace, status)
    say(f"Made {folder}. Its settings are in {folder / 'fudws.toml'}.")
    say(
        f"Next: fudws silo add {folder} NAME, and fudws serve {folder}"
        if address
        else f"Next: fudws forget {folder} NAME --method fudws"
        if history.adoption
        else f"Next: fudws train {folder}"
    )


def show_adoption(workspace: "Workspace", status: "fudws.Status") -> None:
    from fudws.cli.views import show_accuracy
    from fudws_core.audit.verdict import pooled_accuracy

    history, blueprint = workspace.history, workspace.blueprint
    say(f"Adopted a model that was trained by {', '.join(history.trainers)}.", "bold")
    if (absent := history.absent_trainers) and not workspace.deployed:
        say(
            f"No images are here for {', '.join(absent)}. If that is not a misspelling, all is "
            "well: a leaver's are not needed.",
            "yellow",
        )
    if not (blueprint.pretrained or history.created.fixed["origin"]):
        say(
            "Its origin is unknown, so an erasure learns most layers anew, from random weights. If "
            "it started from public weights, adopt it again with --pretrained, which keeps those."
        )
    if not status.accuracy:
        return
    show_accuracy(status)
    say("The model may have been trained on these images, and the figures would then flatter it.")
    accuracy = pooled_accuracy(status.accuracy.values(), balanced=True) or 0
    if (
        blueprint.task == "classification"
        and accuracy < 1 / len(blueprint.classes) + GUESSING_MARGIN
    ):
        say(
            "That is little better than guessing. Check that --classes has the model's order, and "
            f"that it was trained with --image-size {blueprint.image_size}, --mean "
            f"{','.join(map(str, blueprint.mean))} and --std {','.join(map(str, blueprint.std))}.",
            "bold yellow",
        )


def show_sites(workspace: "Workspace") -> None:
    """Each silo's images by class. Its cache has just been filled, so nothing is decoded."""
    import numpy as np

    from fudws_core.images.silo import scan_silo

    classes, by_silo = workspace.blueprint.classes, {}
    for silo in workspace.history.silos:
        scan = scan_silo(workspace.simulated_home(silo), workspace.blueprint)
        images = scan.split(workspace.history.created.fixed["seed"])
        totals = len(images.ids), len(np.unique(images.groups)), images.held_out.sum()
        counts = [*scan.table.class_counts, *totals, scan.left_out]
        by_silo[silo] = [f"{count:,}" for count in counts]
    names = [*classes, "All", "Patients", "Held out", "Left out"]
    # The shorter list goes across, to fit a terminal.
    if len(by_silo) < len(names):
        show_table("Images", ["", *by_silo], zip(names, *by_silo.values(), strict=True))
    else:
        show_table("Images", ["Silo", *names], ([silo, *own] for silo, own in by_silo.items()))
    say("`fudws check` on a site's folder says how it was read.")


def add_class(
    folder: WorkspaceFolder, names: Annotated[list[str], Argument(metavar="NAME...")]
) -> None:
    """Give the model another class, such as one that a new silo brings. It keeps what it knows."""
    say(f"The classes are now {', '.join(fudws.add_classes(folder, names))}.")
    from server_app.workspace import Workspace

    if duty := DUTIES_AFTER_A_NEW_CLASS.get(Workspace(folder).blueprint.task):
        say(f"{duty} Until then it takes no part, even in an erasure.", "yellow")
    say("Next: `fudws silo add` for a silo with such images, and `fudws train --rounds N`.")
