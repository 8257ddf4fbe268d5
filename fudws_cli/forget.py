"""`fudws forget` and `fudws retrain`."""

from typing import Annotated

from typer import Argument, Option

from fudws_cli.arguments import AllowMissing, WorkspaceFolder, Yes


def forget(
    folder: WorkspaceFolder,
    names: Annotated[list[str], Argument(metavar="NAME...", help="Domains or single silos.")],
    method: Annotated[
        str | None,
        Option(
            help="fudws, retrain, fudws-paper, ... Default: a standby if there is one, or fudws."
        ),
    ] = None,
    accept_unverified: Annotated[
        bool,
        Option("--accept-unverified", help="Keep a surgery that cannot be tested. Goes on record."),
    ] = False,
    allow_missing: AllowMissing = False,
    keep_classes: Annotated[
        bool, Option("--keep-classes", help="Keep classes that no remaining silo has, yet.")
    ] = False,
    yes: Yes = False,
) -> None:
    """Remove a domain's or a silo's influence, and delete every model that holds it."""
    from fudws_cli.erasing import ask_and_erase

    choices = {"accept_unverified": accept_unverified, "allow_missing": allow_missing}
    ask_and_erase(folder, names, yes, method=method, keep_classes=keep_classes, **choices)


def retrain(folder: WorkspaceFolder, yes: Yes = False) -> None:
    """Train again from the origin, without images that have left their silos."""
    from fudws_cli.erasing import ask_and_erase

    ask_and_erase(folder, [], yes, method="retrain")
