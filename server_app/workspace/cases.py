"""Who made a request, and under which case reference.

Either can name a person, and every report carries the ledger for ever. So they lie beside the
ledger, where they can be corrected and erased.
"""

from pathlib import Path

from fudws_core.errors import FudwsError
from fudws_core.files import write_atomically
from fudws_core.records import Record, read_json
from server_app.workspace import Workspace

LONGEST_TEXT = 200


class CaseDetails(Record):
    asked_by: str = ""
    reference: str = ""


def one_line(text: str, what: str) -> str:
    text = " ".join(text.split())
    if len(text) > LONGEST_TEXT or not text.isprintable():
        raise FudwsError(f"Write {what} in at most {LONGEST_TEXT} printable characters.")
    return text


def new_case(asked_by: str, reference: str) -> CaseDetails:
    return CaseDetails(
        asked_by=one_line(asked_by, "who asked"),
        reference=one_line(reference, "the case reference"),
    )


def case_file(workspace: Workspace, request: str) -> Path:
    return workspace.folder / "cases" / f"{request}.json"


def read_case(workspace: Workspace, request: str) -> CaseDetails:
    path = case_file(workspace, request)
    remedy = "Delete it, and enter that request's details again in the console."
    return read_json(path, CaseDetails, remedy) if path.exists() else CaseDetails()


def write_case(workspace: Workspace, request: str, case: CaseDetails) -> None:
    write_atomically(case_file(workspace, request), case.model_dump_json().encode())


def fill_in_case(workspace: Workspace, request: str, given: CaseDetails) -> None:
    """A request that is made again keeps the details that it has."""
    known = read_case(workspace, request)
    if (filled := given.model_copy(update=known.model_dump(exclude_defaults=True))) != known:
        write_case(workspace, request, filled)
