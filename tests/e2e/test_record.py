"""`perfsnap record`, with the real perf."""

import os
import pathlib
import re
import signal
import subprocess

import pytest
from playwright.sync_api import expect

from support import snapshots
from support.agent import write_script
from support.programs import CLI, parse_folded, perfsnap, run, running, wait_for
from support.snapshots import MS
from support.spin import hot_functions
from support.stages import NOBODY, Terminal, build_stages, public_folder

pytestmark = pytest.mark.perf


@pytest.fixture(autouse=True)
def no_agent(tmp_path, monkeypatch):
    monkeypatch.setenv("PERFSNAP_SOCKET", str(tmp_path / "absent.sock"))


def samples_in(stacks, function):
    return sum(count for frames, count in stacks.items() if function in frames)


def test_it_holds_every_descendant_and_nothing_else(spinners, tmp_path):
    stranger = tmp_path / "stranger"
    stranger.write_bytes((spinners / "a").read_bytes())
    stranger.chmod(0o755)
    # Ten short lives, and an orphan that outlives the command itself.
    script = "for i in 0 1 2 3 4 5 6 7 8 9; do ./a 20; done; (./b 300 >/dev/null 2>&1 &)"
    with running(stranger, 60000):
        done = perfsnap("record", "--linger", "1m", "--", "sh", "-c", script, cwd=spinners)
    stacks = parse_folded(done.stdout)
    assert {frames[0] for frames in stacks} <= {"sh", "a", "b"}
    assert 130 <= samples_in(stacks, "hot_a") <= 400
    assert 220 <= samples_in(stacks, "hot_b") <= 600
    assert all("main" in frames for frames in stacks if "hot_b" in frames)


def test_a_program_that_is_deleted_or_replaced_keeps_its_names(spinners, tmp_path):
    script = f"for name in a b a b; do cp {spinners}/$name brief; ./brief 100; rm brief; done"
    stacks = parse_folded(perfsnap("record", "--", "sh", "-c", script, cwd=tmp_path).stdout)
    assert hot_functions(stacks) == {"hot_a", "hot_b"}
    unnamed = sum(count for frames, count in stacks.items() if frames[-1].startswith("brief+"))
    assert unnamed < 10, stacks


@pytest.mark.parametrize(
    ("command", "status", "said"),
    [
        (["sh", "-c", "exit 7"], 7, ""),
        (["sh", "-c", "kill -PIPE $$"], 128 + signal.SIGPIPE, ""),
        (["no-such-command"], 127, "no-such-command: command not found"),
        (["/etc/passwd"], 126, "/etc/passwd: Permission denied"),
    ],
)
def test_the_exit_status_is_the_commands(tmp_path, command, status, said):
    out = tmp_path / "out.folded"
    assert said in perfsnap("record", "-o", out, "--", *command, status=status).stderr
    assert out.exists() == (not said)


def test_the_command_gets_our_streams_and_no_other_descriptor(tmp_path):
    script = "cat; echo oops >&2; ls /proc/$$/fd"
    done = perfsnap("record", "-o", tmp_path / "out.folded", "--", "sh", "-c", script, input="hi\n")
    assert done.stdout == "hi\n0\n1\n2\n" and done.stderr.startswith("oops\n")


def test_a_command_is_not_run_if_it_cannot_be_profiled(tmp_path):
    touch = ("--", "touch", tmp_path / "ran")
    done = perfsnap("record", "-o", tmp_path / "absent/out.html", *touch, status=1)
    assert "No such file or directory" in done.stderr
    perf = write_script(tmp_path / "perf", "echo 'out of order' >&2; exit 9")
    done = perfsnap("record", "--perf", perf, *touch, status=1)
    assert "perf exited with status 9: out of order" in done.stderr
    assert not (tmp_path / "ran").exists()
    for wrong in ([], ["true"], ["--pid", "1", *touch], ["--for", "1s", *touch]):
        perfsnap("record", *wrong, status=2)


