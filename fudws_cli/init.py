"""`fudws init`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from fudws_cli.arguments import WorkspaceFolder
from fudws_cli.terminal import say
from fudws_core.errors import FudwsError


def init(
    folder: WorkspaceFolder,
    data: Annotated[
        Path | None, Option(help="Simulate: each sub-folder or .npz file of it is a domain.")
    ] = None,
    classes: Annotated[str | None, Option(help="The class list, in order: A,B,C.")] = None,
    model: Annotated[
        str | None,
        Option(help="small-cnn, digit-cnn, vgg16, resnet18, vit, a timm name or module:factory."),
    ] = None,
    pretrained: Annotated[bool, Option("--pretrained", help="Start from public weights.")] = False,
    weights: Annotated[Path | None, Option(help="Start from this .safetensors file.")] = None,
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
        "image_size": image_size,
        "seed": seed,
        "silos_per_domain": silos_per_domain,
    }
    settings = Settings.read(settings_file) if settings_file else Settings()
    settings = settings.changed({key: v for key, v in options.items() if v is not None})
    class_list = split_names(classes) if classes else None
    if data is None:
        raise FudwsError("Give --data DIR.")
    from server_app.create import create_from_data

    history = create_from_data(folder, settings, data, class_list).history
    say(f"Domains: {', '.join(history.domains_of(history.silos))}")
    say(f"Classes: {', '.join(history.created.blueprint.classes)}")
    say(f"Made {folder}. Its settings are in {folder / 'fudws.toml'}. Next: fudws train {folder}")
