"""Making a workspace, and what comes out of one."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fudws.api import local_silos, runs
from fudws.api.errors import our_errors
from fudws.api.events import LedgerNews, ignore
from fudws_core.errors import FudwsError
from fudws_core.files import write_atomically
from fudws_core.settings import Settings
from server_app.workspace import Workspace, exports
from server_app.workspace.cases import one_line
from server_app.workspace.recipients import note_next_recipient
from server_app.workspace.status import Status, read_status

if TYPE_CHECKING:
    from fudws.report.facts import Report


@our_errors()
def init(
    workspace: str | Path,
    data: str | Path | None = None,
    *,
    classes: Sequence[str] | None = None,
    addresses: Sequence[str] | None = None,
    settings_file: str | Path | None = None,
    **settings: Any,
) -> Status:
    """Make a workspace: a simulation on `data`, or a deployment with `classes` and `addresses`.

    Any setting of fudws.toml is a keyword, such as `model="resnet18", pretrained=True`.
    """
    if isinstance(classes, str) or isinstance(addresses, str):
        raise FudwsError('Give classes and addresses as lists, such as ["benign", "malignant"].')
    if bool(data) == bool(addresses) or not (data or classes):
        raise FudwsError("Give --data DIR to simulate, or else --classes and --address to deploy.")
    for file in ("weights", "origin"):
        if settings.get(file):
            settings[file] = str(Path(settings[file]).resolve())
    chosen = Settings.read(Path(settings_file)) if settings_file else Settings()
    chosen = chosen.changed({key: value for key, value in settings.items() if value is not None})
    if chosen.model.startswith("__main__:"):
        raise FudwsError(
            "Silos run in processes of their own, and cannot import a factory from a notebook or "
            "a script. Move it to a file such as network.py, and give network:factory."
        )
    folder, class_list = Path(workspace), list(classes or [])
    if data:
        from server_app.workspace.create import create_from_data

        made = create_from_data(folder, chosen, Path(data), class_list)
        # Its accuracy shows at once whether the classes and the preprocessing are right.
        if chosen.trainers:
            with made.commanding():
                runs.run(LedgerNews(made, ignore), "evaluate")
    else:
        from fudws.runtime.coordinator.deployment import create_deployment

        create_deployment(folder, chosen, class_list, list(addresses or []))
    return read_status(Workspace(folder))


def up_to_date(workspace: str | Path) -> Workspace:
    return local_silos.recount(local_silos.finish_deletions(Workspace(workspace)))


@our_errors()
def status(workspace: str | Path) -> Status:
    """The model, who is in it, and who has been forgotten."""
    return read_status(up_to_date(workspace))


@our_errors()
def export(
    workspace: str | Path, out: str | Path, *, recipient: str = "", allow_missing: bool = False
) -> Path:
    """Write the current model to a .safetensors, .pt2 or .onnx file, which no erasure can reach.

    After an erasure, the report lists each `recipient` who must be told of it.
    """
    opened, out = Workspace(workspace), Path(out)
    exports.check_exportable(opened, out)
    with opened.commanding():
        # Not by way of the run's configuration, which the silos receive.
        note_next_recipient(opened, out, one_line(recipient, "the recipient"))
        if opened.deployed:
            news = LedgerNews(opened, ignore)
            runs.run(news, "export", out=str(out.resolve()), allow_missing=allow_missing)
        else:
            with opened.writing():
                local_silos.delete_old_models(opened)
                local_silos.record_inventories(opened)
                exports.export(opened, out)
    return out


def output_folder(workspace: Workspace, given: str | Path | None, usual: str) -> Path:
    out = Path(given or workspace.folder / usual)
    if any(out.resolve().is_relative_to(own) for own in (workspace.models, workspace.inbox)):
        raise FudwsError(f"{out} is the workspace's own. Choose another folder.")
    if out.exists() and not out.is_dir():
        raise FudwsError(f"{out} is a file. Give --out a folder.")
    return out


@our_errors()
def write_report(workspace: str | Path, out: str | Path | None = None) -> "Report":
    """Write the signed report.html and report.json into `out`, or into WORKSPACE/report."""
    from fudws.report.account import build_report
    from fudws.report.documents import as_html, as_json
    from fudws.report.signing import signing_key

    opened = up_to_date(workspace)
    out = output_folder(opened, out, "report")
    facts, key = build_report(opened), signing_key(opened.secret)
    write_atomically(out / "report.html", as_html(facts, key))
    write_atomically(out / "report.json", as_json(facts, key))
    return facts


@our_errors()
def write_receipt(workspace: str | Path, name: str, out: str | Path | None = None) -> Path:
    """Write the signed receipt of a request, given by its id or by the leaver's name.

    It goes into `out`, or into WORKSPACE/receipts.
    """
    from fudws.report.receipt import signed_receipt

    opened = up_to_date(workspace)
    receipt, page = signed_receipt(opened, name)
    path = output_folder(opened, out, "receipts") / f"receipt-{receipt.request}.html"
    write_atomically(path, page)
    return path
