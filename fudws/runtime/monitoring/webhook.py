"""Posts each alert to the operator's webhook, at least once and in order."""

import html
import json
from collections.abc import Sequence
from contextlib import suppress

from fudws.runtime.monitoring.alerts import Alert
from fudws_core.errors import FudwsError
from fudws_core.files import write_atomically
from fudws_core.records import read_json
from server_app.workspace import Busy, Workspace, hold

TIMEOUT_SECONDS = 5


def post(url: str, alert: Alert) -> None:
    """Its errors leave out the URL, which is often a secret."""
    import httpx  # slow to import, and most commands have no webhook

    # Chat services read <...> in `text` as a link or a mention.
    body = alert.model_dump(mode="json") | {"text": html.escape(alert.text, quote=False)}
    try:
        response = httpx.post(
            url, json=body, timeout=TIMEOUT_SECONDS, trust_env=url.startswith("https:")
        )
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise FudwsError(f"The webhook cannot be reached ({type(error).__name__}).") from None
    if not response.is_success:
        raise FudwsError(f"The webhook answered with status {response.status_code}.")


def deliver(workspace: Workspace, url: str, alerts: Sequence[Alert]) -> None:
    """Those that have not been delivered yet. It stops at the first that fails."""
    path = workspace.folder / "announced.json"
    remedy = "Delete it: the webhook then hears of the last week again."
    # Whoever holds the lock is delivering already.
    with suppress(Busy), hold(workspace.folder / "webhook.lock", TIMEOUT_SECONDS):
        delivered = read_json(path, list[str], remedy) if path.exists() else []
        for alert in alerts:
            if alert.id not in delivered:
                post(url, alert)
                delivered.append(alert.id)
                write_atomically(path, json.dumps(delivered).encode())
