"""The console's pages, through the framework's test client."""

import html
import io
import json
import re
import zipfile
from datetime import UTC, date, datetime, timedelta

import pytest
from deployments import Deployment, eventually
from fastapi.testclient import TestClient
from federations import (
    CLASSES,
    FleetGrid,
    command,
    draw_domain,
    make_workspace,
    operate,
    write_data,
    write_domain,
)

import fudws
from fudws.console.access import Tokens
from fudws.console.app import console_app
from fudws.console.stages import read_branches
from fudws.report.timeline import Timeline
from fudws.runtime.coordinator.listing import read_listing
from fudws_core.errors import FudwsError
from server_app.workspace import Workspace, events
from server_app.workspace.requests import submit, unfinished

pytestmark = pytest.mark.usefixtures("commands_in_this_process")
HOSTILE = "<img src=x onerror=alert(1)>\"'&#?"


class Visitor:
    def __init__(self, workspace, role="operator"):
        self.tokens = Tokens()
        self.app = console_app(Workspace(workspace.folder), self.tokens)
        self.client = TestClient(self.app, "http://127.0.0.1:9094")
        self.base = f"/{getattr(self.tokens, role)}"

    def get(self, path, **query):
        return self.client.get(self.base + path, params=query)

    def post(self, path, headers=None, files=None, **form):
        return self.client.post(self.base + path, data=form, headers=headers, files=files)

    def text(self, path, **query):
        assert (response := self.get(path, **query)).status_code == 200, response.text
        return words(response)

    def digest(self, **form):
        plan = self.post("/requests/plan", **form)
        return re.search(r'name="plan" value="(\w+)"', plan.text)[1]

    def forget(self, **form):
        """Returns the path of the request's page, once the work has ended."""
        response = self.post("/requests/plan", plan=self.digest(**form), **form)
        eventually(lambda: not self.app.state.desk.is_working)
        return response.url.path.removeprefix(self.base)


def words(response):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", response.text)).split())


def test_a_request_goes_from_its_plan_to_a_signed_report_and_receipt(trained, tmp_path):
    fudws.export(trained.folder, tmp_path / "old.safetensors", recipient="Imaging Lab")
    operator, ledger = Visitor(trained), trained.ledger.path
    before = ledger.read_bytes()
    form = {"names": ["west"], "asked_by": "Legal office", "case": "DP-7", "due": "2031-02-03"}
    plan = words(operator.post("/requests/plan", **form))
    assert "Verdict to expectExact" in plan and "3 Feb 2031" in plan
    assert ledger.read_bytes() == before and not unfinished(trained)

    path = operator.forget(**form)
    assert "west: Forgotten exactly" in (page := operator.text(path)) and "Imaging Lab" in page
    assert "DP-7" in operator.text("/requests")
    assert "must be told of the request for west" in operator.text("/lineage")
    for name, address in {"report": "/report.html", "receipt": f"{path}/receipt"}.items():
        (tmp_path / name).write_bytes(operator.get(address).content)
        checked = command("check-report", tmp_path / name, "--workspace", trained.folder)
        assert "west: exact" in checked
    assert json.loads(operator.get("/report.json").content)["requests"][0]["due"] == "2031-02-03"

    operator.post(f"{path}/case", asked_by="", case="DP-8")
    assert "Legal office" not in (page := operator.text("/requests")) and "DP-8" in page


def test_a_plan_that_has_changed_is_shown_again_and_not_carried_out(trained):
    operator = Visitor(trained)
    digest = operator.digest(names=["west"])
    submit(trained, ["south"])
    again = words(operator.post("/requests/plan", plan=digest, names=["west"]))
    assert "plan has changed" in again and "south, west" in again
    assert [request.names for request in unfinished(trained)] == [["south"]]


