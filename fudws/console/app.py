"""The console as a web application: its pages, behind the guard."""

from functools import partial
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from fudws.console.access import Tokens, guard
from fudws.console.desk import Desk
from fudws.console.pages import filing, lineage, overview, requests, silos
from fudws.console.responses import page
from fudws_core.errors import FudwsError, explain
from server_app.workspace import Workspace


def show_error(request: Request, error: Exception) -> Response:
    if isinstance(error, FudwsError | OSError):
        return page(request, "error.html", error=explain(error), status=409)
    if isinstance(error, HTTPException):
        return page(request, "error.html", error=error.detail, status=error.status_code)
    assert isinstance(error, RequestValidationError)
    problems = " ".join(f"{wrong['loc'][-1]}: {wrong['msg']}." for wrong in error.errors())
    return page(request, "error.html", error=problems)


def console_app(workspace: Workspace, tokens: Tokens) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.state.desk = Desk(workspace)
    app.middleware("http")(partial(guard, tokens))
    for part in (overview, filing, requests, lineage, silos):
        app.include_router(part.router, prefix="/{token}")
    app.mount("/{token}/static", StaticFiles(directory=Path(__file__).with_name("static")))
    for kind in (FudwsError, OSError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, show_error)
    return app
