"""A loopback server in front of one collector: an ingress, a proxy, or a source of faults."""

import contextlib
import dataclasses
import http.server
import select
import socket
import struct
import threading
import time
import urllib.parse

from support import snapshots

HANG = "hang"  # Never answers.
RESET = "reset"  # Resets the connection.
LOSE_REPLY = "lose reply"  # Passes the upload on, and then resets.


@dataclasses.dataclass
class Answer:
    status: int
    headers: dict = dataclasses.field(default_factory=dict)
    body: bytes = b""


@dataclasses.dataclass
class Upload:
    id: str
    body: bytes
    target: str
    headers: dict
    time: float  # Monotonic.
    port: int  # The client's, which tells connections apart.
    status: int = 0  # What the collector said, if it was asked.


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with contextlib.suppress(OSError):  # Tests kill clients, and fail handshakes, on purpose.
            super().handle()

    def do_POST(self):
        front = self.server
        size = int(self.headers["Content-Length"])
        body = self.rfile.read(size)
        if len(body) < size:
            return self.reset()
        if "/api/v1/uplink/" in self.path:
            return self.send_error(404)  # As a collector without triggers would.
        upload = Upload(
            snapshots.unpack(body).id.hex(),
            body,
            self.path,
            dict(self.headers),
            time.monotonic(),
            self.client_address[1],
        )
        fault = front.fault(upload)
        front.uploads.append(upload)
        answer = self.forward(upload) if fault in (None, LOSE_REPLY) else fault
        if fault == HANG:
            self.rfile.read(1)  # Until the client gives up.
        if fault in (HANG, RESET, LOSE_REPLY):
            return self.reset()
        self.send_response_only(answer.status)
        for name, value in {**answer.headers, "Content-Length": len(answer.body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer.body)

    def forward(self, upload):
        path = urllib.parse.urlsplit(self.path).path
        headers = {"Content-Type": upload.headers["Content-Type"]}
        reply = self.server.collector.request(path, upload.body, headers)
        upload.status = reply.status
        return Answer(reply.status, body=reply.body)

    def reset(self):
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close_connection = True

    def do_CONNECT(self):
        """Tunnels to the one port that the test chose, whatever was asked for."""
        self.server.tunnels.append(self.path)
        self.close_connection = True
        with socket.create_connection(("127.0.0.1", self.server.tunnel_port)) as far:
            self.send_response(200)
            self.end_headers()
            other = {self.connection: far, far: self.connection}
            while data := (source := select.select(other, [], [])[0][0]).recv(65536):
                other[source].sendall(data)


class Front(http.server.ThreadingHTTPServer):
    """Use it in a `with` block. `fault(upload)` gives None to pass an upload on, an Answer, or one
    of the constants above. `tls` is an ssl.SSLContext."""

    def __init__(self, collector, fault=lambda upload: None, tls=None, tunnel_port=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.collector, self.fault, self.tunnel_port = collector, fault, tunnel_port
        self.uploads, self.tunnels = [], []
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        if tls:
            self.socket = tls.wrap_socket(
                self.socket, server_side=True, do_handshake_on_connect=False
            )

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def shutdown_request(self, request):
        request.close()  # With no shutdown() first, so that a reset is one.

    def heal(self):
        self.fault = lambda upload: None
