"""A real agent with its own folders, and workloads for it to see."""

import contextlib
import http.client
import os
import pathlib
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import urllib.parse

from support import snapshots
from support.programs import AGENT, ROOT, assert_no_sanitizer_report, run, running, wait_for


class UnixConnection(http.client.HTTPConnection):
    def __init__(self, path):
        super().__init__("localhost")
        self.path = str(path)

    def connect(self):
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(60)
        self.sock.connect(self.path)


class Agent:
    """Use it in a `with` block, which is entered once perf is recording.

    Its state, output and log are in `folder`. `flags` follow the defaults here, so they win.
    `wrapper` is a command that execs the agent, such as unshare or setpriv.
    """

    def __init__(self, folder, *flags, wrapper=(), env=None, output=True, program=AGENT):
        self.folder = pathlib.Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.state, self.output = self.folder / "state", self.folder / "output"
        self.log_path = self.folder / "agent.log"
        # Memory-backed, and short enough for a socket's path.
        self.scratch = pathlib.Path(tempfile.mkdtemp(prefix="perfsnap-test-", dir="/dev/shm"))
        self.socket, self.recordings = self.scratch / "agent.sock", self.scratch / "recordings"
        self.argv = [*wrapper, program, "--state-dir", self.state, "--socket", self.socket]
        self.argv += ["--recording-dir", self.recordings, "--interval", "500ms"]
        # A sanitized agent on a busy machine is slow, and must not lower its rate for that.
        self.argv += ["--cpu-limit", "100", "--recording-size", "256MiB"]
        # Nor must it slow down when the machine's other programs crowd its symbols.
        self.argv += ["--symbol-memory", "1GiB"]
        self.argv += ["--output", self.output] * output + list(flags)
        self.env = {**os.environ, **{k: str(v) for k, v in (env or {}).items()}}
        self.process, self.decoded = None, {}

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, failure, *_):
        try:
            if failure:
                print(self.log)
            elif self.process:
                self.stop()
        finally:
            self.close()

    def close(self):
        self.kill()
        shutil.rmtree(self.scratch, ignore_errors=True)

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    @property
    def perf_pid(self):
        """0 while there is none."""
        return int(self.metric("perf_pid"))

    def start(self):
        """Starts it, or after stop() or kill() starts it again."""
        self.scratch.mkdir(exist_ok=True)
        with self.log_path.open("ab") as log:
            earlier = len(self.log)
            self.process = subprocess.Popen([str(a) for a in self.argv], stderr=log, env=self.env)

        def recording():
            alive = self.process.poll() is None
            found = "recording at" in self.log[earlier:]
            assert alive or found, self.log
            return found

        wait_for(recording, "the agent to record")
        return self

    def wait(self, status=0):
        """Waits for it to end, as after --duration, and checks how it ended."""
        ended = self.process.wait(120)
        self.process = None
        assert_no_sanitizer_report(self.log)
        assert ended == status, self.log

    def stop(self, how=signal.SIGTERM, status=0):
        """Ends it gently, so that its last snapshot is delivered."""
        self.process.send_signal(signal.SIGCONT)
        self.process.send_signal(how)
        self.wait(status)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process = None

    def get(self, path):
        """The status and the text of a GET on its socket."""
        with contextlib.closing(UnixConnection(self.socket)) as connection:
            connection.request("GET", path)
            reply = connection.getresponse()
            return reply.status, reply.read().decode()

    def post(self, path, **parameters):
        """The status and the bytes of a POST on its socket. `for_` stands for `for`."""
        query = urllib.parse.urlencode({k.rstrip("_"): v for k, v in parameters.items()})
        with contextlib.closing(UnixConnection(self.socket)) as connection:
            connection.request("POST", f"/api/v1/{path}?{query}")
            reply = connection.getresponse()
            return reply.status, reply.read()

    def take(self, path="snapshot", **parameters):
        """A snapshot on demand."""
        status, body = self.post(path, **parameters)
        assert status == 200, body
        return snapshots.decode(body)

    def metrics(self):
        """Each value of /metrics, named with its labels but without perfsnap_agent_."""
        status, text = self.get("/metrics")
        assert status == 200, text
        lines = re.findall(r"^(?!#)(?:perfsnap_agent_)?(.+) (\S+)$", text, re.M)
        return {name: float(value) for name, value in lines}

    def metric(self, name):
        return self.metrics()[name]

    def snapshots(self):
        """What is in --output now, in order of time."""
        for path in self.output.glob("[!.]*.snap"):
            if path not in self.decoded:
                self.decoded[path] = snapshots.decode(path.read_bytes())
        return sorted(self.decoded.values(), key=lambda snapshot: snapshot.start)

    def samples(self, pid):
        """The samples of one process in --output."""
        return [s for snapshot in self.snapshots() for s in snapshot.samples if s.pid == pid]

    def catch_up(self):
        """Waits until --output holds everything up to this moment."""
        now = time.time_ns()
        wait_for(lambda: any(s.end > now for s in self.snapshots()), "the next snapshot")


def build_workload(source, out, *flags):
    """Compiles tests/workloads/SOURCE into `out`, whose name becomes the process's."""
    flags = ("-O1", "-g", "-D_GNU_SOURCE", "-fno-omit-frame-pointer", *flags)
    run("gcc", *flags, ROOT / "tests/workloads" / source, "-o", out)
    return out


def burn(program, seconds):
    """Runs a build of burn.c to its end. Returns its pid and the nanoseconds of CPU it used."""
    with running(program, seconds, stdout=subprocess.PIPE) as process:
        return process.pid, int(process.stdout.read())


def write_script(path, body, shell="/bin/bash"):
    """An executable script, such as one that stands between the agent and perf."""
    path.write_text(f"#!{shell}\n{body}\n")
    path.chmod(0o755)
    return path


def is_running(pid):
    try:
        return pathlib.Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False
