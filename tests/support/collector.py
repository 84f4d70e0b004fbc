"""A real collector on a free port, which a test can stop, kill and start again."""

import dataclasses
import json
import pathlib
import re
import signal
import ssl
import subprocess
import urllib.error
import urllib.parse
import urllib.request

from support.programs import (
    COLLECTOR,
    assert_no_sanitizer_report,
    parse_folded,
    perfsnap,
    wait_for,
)
from support.snapshots import decode, encode

EVER = "1970-01-01T00:00:00Z"


@dataclasses.dataclass
class Reply:
    status: int
    headers: dict
    body: bytes

    @property
    def text(self):
        return self.body.decode()


class Collector:
    """Use it in a `with` block. Its data and log are in `folder`; a restart keeps its port.

    `wrapper` is a command that execs the collector, such as nsenter.
    """

    def __init__(self, folder, *flags, token=None, ca_file=None, data=None, wrapper=()):
        self.folder = pathlib.Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.data = data or self.folder / "data"
        self.log_path = self.folder / "collector.log"
        self.flags, self.token, self.wrapper = list(flags), token, wrapper
        self.client_flags = ["--ca-file", ca_file] if ca_file else []
        if token:
            self.token_file = self.folder / "token"
            self.token_file.write_text(token + "\n")
            self.flags += ["--admin-token-file", self.token_file]
            self.client_flags += ["--token-file", self.token_file]
        tls = ssl.create_default_context(cafile=ca_file) if ca_file else None
        handlers = [urllib.request.HTTPSHandler(context=tls)] if tls else []
        self.opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), *handlers)
        self.port, self.url, self.process = 0, None, None

    def __enter__(self):
        return self.start()

    def __exit__(self, failure, *_):
        try:
            if not failure and self.process:
                self.stop()
        finally:
            self.kill()

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    def start(self):
        argv = [*self.wrapper, COLLECTOR, "--listen", f"127.0.0.1:{self.port}", "--data", self.data]
        with self.log_path.open("ab") as log:
            earlier = len(self.log)
            self.process = subprocess.Popen([str(a) for a in argv + self.flags], stderr=log)

        def address():
            assert self.process.poll() is None, self.log
            return re.search(r'listening on (https?://\S+:(\d+))["\n]', self.log[earlier:])

        found = wait_for(address, "the collector to listen")
        self.url, self.port = found[1], int(found[2])
        return self

    def stop(self, how=signal.SIGTERM):
        """Ends it gently, and checks that it ended well."""
        self.process.send_signal(signal.SIGCONT)
        self.process.send_signal(how)
        status = self.process.wait(60)
        self.process = None
        assert_no_sanitizer_report(self.log)
        assert status == 0, self.log

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process = None

    def restart(self):
        if self.process:
            self.stop()
        return self.start()

    def request(self, path, body=None, headers=None, method=None, **parameters):
        """A GET, or with a body a POST. Any status is returned."""
        query = "?" + urllib.parse.urlencode(parameters) if parameters else ""
        sent = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        request = urllib.request.Request(
            self.url + path + query, body, sent | (headers or {}), method=method
        )
        try:
            answer = self.opener.open(request, timeout=60)
        except urllib.error.HTTPError as refusal:
            answer = refusal
        with answer:
            return Reply(answer.status, dict(answer.headers), answer.read())

    def upload(self, data):
        return self.request("/api/v1/snapshots", data)

    def store(self, *made):
        """Uploads snapshots of support.snapshots, each of which must be new."""
        for snapshot in made:
            reply = self.upload(encode(snapshot))
            assert reply.status == 201, reply.text

    def api(self, route, **parameters):
        reply = self.request(f"/api/v1/{route}", **parameters)
        assert reply.status == 200, reply.text
        return json.loads(reply.body)

    def snapshots(self, kind="regular"):
        """An entry for each stored snapshot, in order of time. Its "id" is hexadecimal."""
        return self.api("snapshots", since=EVER, kind=kind, limit=100000)["snapshots"]

    def trigger(self, **parameters):
        """The merged snapshot of a trigger that must succeed."""
        reply = self.request("/api/v1/trigger", b"", **parameters)
        assert reply.status == 200, reply.text
        return decode(reply.body)

    def named(self):
        return {entry["name"]: entry for entry in self.api("named")["named"]}

    def wait_for_nodes(self, count):
        wait_for(lambda: self.metric('nodes{state="connected"}') == count, f"{count} nodes")

    def metric(self, name):
        """One value of /metrics, named with its labels but without perfsnap_collector_."""
        text = self.request("/metrics").text
        return float(re.search(rf"^perfsnap_collector_{re.escape(name)} (\S+)$", text, re.M)[1])

    def query(self, *arguments, **options):
        return perfsnap("query", "--collector", self.url, *self.client_flags, *arguments, **options)

    def folded(self, *arguments):
        """What `perfsnap query` gives, as a Counter of tuples of frames."""
        return parse_folded(self.query("-f", "folded", *arguments).stdout)
