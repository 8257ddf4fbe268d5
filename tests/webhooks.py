"""A webhook on loopback that keeps what it is told."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import tomli_w


class Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        alert = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.server.status == 200:
            self.server.alerts.append(alert)
        self.send_response(self.server.status)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def webhook(workspace_folder, **settings):
    """It writes the workspace's monitoring.toml. Set `status` to make it fail."""
    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        server.alerts, server.status = [], 200
        settings["webhook"] = f"http://127.0.0.1:{server.server_port}/s3cret"
        (workspace_folder / "monitoring.toml").write_text(tomli_w.dumps(settings))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
