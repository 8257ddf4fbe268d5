"""Pages, downloads and redirects. Templates escape every value."""

import re
from datetime import UTC, date, datetime
from urllib.parse import quote

from fastapi import HTTPException, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from markupsafe import Markup, escape

from fudws.console.access import READ_ONLY
from fudws.report.pages import environment_for
from fudws_core.errors import count_of
from server_app.workspace.progress import duration


def ago(time: datetime) -> str:
    seconds = (datetime.now(UTC) - time).total_seconds()
    for unit, length in (("day", 86_400), ("hour", 3_600), ("minute", 60)):
        if seconds >= length:
            return f"{count_of(int(seconds // length), unit)} ago"
    return "just now"


def day(when: date) -> str:
    return f"{when.day} {when:%b %Y}"


def with_code(message: str) -> Markup:
    """Our messages put commands between backticks."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(message)))


TEMPLATES = environment_for("fudws.console")
TEMPLATES.filters.update(
    ago=ago, day=day, with_code=with_code, duration=duration, count_of=count_of
)


def page(
    request: Request, template: str, error: str = "", status: int | None = None, **values: object
) -> Response:
    desk = request.app.state.desk
    html = TEMPLATES.get_template(template).render(
        base=request.state.base,
        can_act=request.state.can_act,
        federation=desk.folder.name,
        deployed=desk.deployed,
        now=datetime.now(UTC),
        can_reload=request.method == "GET",
        error=error,
        **values,
    )
    return HTMLResponse(html.encode(errors="replace"), status or (400 if error else 200))


def go_to(request: Request, path: str) -> Response:
    return RedirectResponse(request.state.base + path, 303)


def download(content: bytes, name: str) -> Response:
    """Never shown in place: a browser that saves a page again breaks its signature."""
    disposition = f"attachment; filename*=UTF-8''{quote(name, safe='')}"
    headers = {"Content-Disposition": disposition}
    return Response(content, headers=headers, media_type="application/octet-stream")


def operator_only(request: Request) -> None:
    """For pages. The guard refuses every action of the officer's."""
    if not request.state.can_act:
        raise HTTPException(403, READ_ONLY)