def test_a_failed_erasure_is_shown_as_not_forgotten_and_can_be_taken_up(trained, monkeypatch):
    def fail(*_):
        raise FudwsError("Too few silos answered.")

    operator, yesterday = Visitor(trained), datetime.now(UTC).date() - timedelta(days=1)
    with monkeypatch.context() as patch:
        patch.setattr("fudws.api.forgetting.erase_at_once", fail)
        path = operator.forget(names=["west"], due=str(yesterday), case="DP-1")
    for page in (operator.text(path), operator.text("/")):
        assert "Not forgotten yet" in page and "Too few silos answered" in page
        assert "Forgotten exactly" not in page
    assert "1 day overdue" in operator.text("/") and "Nothing is carrying" in operator.text(path)
    assert "Too few silos" not in Visitor(trained, "officer").text("/")
    assert operator.forget(names=["west"]) == path
    page = operator.text("/requests")
    assert "Forgotten exactly" in page and "1 day late" in page and "DP-1" in page


def test_an_untested_surgery_is_never_shown_as_forgotten(trained):
    operator = Visitor(trained)
    path = operator.forget(names=["west"], method="fudws", accept_unverified="true")
    for page in map(operator.text, ("/", "/requests", "/silos", path)):
        assert "Unverified" in page and "Forgotten exactly" not in page
    assert "Current model" in operator.text("/lineage", silo="west")
    operator.forget(names=["west"], method="solo")
    assert "Current model" not in operator.text("/lineage", silo="west")


def test_the_lineage_calls_no_model_deleted_before_the_ledger_does(trained):
    fudws.forget(trained.folder, "west")
    entries = Workspace(trained.folder).ledger.entries
    deleted = next(e.number for e in entries if isinstance(e.event, events.Deleted))

    def states_of_the_old_models(length):
        return {stage.like.state for stage in read_branches(Timeline(entries[:length]))[0]}

    assert states_of_the_old_models(deleted) == {"awaiting deletion"}
    assert states_of_the_old_models(deleted + 1) == {"deleted"}


@pytest.mark.parametrize(
    ("form", "message"),
    [
        ({"names": ["wset"]}, "Did you mean 'west'"),
        ({}, "Name at least one"),
        ({"names": ["west"], "due": "soon"}, "'soon' is no date"),
        ({"names": ["west"], "case": "x" * 201}, "at most 200"),
        ({"names": ["west"], "method": "os:system"}, "method: Input should be"),
    ],
)
def test_bad_input_is_explained(trained_once, form, message):
    response = Visitor(trained_once).post("/requests/plan", **form)
    assert response.status_code == 400 and message in words(response)


def test_nothing_is_shown_without_the_token_or_under_another_host_name(trained_once):
    operator = Visitor(trained_once)
    for path in ("/", "/requests", f"{operator.base}0/", "/é/", "/x/static/console.css", "/docs"):
        assert operator.client.get(path).status_code == 403
    rebound = operator.client.get(f"{operator.base}/", headers={"Host": "rebound.example:9094"})
    assert rebound.status_code == 403 and "west" not in rebound.text
    headers = operator.get("/").headers
    assert "frame-ancestors 'none'" in headers["content-security-policy"]
    assert headers["referrer-policy"] == "same-origin" and "set-cookie" not in headers
    assert operator.get("/requests/nothing").status_code == 404


@pytest.mark.parametrize(
    "headers",
    [{"Origin": "http://127.0.0.1:8000"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}],
)
def test_another_site_cannot_act_even_with_the_token(trained, headers):
    operator = Visitor(trained)
    digest = operator.digest(names=["west"])
    assert operator.post("/requests/plan", headers, plan=digest, names=["west"]).status_code == 403
    assert not unfinished(trained)


def test_the_officer_reads_everything_and_can_do_nothing(trained):
    path = f"/requests/{submit(trained, ['west'], due=date(2031, 1, 1))[0].id}"
    officer = Visitor(trained, "officer")
    for address in ("/", "/requests", path, "/lineage", "/silos", f"{path}/receipt"):
        page = officer.get(address).text
        assert "west" in page and 'method="post"' not in page
        assert officer.tokens.operator not in page
    for address in ("/requests/plan", f"{path}/case", "/silos", "/silo/key", "/silo/revoke"):
        assert officer.post(address, names=["south"]).status_code == 403
    assert officer.get("/silo/kit", name="north").status_code == 403


