"""`fudws init`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from fudws_cli.arguments import WorkspaceFolder
from fudws_cli.terminal import say
from fudws_core.errors import FudwsError

if TYPE_CHECKING:
    from fudws_core.settings import Settings


def init(
    folder: WorkspaceFolder,
    data: Annotated[
        Path | None, Option(help="Simulate: each sub-folder or .npz file of it is a domain.")
    ] = None,
    classes: Annotated[str | None, Option(help="The class list, in order: A,B,C.")] = None,
    address: Annotated[
        list[str] | None,
        Option(metavar="HOST[:PORT]", help="Deploy: where silos dial. Repeat it for other names."),
    ] = None,
    model: Annotated[
        str | None,
        Option(help="small-cnn, digit-cnn, vgg16, resnet18, vit, a timm name or module:factory."),
    ] = None,
    pretrained: Annotated[bool, Option("--pretrained", help="Start from public weights.")] = False,
    weights: Annotated[Path | None, Option(help="Start from this .safetensors file.")] = None,
    trained_by: Annotated[
        str | None,
        Option(metavar="none", help="Declare that no silo's images trained the starting weights."),
    ] = None,
    mean: Annotated[str | None, Option(metavar="R,G,B", help="Of the model's input.")] = None,
    std: Annotated[str | None, Option(metavar="R,G,B", help="Of the model's input.")] = None,
    image_size: Annotated[int | None, Option(help="Default: the model's own.")] = None,
    seed: int | None = None,
    silos_per_domain: Annotated[int | None, Option(help="Simulate several silos a domain.")] = None,
    settings_file: Annotated[
        Path | None, Option("--settings", help="A TOML file of settings to start from.")
    ] = None,
) -> None:
    """Make a workspace."""
    from fudws_core.settings import Settings
    from server_app.run_config import split_names

    options = {
        "model": model,
        "pretrained": pretrained or None,
        "weights": weights and str(weights.resolve()),
        "trained_by": trained_by,
        "mean": mean,
        "std": std,
        "image_size": image_size,
        "seed": seed,
        "silos_per_domain": silos_per_domain,
    }
    settings = Settings.read(settings_file) if settings_file else Settings()
    settings = settings.changed({key: v for key, v in options.items() if v is not None})
    class_list = split_names(classes) if classes else None
    if address and class_list and not data:
        init_deployed(folder, settings, class_list, address)
        return
    if address or not data:
        raise FudwsError("Give --data DIR to simulate, or else --classes and --address to deploy.")
    from server_app.create import create_from_data

    workspace = create_from_data(folder, settings, data, class_list)
    history = workspace.history
    say(f"Domains: {', '.join(history.domains_of(history.silos))}")
    say(f"Classes: {', '.join(workspace.blueprint.classes)}")
    say(f"Made {folder}. Its settings are in {folder / 'fudws.toml'}. Next: fudws train {folder}")


def init_deployed(
    folder: Path, settings: "Settings", classes: list[str], addresses: list[str]
) -> None:
    from fudws_cli.coordinator.certificates import Certificates
    from fudws_cli.coordinator.deployment import Deployment

    deployment = Deployment.parse({"addresses": addresses}, "--address")
    if settings.silos_per_domain > 1:
        raise FudwsError("silos-per-domain is for simulation. Use `fudws silo add --domain`.")
    from server_app.create import new_workspace

    with new_workspace(folder, settings, classes, deployed=True) as workspace:
        deployment.save(workspace)
        certificates = Certificates(workspace.folder)
        certificates.create_authority()
        certificates.issue(deployment.dialled)
    say(f"Classes: {', '.join(classes)}")
    say(f"Silos will dial {deployment.addresses[0]}.")
    say(f"Made {folder}. Its settings are in {folder / 'fudws.toml'}.")
    say(f"Next: fudws silo add {folder} NAME, and fudws serve {folder}")
