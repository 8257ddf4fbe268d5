"""`fudws silo keygen`, `approve`, `pin`, `archive`, `doctor` and `run`."""

import json
import re
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from fudws.cli.arguments import Json, SiloFolder, Yes
from fudws.cli.terminal import say, show_log
from fudws_core.errors import FudwsError


def keygen(
    folder: SiloFolder = Path(),
    replace: Annotated[bool, Option("--replace", help="Overwrite the present key.")] = False,
) -> None:
    """Make this silo's key. Only its public half goes to the operator."""
    from fudws_core.keys import fingerprint, make_silo_key, read_public_key
    from fudws_core.policy import SiloHome

    home = SiloHome(folder)
    if home.key.exists() and not replace:
        raise FudwsError(f"{home.key} exists. --replace makes another, which needs enrolling.")
    make_silo_key(home)
    say(f"Send {home.public_key} to the operator. {home.key} must never leave this silo.")
    say(f"Fingerprint: {fingerprint(read_public_key(home.public_key))}")


def approve(
    digest: Annotated[
        str | None,
        Argument(metavar="[HASH]", help="Default: the bundle of the fudws installed here."),
    ] = None,
    folder: SiloFolder = Path(),
    remove: Annotated[bool, Option("--remove", help="Take the approval back.")] = False,
) -> None:
    """Let an app bundle run on this silo's images."""
    from fudws.runtime.flower.bundle import bundle_hash
    from fudws_core.policy import SiloHome

    policy, digest = SiloHome(folder).policy, (digest or bundle_hash()).lower()
    if len(digest) != 64 or set(digest) - set("0123456789abcdef"):
        raise FudwsError(f"{digest!r} is no bundle hash. Give all 64 hexadecimal digits.")
    if remove and digest not in policy.approved_bundles:
        raise FudwsError(f"{digest} is not approved. silo.toml lists the bundles that are.")
    others = [other for other in policy.approved_bundles if other != digest]
    approved = others if remove else [*others, digest]
    SiloHome.create(folder, policy.changed({"approved_bundles": approved}))
    say(f"{'No longer approved' if remove else 'Approved'}: {digest}")


def pin(
    fingerprints: Annotated[
        list[str], Argument(metavar="FINGERPRINT...", help="As the other silos have told you.")
    ],
    folder: SiloFolder = Path(),
    remove: Annotated[bool, Option("--remove", help="Take these pins back.")] = False,
) -> None:
    """Send weights only in secure sums with the silos that have these keys."""
    from fudws_core.policy import FINGERPRINT, SiloHome

    policy, given = SiloHome(folder).policy, [text.strip().lower() for text in fingerprints]
    for text in given:
        if not re.fullmatch(FINGERPRINT, text):
            raise FudwsError(
                f"{text!r} is no fingerprint. That has eight groups of four digits, joined by "
                "hyphens, and `fudws silo doctor` shows each silo its own."
            )
        if remove and text not in policy.pinned_peers:
            raise FudwsError(f"{text} is not pinned. silo.toml lists the keys that are.")
    others = [other for other in policy.pinned_peers if other not in given]
    pinned = others if remove else [*others, *dict.fromkeys(given)]
    SiloHome.create(folder, policy.changed({"pinned_peers": pinned}))
    if pinned:
        say(f"Keys pinned: {len(pinned)}. This silo refuses a round that has any other silo in it.")
    else:
        say("No key is pinned, so this silo takes the coordinator's word for who its peers are.")


def archive(
    folder: SiloFolder = Path(),
    undo: Annotated[bool, Option("--undo", help="Count them all as withdrawn again.")] = False,
    yes: Yes = False,
) -> None:
    """Say that the images which have left this silo were archived, and may stay in the model."""
    import numpy as np

    from client_app.state import SiloState
    from client_app.trained import erasable_ids, ever_shaping_ids, set_archived
    from fudws_core.images.silo import scan_silo
    from fudws_core.policy import SiloHome

    state = SiloState(home := SiloHome(folder))
    if home.withdrawn.exists() or (blueprint := state.memory.blueprint) is None:
        raise FudwsError(f"The silo in {folder} has withdrawn or never trained. Check --silo.")
    with state.locked():
        gone = np.setdiff1d(ever_shaping_ids(home), scan_silo(home, blueprint).table.ids)
        gone = np.setdiff1d(gone, erasable_ids(home))
    if not undo and len(gone) and sys.stdin.isatty() and not yes:
        typer.confirm(
            f"{len(gone):,} images are gone. May every one stay in the model?", abort=True
        )
    with state.locked():
        set_archived(home, gone[:0] if undo else gone)
        state.log("archive", images=0 if undo else len(gone))
    standing = "withdrawn" if undo else "archived, and may stay in the model"
    say(f"The {len(gone):,} images that are gone now count as {standing}.")
    say("The coordinator hears of that at its next contact.")


def doctor(folder: SiloFolder = Path(), json_output: Json = False) -> None:
    """Find out what keeps this silo from working."""
    from fudws.runtime.silo.doctor import examine
    from fudws_core.policy import SiloHome

    findings = []
    for finding in examine(SiloHome(folder)):
        findings.append(finding)
        if not json_output:
            mark, style = ("ok   ", None) if finding.passed else ("WRONG", "red")
            say(f"{mark} {finding.check}: {finding.detail}", style)
    if json_output:
        print(json.dumps([finding.model_dump() for finding in findings], indent=2))
    if not all(finding.passed for finding in findings):
        raise typer.Exit(1)


def run(
    folder: SiloFolder = Path(),
    stay: Annotated[
        bool,
        Option(
            "--stay",
            envvar="FUDWS_STAY",
            help="When the key is revoked, wait and do not exit: Docker would only restart it.",
        ),
    ] = False,
) -> None:
    """Dial the coordinator and answer it, until stopped or revoked."""
    from filelock import FileLock, Timeout

    from fudws.runtime.silo.route import Route
    from fudws_core.keys import read_silo_key
    from fudws_core.policy import SiloHome

    home = SiloHome(folder.resolve())
    route = Route.of(home)
    read_silo_key(home)
    home.state.mkdir(parents=True, exist_ok=True, mode=0o700)
    try:
        running = FileLock(home.state / "run.lock").acquire(timeout=5)
    except Timeout:
        raise FudwsError(
            f"The silo in {home.folder} is running already. Stop that one first."
        ) from None
    with running:
        say(f"Dialling {route.address}. Every request and reply goes to {home.log}.")
        if not home.policy.approved_bundles:
            say("No app bundle will run until `fudws silo approve` approves one.", "yellow")
        from fudws.runtime.forking import importing_for_forks

        with importing_for_forks():
            from fudws.runtime.silo.supervisor import supervise

        show_log()
        supervise(home, route, stay)
