"""An HTTP proxy that tunnels to one target only: `python proxy.py PORT HOST:PORT`."""

import select
import socket
import sys
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def make_proxy(listen, target, authorization=None):
    class Tunnel(BaseHTTPRequestHandler):
        def do_CONNECT(self):
            if self.headers["Proxy-Authorization"] != authorization:
                return self.send_error(407)
            if self.path != target:
                return self.send_error(403)
            host, port = target.split(":")
            with suppress(OSError), socket.create_connection((host, int(port))) as far:
                self.send_response(200)
                self.end_headers()
                other = {self.connection: far, far: self.connection}
                while data := (ready := select.select(other, [], [])[0][0]).recv(1 << 16):
                    other[ready].sendall(data)
            return None

    return ThreadingHTTPServer(listen, Tunnel)


if __name__ == "__main__":
    make_proxy(("", int(sys.argv[1])), sys.argv[2]).serve_forever()
