"""The threads beside `fudws serve`. They only read, so they go on while a command runs."""

import logging
import threading
import time
from datetime import timedelta

from fudws.runtime.monitoring.alerts import absence_alerts, recent_alerts
from fudws.runtime.monitoring.settings import Monitoring
from fudws.runtime.monitoring.webhook import deliver
from fudws.runtime.web import listen_on, serve_http
from fudws_core.addresses import parse_address
from fudws_core.errors import FudwsError, explain
from server_app.workspace import Workspace
from server_app.workspace.following import Follower

log = logging.getLogger(__name__)
LOOK_SECONDS, RETRY_SECONDS = 5, 60
# After the coordinator's own absence, the silos need a while to dial again.
RETURN_SECONDS = 600


def start_monitor(workspace: Workspace) -> None:
    """It keeps `workspace` for itself."""
    follower = Follower(workspace)
    if listen := Monitoring.of(workspace).listen:
        from fudws.runtime.monitoring.endpoints import monitoring_app

        address = parse_address(listen)
        arguments = monitoring_app(follower, address), listen_on(address)
        threading.Thread(target=serve_http, args=arguments, daemon=True).start()
        log.info("Answering /metrics and /health on http://%s", address)
    threading.Thread(target=keep_alerting, args=(follower,), daemon=True).start()


def alert_once(follower: Follower, seconds_up: float) -> None:
    with follower.reading() as workspace:
        monitoring = Monitoring.of(workspace)
        if not monitoring.webhook:
            return
        alerts, patience = recent_alerts(workspace), timedelta(hours=monitoring.away_hours)
        if seconds_up > min(RETURN_SECONDS, patience.total_seconds()):
            alerts += absence_alerts(workspace, patience)
    deliver(workspace, monitoring.webhook, alerts)


def keep_alerting(follower: Follower) -> None:
    started = time.monotonic()
    while True:
        try:
            alert_once(follower, time.monotonic() - started)
            time.sleep(LOOK_SECONDS)
        except (FudwsError, OSError) as error:
            log.warning("Cannot send alerts. Trying again in a minute. %s", explain(error))
            time.sleep(RETRY_SECONDS)
