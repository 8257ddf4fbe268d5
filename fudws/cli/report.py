"""`fudws report`, `fudws receipt` and `fudws check-report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import fudws
from fudws.cli.arguments import WorkspaceFolder
from fudws.cli.terminal import say

KEY_ADVICE = (
    "Anyone can change a report and sign it with a key of their own. A signature means little "
    "unless the reader got the key's fingerprint from the coordinator separately"
)


def show_standing(label: str, standing: str) -> None:
    style = {"pending": "bold red", "unverified": "yellow"}.get(standing)
    say(f"{label}: {'NOT forgotten yet' if standing == 'pending' else standing}", style)


def report(
    folder: WorkspaceFolder,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Where to write; WORKSPACE/report by default.")
    ] = None,
) -> None:
    """Write the signed erasure report, as a page and as JSON."""
    facts = fudws.write_report(folder, out)
    for name in ("report.html", "report.json"):
        say(f"Wrote {(out or folder / 'report') / name}")
    for request in facts.requests:
        show_standing(request.label, request.standing)
        for export in request.must_be_told:
            say(f"  Must be told: {export.recipient or f'whoever has {export.file}'}", "yellow")
    say(f"Key fingerprint: {facts.key_fingerprint}", "bold")
    say(f"{KEY_ADVICE}: send it by another way than the report.")


def receipt(
    folder: WorkspaceFolder,
    name: Annotated[str, Argument(help="The leaver, or the id of a request.")],
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Where to write; WORKSPACE/receipts by default.")
    ] = None,
) -> None:
    """Write the leaver's signed receipt, which says where its request stands."""
    say(f"Wrote {fudws.write_receipt(folder, name, out)}")


def check_report(
    file: Annotated[Path, Argument(help="report.html, report.json or a receipt.")],
    key: Annotated[
        str | None, Option(metavar="FINGERPRINT", help="The coordinator's, obtained separately.")
    ] = None,
    workspace: Annotated[
        Path | None, Option(help="Also check that this workspace's key and ledger match.")
    ] = None,
) -> None:
    """Check the signature of a report or a receipt, and a report's ledger."""
    from fudws.report.checking import confirm_key, confirm_workspace, read_document
    from fudws_core.images.problems import printable
    from server_app.workspace import Workspace

    checked = read_document(file)
    if key is not None:
        confirm_key(checked, key)
    newer = confirm_workspace(checked, Workspace(workspace)) if workspace else None
    say(f"The file is unchanged since it was signed by the key {checked.fingerprint}.")
    if checked.receipt:
        say("It is a receipt, and carries no ledger. The evidence is in the report.")
    else:
        say(f"The hash chain of its ledger holds ({checked.ledger_entries} entries).")
    if newer is not None:
        say(f"The workspace has the same ledger, and {newer} newer entries.")
    say(f"Requests as they stood on {checked.written:%Y-%m-%d}: {len(checked.standings)}")
    for label, standing in checked.standings:
        show_standing(f"  {printable(label)}", standing)
    if key is None and workspace is None:
        say(f"Whose key it is was NOT checked. {KEY_ADVICE}: give it with --key.", "yellow")
    else:
        say("The key is the expected one.", "green")