@pytest.mark.parametrize("how", ["Ctrl-C", "SIGTERM"])
def test_an_interrupt_reaches_the_command_and_the_profile_is_kept(spinners, tmp_path, how):
    out, script = tmp_path / "out.folded", "./a 50; echo ready; exec ./b 60000"
    argv = ["setsid", "--ctty", CLI, "record", "-o", out, "--", "sh", "-c", script]
    with Terminal() as terminal:
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal.side)
        with running("env", "--default-signal", *argv, cwd=spinners, **streams) as process:
            wait_for(lambda: b"ready" in terminal.seen, "the command")
            if how == "Ctrl-C":
                os.write(terminal.keyboard, b"\x03")
            else:
                process.terminate()
            assert process.wait(60) == (130 if how == "Ctrl-C" else 143), terminal.seen
    assert "hot_a" in hot_functions(parse_folded(out.read_text()))


def test_a_daemon_that_is_left_does_not_hold_it_up(tmp_path):
    script = "sleep 600 >/dev/null 2>&1 & echo $!"
    done = perfsnap("record", "--linger", "50ms", "-o", tmp_path / "o", "--", "sh", "-c", script)
    os.kill(int(done.stdout), signal.SIGKILL)
    assert "still running 50ms after" in done.stderr


def test_a_running_process_comes_with_its_children(tmp_path):
    program, out = build_stages(tmp_path), tmp_path / "out.snap"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with running("sh", "-c", f"{program}; true", **pipes) as shell:
        shell.stdin.write(b"b")
        shell.stdout.readline()
        perfsnap("record", "--pid", shell.pid, "--for", "500ms", "-o", out)
        shell.stdin.close()
        shell.wait(60)
    made = snapshots.decode(out.read_bytes())
    assert made.end - made.start == 500 * MS
    assert {s.process for s in made.samples if s.event != "off_cpu"} == {program.name}
    assert {s.process for s in made.samples} == {program.name, "sh"}
    assert any(sample.names[-2:] == ["main", "stage_b"] for sample in made.samples)
    assert "there is no process" in perfsnap("record", "--pid", shell.pid, status=1).stderr


def test_it_needs_no_root(spinners):
    if int(pathlib.Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2:
        pytest.skip("kernel.perf_event_paranoid keeps perf from ordinary users")
    with public_folder(CLI, spinners / "a") as folder, running(spinners / "b", 60000) as roots:
        record = (*NOBODY, folder / CLI.name, "record")
        done = run(*record, "--", "./a", 200, cwd=folder)
        refused = run(*record, "--pid", roots.pid, cwd=folder, status=1)
    assert 150 <= samples_in(parse_folded(done.stdout), "hot_a") <= 400
    assert "may not profile process" in refused.stderr


@pytest.mark.slow
def test_dragging_on_the_pages_timeline_cuts_out_one_part(spinners, tmp_path, page):
    out, requests = tmp_path / "out.html", []
    script = "./a 200; sleep 0.3; ./b 200"
    perfsnap("record", "-o", out, "--", "sh", "-c", script, cwd=spinners)
    page.on("request", lambda request: requests.append(request.url))
    page.goto(out.as_uri())
    page.locator("#search").fill("hot_b")
    expect(page.locator("#matched")).to_have_text(re.compile(r"Matched \d{3} samples"))
    box = page.locator("#load").bounding_box()
    page.mouse.move(box["x"] + 1, box["y"] + 20)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.03 * box["width"], box["y"] + 20)
    page.mouse.up()
    expect(page.locator("#matched")).to_have_text(re.compile(r"Matched 0 samples"))
    assert requests == [out.as_uri()]


@pytest.mark.slow
def test_a_recording_of_many_pieces_adds_up_to_its_cpu_time(spinners):
    flags = ("--frequency", "10000", "--stacks", "fp", "--value", "period")
    done = perfsnap("record", *flags, "--", "sh", "-c", "./a 7000 & ./b 7000; wait", cwd=spinners)
    stacks = parse_folded(done.stdout)
    for hot in ("hot_a", "hot_b"):
        assert samples_in(stacks, hot) == pytest.approx(7000 * MS, rel=0.1)
