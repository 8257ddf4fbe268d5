"""Chromium, by keyboard, against a real console, SuperLink and SuperNodes."""

import re
import shutil

import httpx
import pytest
from deployments import Deployment, eventually
from federations import CLASSES, DOMAINS, fudws, write_data
from playwright.sync_api import expect, sync_playwright
from webhooks import webhook

from fudws.runtime.processes import free_port

pytestmark = pytest.mark.browser
PATIENCE_MS = 300_000
NARROW = {"width": 340, "height": 700}


@pytest.fixture
def federation(tmp_path):
    federation, data = Deployment(tmp_path, CLASSES), write_data(tmp_path / "data")
    federation.monitor = f"127.0.0.1:{free_port()}"
    try:
        with webhook(federation.folder, listen=federation.monitor) as federation.hook:
            for silo in DOMAINS:
                federation.enrol(silo, data / f"{silo}.npz")
            federation.start("console", "console", federation.folder, "--port", 0)
            federation.start_everything()
            yield federation
    finally:
        federation.close()


@pytest.fixture
def page():
    chromium = shutil.which("chromium")
    assert chromium, "This test needs Chromium: apt-get install chromium"
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.set_default_timeout(PATIENCE_MS)
        yield page


def tab_to(page, role, name):
    control = page.get_by_role(role, name=name).first
    for _ in range(60):
        page.keyboard.press("Tab")
        if control.evaluate("control => control === document.activeElement"):
            return
    pytest.fail(f"The keyboard does not reach the {role} '{name}'.")


def go(page, role, name):
    tab_to(page, role, name)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def download(page, name, path):
    tab_to(page, "link", name)
    with page.expect_download() as started:
        page.keyboard.press("Enter")
    started.value.save_as(path)
    return path


def test_from_a_request_to_its_report(federation, page, tmp_path):
    complaints = []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    fudws("train", federation.folder)
    fudws("export", federation.folder, tmp_path / "old.safetensors", "--recipient", "Imaging Lab")
    eventually(lambda: "Read-only" in federation.output("console"))
    operator, officer = re.findall(r"http://\S+", federation.output("console"))

    page.goto(operator)
    expect(page.get_by_text("Online", exact=True)).to_have_count(3)
    go(page, "link", "File a request")
    tab_to(page, "checkbox", "west")
    page.keyboard.press("Space")
    tab_to(page, "textbox", "Case reference")
    page.keyboard.type("<b>DP-7</b>")
    go(page, "button", "See the plan")
    expect(page.get_by_role("main")).to_contain_text(re.compile(r"Verdict to expect\s*Exact"))
    go(page, "button", "Confirm and forget")

    # The page is not loaded again: it follows the erasure by itself.
    expect(page.get_by_text("west: Forgotten exactly")).to_be_visible()
    expect(page.get_by_text("Deletion confirmed")).to_have_count(3)
    expect(page.get_by_role("row", name="Who must be told")).to_contain_text("Imaging Lab")
    for kind in ("report", "receipt"):
        file = download(page, f"Download the {kind}", tmp_path / f"{kind}.html")
        assert "west: exact" in fudws("check-report", file, "--workspace", federation.folder).stdout

    page.set_viewport_size(NARROW)
    page.goto(officer)
    for name in ("Lineage", "Silos", "Overview", "Requests"):
        go(page, "link", name)
        expect(page.get_by_role("main")).to_contain_text("west")
        assert page.evaluate("document.documentElement.scrollWidth") <= NARROW["width"]
    expect(page.get_by_text("<b>DP-7</b>")).to_be_visible()
    assert page.get_by_role("link", name="File a request").count() == 0
    assert complaints == []

    eventually(lambda: len(federation.hook.alerts) == 2)
    assert [alert["event"] for alert in federation.hook.alerts] == ["request", "erasure"]
    metrics = httpx.get(f"http://{federation.monitor}/metrics", trust_env=False, timeout=60).text
    for line in ("healthy 1", 'erased{verdict="exact"} 1', 'silo_online{silo="north"} 1'):
        assert f"fudws_{line}" in metrics
    fudws("health", federation.folder)
    for log in (federation.output("north"), (federation.folder / "flower.log").read_text()):
        assert re.search(r"^\d{4}-\d\d-\d\dT[\d:]{8}Z INFO ", log, re.MULTILINE)

    for name in ("serve", "console"):
        federation.processes[name].terminate()
        federation.processes[name].wait()
    assert "is not running" in fudws("health", federation.folder, fails=True).stderr
    expect(page.get_by_role("alert")).to_contain_text("can no longer be brought up to date")
