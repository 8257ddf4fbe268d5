"""The silos: inviting one, its kit, its key, and revoking that.

A silo's name goes in the query and never in the path, where a browser would read its signs.
"""

import shutil
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Form, HTTPException, Request, Response, UploadFile

from fudws.api.silos import add_silo, revoke_silo
from fudws.console.desk import AtDesk, Desk
from fudws.console.responses import download, go_to, operator_only, page
from fudws.console.standings import SiloRow, request_rows, silo_rows
from fudws.runtime.coordinator.kit import write_kit
from fudws.runtime.coordinator.listing import SiloList, read_listing
from fudws_core.errors import FudwsError

router = APIRouter()
# A public key has a few hundred.
LONGEST_KEY_BYTES = 10_000


def read_silos(desk: Desk) -> tuple[SiloList, list[SiloRow]]:
    with desk.reading() as workspace:
        listing = read_listing(workspace)
        return listing, silo_rows(workspace, listing, request_rows(desk, workspace))


def find(rows: list[SiloRow], name: str) -> SiloRow:
    for row in rows:
        if row.silo.name == name:
            return row
    raise HTTPException(404, f"There is no silo '{name}'.")


def list_page(
    request: Request, desk: Desk, error: str = "", name: str = "", domain: str = ""
) -> Response:
    listing, rows = read_silos(desk)
    values = {"listing": listing, "rows": rows, "release": version("fudws")}
    return page(request, "silos.html", error, None, name=name, domain=domain, **values)


def silo_page(request: Request, desk: Desk, name: str, error: str = "") -> Response:
    listing, rows = read_silos(desk)
    values = {"listing": listing, "row": find(rows, name), "release": version("fudws")}
    return page(request, "silo.html", error, None, **values)


def go_to_silo(request: Request, name: str) -> Response:
    return go_to(request, f"/silo?{urlencode({'name': name})}")


@router.get("/silos")
def list_silos(request: Request, desk: AtDesk) -> Response:
    return list_page(request, desk)


@router.post("/silos")
def invite(
    request: Request,
    desk: AtDesk,
    name: Annotated[str, Form()] = "",
    domain: Annotated[str, Form()] = "",
) -> Response:
    try:
        add_silo(desk.folder, name.strip(), domain=domain.strip() or None)
    except FudwsError as error:
        return list_page(request, desk, str(error), name, domain)
    return go_to_silo(request, name.strip())


@router.get("/silo")
def show_silo(request: Request, desk: AtDesk, name: str) -> Response:
    return silo_page(request, desk, name)


@router.get("/silo/kit", dependencies=[Depends(operator_only)])
def kit(desk: AtDesk, name: str) -> Response:
    """Written afresh: the kit in the workspace may have become a silo, with a private key."""
    if find(read_silos(desk)[1], name).request:
        raise FudwsError(f"Silo '{name}' has left. To come back it needs a new name and a new kit.")
    with desk.reading() as workspace, TemporaryDirectory() as scratch:
        write_kit(workspace, name, Path(scratch, "kit", name))
        archive = shutil.make_archive(f"{scratch}/kit", "zip", f"{scratch}/kit")
        return download(Path(archive).read_bytes(), f"kit-{name}.zip")


@router.post("/silo/key")
def enrol_key(request: Request, desk: AtDesk, name: str, key: UploadFile) -> Response:
    find(read_silos(desk)[1], name)
    try:
        add_silo(desk.folder, name, public_key=key.file.read(LONGEST_KEY_BYTES))
    except FudwsError as error:
        return silo_page(request, desk, name, str(error))
    return go_to_silo(request, name)


@router.post("/silo/revoke")
def revoke(request: Request, desk: AtDesk, name: str) -> Response:
    was_invited = find(read_silos(desk)[1], name).silo.state == "invited"
    try:
        revoke_silo(desk.folder, name)
    except FudwsError as error:
        return silo_page(request, desk, name, str(error))
    return go_to(request, "/silos") if was_invited else go_to_silo(request, name)