def test_users_text_stays_text(tmp_path):
    data = write_data(tmp_path / "data")
    (data / "west.npz").rename(data / f"{HOSTILE}.npz")
    workspace = operate(make_workspace(tmp_path, data, rounds=1), "train")
    fudws.export(workspace.folder, tmp_path / "old.safetensors", recipient=HOSTILE)
    operator, form = Visitor(workspace), {"names": [HOSTILE], "asked_by": HOSTILE, "case": HOSTILE}
    pages = [operator.get("/requests/new"), operator.post("/requests/plan", **form)]
    pages.append(operator.post("/requests/plan", names=[f"`{HOSTILE}`"]))
    path = operator.forget(**form)
    pages += map(operator.get, ("/", "/requests", path, f"{path}/receipt", "/lineage", "/silos"))
    link = re.search(r'href="([^"]*silo\?name=%3C[^"]*)"', pages[-1].text)[1]
    pages.append(operator.client.get(html.unescape(link)))
    assert pages[-1].status_code == 200
    for page in pages:
        assert HOSTILE in words(page) and "<img src=x" not in page.text


def test_a_damaged_ledger_is_named_until_it_is_restored(trained):
    operator, whole = Visitor(trained), trained.ledger.path.read_bytes()
    trained.ledger.path.write_bytes(whole + b"{}\n")
    for _ in range(2):
        assert "breaking its hash chain" in words(operator.get("/"))
    trained.ledger.path.write_bytes(whole)
    assert "north" in operator.text("/")


def test_a_silo_is_invited_enrolled_and_revoked_and_that_forgets_nothing(tmp_path):
    federation, data = Deployment(tmp_path, CLASSES), write_data(tmp_path / "data")
    operator = Visitor(federation.workspace)
    assert "cannot name a silo" in words(operator.post("/silos", name="../up"))
    assert "Invited" in words(operator.post("/silos", name="west"))
    (federation.folder / "kits/west/silo.key").write_text("secret")
    kit = zipfile.ZipFile(io.BytesIO(operator.get("/silo/kit", name="west").content)).namelist()
    assert {"west/silo.toml", "west/ca.crt"} <= set(kit) and "west/silo.key" not in kit
    assert operator.get("/silo/kit", name="../keys").status_code == 404

    def upload(file):
        return words(operator.post("/silo/key?name=west", files={"key": file.read_bytes()}))

    federation.invite("west", data / "west.npz")
    assert "is a private key" in upload(federation.home("west").key)
    assert "Enrolled" in upload(federation.home("west").public_key)
    for silo in ("north", "south"):
        federation.enrol(silo, data / f"{silo}.npz")
    operate(federation.workspace, "train", FleetGrid(federation), rounds=1)
    assert operator.text("/silos").count("Approved") == 3

    page = words(operator.post("/silo/revoke?name=west"))
    assert "Key revoked" in page and "has not taken them out" in page
    assert "once was, the key" in upload(federation.home("west").public_key)
    grid = FleetGrid(federation)
    operate(federation.workspace, "contact", grid)
    assert {task.silo for task in grid.tasks} == {"north", "south"}
    command("silo", "keygen", "--silo", tmp_path / "west", "--replace")
    upload(federation.home("west").public_key)
    operator.post("/silos", name="mistake")
    command("silo", "revoke", federation.folder, "mistake")
    assert [silo.state for silo in read_listing(federation.workspace).silos] == ["enrolled"] * 3


def test_the_overview_shows_images_that_a_simulated_silo_has_removed(tmp_path):
    trained = operate(make_workspace(tmp_path), "train", rounds=1)
    assert "still holds" not in Visitor(trained).text("/")
    write_domain(trained.simulated_home("north").images, *(part[:40] for part in draw_domain(0)))
    assert "The model still holds 20 images that north has removed" in Visitor(trained).text("/")
