"""Filing a request: the form, its plan, and the confirmation. Only the last changes anything."""

import hashlib
from datetime import date
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Form, Request, Response
from pydantic import BaseModel

from fudws.api.forgetting import Choices, plan_in
from fudws.console.desk import AtDesk, Desk
from fudws.console.responses import go_to, operator_only, page
from fudws_core.errors import FudwsError
from server_app.workspace import Workspace
from server_app.workspace.cases import new_case
from server_app.workspace.plan import Plan
from server_app.workspace.requests import submit, unfinished, usual_due_date

router = APIRouter(dependencies=[Depends(operator_only)])
PLAN_CHANGED = "The plan has changed since you saw it, so nothing was requested. Read it again."


class Filing(BaseModel):
    names: list[str] = []
    asked_by: str = ""
    case: str = ""
    due: str = ""
    method: Literal["", "solo", "retrain", "fudws"] = ""
    accept_unverified: bool = False
    allow_missing: bool = False
    keep_classes: bool = False
    # The digest of the plan that the operator has read.
    plan: str = ""

    @property
    def choices(self) -> Choices:
        return Choices(
            method=self.method or None,
            accept_unverified=self.accept_unverified,
            allow_missing=self.allow_missing,
            keep_classes=self.keep_classes,
        )

    @property
    def due_date(self) -> date | None:
        try:
            return date.fromisoformat(self.due) if self.due else None
        except ValueError:
            raise FudwsError(f"'{self.due}' is no date. Write it as YYYY-MM-DD.") from None


Filled = Annotated[Filing, Form()]


def digest_of(plan: Plan) -> str:
    """Of what the operator agrees to. The estimate moves with every round of training."""
    terms = {"silos", "method", "verdict", "removed_images", "classes_leaving"}
    return hashlib.sha256(plan.model_dump_json(include=terms).encode()).hexdigest()


def candidates(workspace: Workspace) -> dict[str, str]:
    """Each name that could be forgotten -> a remark on it."""
    history, names = workspace.history, {}
    for domain in history.domains_of(history.remaining):
        silos = [silo for silo in history.silos_named(domain) if silo in history.remaining]
        names[domain] = "" if silos == [domain] else "the whole domain"
        if len(history.silos_named(domain)) > 1:
            names |= dict.fromkeys(silos, f"in {domain}")
    absent = sorted(set(history.absent_trainers) - history.erased_silos)
    return names | dict.fromkeys(absent, "trained the adopted model")


def form_page(request: Request, desk: Desk, form: Filing, error: str = "") -> Response:
    with desk.reading() as workspace:
        names = dict.fromkeys(form.names, "") | candidates(workspace)
    return page(request, "filing.html", error, form=form, names=names, usual_due=usual_due_date())


@router.get("/requests/new")
def new_request(request: Request, desk: AtDesk, name: str = "") -> Response:
    return form_page(request, desk, Filing(names=[name] if name else []))


@router.post("/requests/new")
def change_request(request: Request, desk: AtDesk, form: Filled) -> Response:
    return form_page(request, desk, form)


@router.post("/requests/plan")
def plan_or_confirm(request: Request, desk: AtDesk, form: Filled) -> Response:
    try:
        case, due = new_case(form.asked_by, form.case), form.due_date
        with desk.planning() as workspace:
            plan = plan_in(workspace, form.names, form.choices)
            if form.plan == digest_of(plan):
                requests = submit(workspace, form.names, case, due, **form.choices)
                desk.start_erasure(requests)
                return go_to(request, f"/requests/{requests[-1].id}")
            waiting = unfinished(workspace)
    except FudwsError as error:
        return form_page(request, desk, form, str(error))
    return page(
        request,
        "plan.html",
        PLAN_CHANGED if form.plan else "",
        form=form,
        plan=plan,
        digest=digest_of(plan),
        due=due or min((own.due for own in plan.requests if own.due), default=None),
        waiting=waiting,
    )
