"""What `make run` starts once it has built the programs."""

import os
import pathlib
import re
import signal
import subprocess

import pytest

from support.programs import BUILD, ROOT, assert_no_sanitizer_report, perfsnap, running, wait_for


def descendants(pid):
    tasks = pathlib.Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for task in tasks for child in task.read_text().split()]
    return children + [pid for child in children for pid in descendants(child)]


@pytest.mark.perf
def test_it_shows_this_machine_and_ends_cleanly_on_ctrl_c(tmp_path, spinners, page):
    variables = {"PORT": "0", "DATA": str(tmp_path / "data"), "TMPDIR": str(tmp_path / "scratch")}
    variables["PERFSNAP_SOCKET"] = str(tmp_path / "socket")
    (tmp_path / "scratch").mkdir()
    with (
        (tmp_path / "log").open("w") as log,
        running(spinners / "a", 120000) as spinner,
        running(
            "env",
            "--default-signal=INT",  # A background job ignores it, and a shell cannot undo that.
            ROOT / "scripts/run.sh",
            BUILD,
            env=os.environ | variables,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            start_new_session=True,
        ) as script,
    ):
        url = re.search(r"http://127.0.0.1:\d+", script.stdout.readline())[0]
        page.goto(url)
        page.locator("#groups").wait_for(state="visible", timeout=60000)
        query = ["query", f'{{pid="{spinner.pid}"}}', "--collector", url]
        wait_for(lambda: ";main;hot_a " in perfsnap(*query).stdout, "the workload's stack")
        now = ["snapshot", f'{{pid="{spinner.pid}"}}', "--socket", tmp_path / "socket"]
        assert ";main;hot_a " in perfsnap(*now).stdout
        started = descendants(script.pid)
        os.killpg(script.pid, signal.SIGINT)
        assert script.wait(60) == 0
    assert_no_sanitizer_report((tmp_path / "log").read_text())
    assert "error" not in (tmp_path / "log").read_text()
    assert not [pid for pid in started if os.path.exists(f"/proc/{pid}")]
    assert not list((tmp_path / "scratch").iterdir())
