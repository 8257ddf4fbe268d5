"""The webhook, the metrics and the health check. The browser test meets them in `fudws serve`."""

import json
import math
from datetime import date

import pytest
from deployments import Deployment
from federations import CLASSES, DOMAINS, FleetGrid, operate, write_data
from prometheus_client.parser import text_string_to_metric_families
from starlette.testclient import TestClient
from webhooks import webhook

import fudws
from fudws.runtime.monitoring.endpoints import monitoring_app
from fudws.runtime.monitoring.health import health_problems
from fudws.runtime.monitoring.last_run import note_run
from fudws.runtime.monitoring.monitor import alert_once
from fudws.runtime.monitoring.settings import Monitoring
from fudws_core.addresses import Address
from fudws_core.errors import FudwsError
from server_app.workspace.following import Follower
from server_app.workspace.requests import submit


@pytest.fixture
def federation(tmp_path):
    federation, data = Deployment(tmp_path, CLASSES), write_data(tmp_path / "data")
    for silo in DOMAINS:
        federation.enrol(silo, data / f"{silo}.npz")
    operate(federation.workspace, "train", FleetGrid(federation), rounds=1)
    return federation


@pytest.mark.usefixtures("commands_in_this_process")
def test_a_webhook_that_is_down_stops_no_erasure_and_hears_of_it_later_once(trained):
    with webhook(trained.folder) as hook:
        hook.status, events = 500, []
        status = fudws.forget(trained.folder, "west", case="DP-7", on_event=events.append)
        said = " ".join(map(str, events))
        assert status.forgotten and "status 500" in said and "s3cret" not in said
        hook.status = 200
        for _ in range(2):
            alert_once(Follower(trained), seconds_up=0)
    assert [(a["event"], a["names"]) for a in hook.alerts] == [
        ("request", ["west"]),
        ("erasure", ["west"]),
    ]
    assert "`exact`" in hook.alerts[1]["text"] and "DP-7" not in json.dumps(hook.alerts)


def test_a_failed_run_is_told_without_its_message(trained, monkeypatch):
    def fail(*_):
        raise FudwsError("Cannot read patient-17.png.")

    monkeypatch.setattr("fudws.api.runs.simulate", fail)
    with webhook(trained.folder) as hook, pytest.raises(FudwsError, match="patient-17"):
        fudws.train(trained.folder, 1)
    assert [alert["event"] for alert in hook.alerts] == ["failure"]
    assert "patient-17" not in json.dumps(hook.alerts)


def test_a_silo_that_stays_away_is_told_once_for_each_absence(federation):
    follower = Follower(federation.workspace)
    with webhook(federation.folder) as hook:
        alert_once(follower, math.inf)
        assert hook.alerts == []
    with webhook(federation.folder, **{"away-hours": 1e-9}) as hook:
        alert_once(follower, seconds_up=0)
        assert hook.alerts == []
        alert_once(follower, math.inf)
        operate(federation.workspace, "contact", FleetGrid(federation, online=["south"]))
        alert_once(follower, math.inf)
    assert [alert["names"][0] for alert in hook.alerts] == [*DOMAINS, "south"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('webhook = "http://chat.example/s3cret"', "must be an https:// URL"),
        ('webhook = "https://[s3cret"', "must be an https:// URL"),
        ('listen = "127.0.0.1"', "write HOST:PORT"),
        ("away-hour = 3", "Did you mean 'away-hours'"),
    ],
)
def test_wrong_settings_are_explained(trained, line, message):
    (trained.folder / "monitoring.toml").write_text(line)
    with pytest.raises(FudwsError, match=message) as raised:
        Monitoring.of(trained)
    assert "s3cret" not in str(raised.value)


def test_metrics_and_health_say_what_is_wrong(federation):
    workspace = federation.workspace
    submit(workspace, ["west"], due=date(2020, 1, 1))
    app = monitoring_app(Follower(federation.workspace), Address("127.0.0.1", 9464))
    client = TestClient(app, "http://127.0.0.1:9464")
    families = text_string_to_metric_families(client.get("/metrics").text)
    values = {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}
    assert values["fudws_requests_overdue",] == values["fudws_model_rounds",] == 1
    assert values["fudws_healthy",] == values["fudws_erased", "exact"] == 0
    assert values["fudws_silo_approved", "north"] == 1
    assert client.get("/health").status_code == 503
    assert client.get("/metrics", headers={"Host": "rebound.example"}).status_code == 400

    note_run(workspace, "serve", "contact", "The ServerApp has died.")
    (workspace.models / f"{workspace.history.current.hash}.safetensors").unlink()
    (workspace.folder / "fudws.toml").write_text("roundz = 1")
    expected = ["is not running", "No silo can connect", "has died", "is missing", "roundz"]
    for part, problem in zip(expected, health_problems(workspace), strict=True):
        assert part in problem
