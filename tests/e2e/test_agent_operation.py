"""Starting, configuring and watching the agent, and what it says of a host that is not ready."""

import json
import os
import pathlib
import re
import shutil
import signal
import socket
import urllib.error
import urllib.request

import pytest

from support.agent import Agent, UnixConnection, build_workload, burn, is_running, write_script
from support.programs import AGENT, CLI, ROOT, perfsnap, run, running, wait_for

NO_CAPABILITIES = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
NEW_PID_NAMESPACE = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
PARANOID = int(pathlib.Path("/proc/sys/kernel/perf_event_paranoid").read_text())
needs_paranoia = pytest.mark.skipif(PARANOID <= 0, reason="this kernel lets anybody sample")


def refusal(tmp_path, *flags, wrapper=(), status=1, **options):
    argv = [*wrapper, AGENT, "--state-dir", tmp_path / "state", "--duration", "1ms", *flags]
    return run(*argv, status=status, **options).stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--intervall", "1s"], "unknown flag --intervall"),
        (["--interval", "10"], "--interval"),
        (["--interval", "1ms"], "below the minimum of 50ms"),
        (["--frequency", "0"], "--frequency"),
        (["--stacks", "lbr"], "not one of auto, dwarf, fp"),
        (["--stack-size", "1MiB"], "--stack-size"),
        (["--cpu-limit", "0"], "--cpu-limit must be above 0"),
        (["--label", "region"], "is not KEY=VALUE"),
        (["--label", "a-b=c"], "is not KEY=VALUE"),
        (["--label", "a=b\nc"], "printable UTF-8"),
        (["--label", "pid=1"], "samples already have"),
        (["--exclude", 'process=~"("'], "--exclude"),
        (["--exclude", 'proces="vault"'], '--exclude: samples have no label "proces"'),
        (["--include", "{}"], "--include: the selector is empty"),
    ],
)
def test_a_bad_setting_is_refused_by_name(tmp_path, flags, message):
    assert message in refusal(tmp_path, *flags, status=2)
    assert not (tmp_path / "state").exists()


def test_the_manual_names_every_flag():
    manual = "".join(path.read_text() for path in (ROOT / "docs").glob("*.md"))
    # backends.md describes once what the three backends share.
    manual += "".join(manual.replace("--NAME", f"--{n}") for n in ("pyroscope", "parca", "otlp"))
    flags = re.findall(r"^  (--[\w-]+)", run(AGENT, "--help").stdout, re.M)
    assert len(flags) > 20
    assert [flag for flag in flags if not re.search(rf"{flag}(?![\w-])", manual)] == []


def test_without_perf_it_says_how_to_get_one(tmp_path):
    said = refusal(tmp_path, env={**os.environ, "PATH": str(tmp_path)})
    assert "perf is not on the PATH" in said and "apt install linux-perf" in said


@pytest.mark.perf
def test_a_perf_that_cannot_start_is_quoted(tmp_path):
    perf = write_script(tmp_path / "perf", "echo 'WARNING: perf not found for kernel' >&2; exit 2")
    said = refusal(tmp_path, "--perf", perf)
    assert "perf exited with status 2: WARNING: perf not found for kernel" in said
    assert not (tmp_path / "state/agent.sock").exists()


@pytest.mark.perf
def test_a_perf_that_never_answers_is_given_up(tmp_path):
    perf = write_script(tmp_path / "perf", "exec sleep 100")
    said = refusal(tmp_path, "--perf", perf, "--perf-timeout", "200ms")
    assert "perf did not start within 200ms" in said


@pytest.mark.root
@needs_paranoia
def test_without_permission_it_names_the_capability(tmp_path):
    said = refusal(tmp_path, wrapper=NO_CAPABILITIES)
    assert "no permission to sample" in said and "CAP_PERFMON" in said


@pytest.mark.perf
def test_outside_the_hosts_pid_namespace_it_says_so_in_the_log_and_each_snapshot(tmp_path):
    with Agent(tmp_path, "--duration", "100ms", wrapper=NEW_PID_NAMESPACE) as agent:
        agent.wait()
    assert agent.log.count("not in the host's PID namespace") == 1
    assert "hostPID" in agent.log and "--pid=host" in agent.log
    assert all(any("hostPID" in n for n in s.notices) for s in agent.snapshots())


@pytest.mark.perf
@pytest.mark.parametrize("rule", ['process="a"', 'pid="1"'])
def test_outside_the_hosts_pid_namespace_a_rule_drops_what_it_cannot_judge(
    tmp_path, spinners, rule
):
    flags = ["--exclude", rule, "--duration", "500ms"]
    with (
        running(spinners / "a", 60000),
        Agent(tmp_path, *flags, wrapper=NEW_PID_NAMESPACE) as agent,
    ):
        agent.wait()
    assert not agent.samples(0)
    assert any("unlabelled_samples" in s.losses for s in agent.snapshots())


@pytest.mark.perf
@pytest.mark.skipif(PARANOID > 2, reason="this kernel may accept only CAP_SYS_ADMIN")
def test_a_user_with_only_cap_perfmon_gets_a_profile_with_the_default_folders(tmp_path):
    user = 54321
    agent = Agent(tmp_path)
    home = agent.scratch
    os.chown(home, user, user)
    program = shutil.copy(AGENT, home)
    burner = build_workload("burn.c", home / "burner")
    as_user = ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"]
    as_user += ["--inh-caps=+perfmon", "--ambient-caps=+perfmon"]
    agent.output, agent.socket = home / "output", home / ".local/state/perfsnap/agent/agent.sock"
    agent.argv = ["prlimit", "--memlock=65536", *as_user, program, "--output", agent.output]
    # At this rate the rings would be larger than it may lock.
    agent.argv += ["--interval", "200ms", "--frequency", "199", "--cpu-limit", "100"]
    agent.env = {"HOME": str(home), "PATH": os.environ["PATH"]}
    with agent, running(*as_user, burner) as busy:
        wait_for(lambda: any("burn_most" in s.names for s in agent.samples(busy.pid)), "names")
        assert agent.get("/readyz")[0] == 200
    for capability in "CAP_SYS_PTRACE", "CAP_DAC_READ_SEARCH", "CAP_CHECKPOINT_RESTORE":
        assert agent.log.count(f"Grant {capability}") == 1
    assert "perf may not lock rings of" in agent.log


@pytest.mark.perf
def test_its_folders_are_private_and_a_second_agent_is_refused(tmp_path):
    (tmp_path / "state").mkdir(mode=0o755)
    with Agent(tmp_path, "--interval", "1h") as agent:
        assert "another agent is using" in refusal(tmp_path)
        for path in [agent.state, agent.socket, *agent.recordings.rglob("*")]:
            assert path.stat().st_mode & 0o077 == 0, path
        said = refusal(tmp_path / "other", "--socket", agent.socket)
        assert "--socket" in said and "in use" in said
        assert agent.get("/healthz") == (200, "ok\n")


@pytest.mark.perf
def test_a_state_folder_too_deep_for_a_socket_only_warns(tmp_path):
    assert "going on without a socket" in refusal(tmp_path / ("deep" * 30), status=0)


@pytest.mark.perf
def test_a_state_folder_that_another_user_could_have_planted_is_refused(tmp_path):
    state = tmp_path / "state"
    state.symlink_to(tmp_path)
    assert "not a file or a symbolic link" in refusal(tmp_path)
    state.unlink()
    state.mkdir()
    os.chown(state, 54321, 54321)
    assert "belongs to user 54321" in refusal(tmp_path)


@pytest.mark.perf
def test_settings_come_from_flags_then_variables_then_a_windows_file(tmp_path):
    config = tmp_path / "agent.conf"
    lines = ["# Saved by Notepad", 'hostname = "file"', "label: a=1 # one", "LABEL = 'b=2 3'"]
    lines += ['label = c = "4"', "frequency =\u00a07", "interval = 1h", "log_format = JSON", ""]
    config.write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    env = {"PERFSNAP_CONFIG": config, "PERFSNAP_HOSTNAME": "variable", "PERFSNAP_PORT": "tcp://x"}
    with Agent(tmp_path, env=env) as agent:
        assert agent.metric("frequency_hertz") == pytest.approx(7)
        agent.catch_up()
    assert agent.snapshots()[0].labels == {"host": "variable", "a": "1", "b": "2 3", "c": "4"}
    lines = [json.loads(line) for line in agent.log.splitlines()]
    assert any(m["level"] == "warning" and "PERFSNAP_PORT" in m["message"] for m in lines)


@pytest.mark.perf
def test_metrics_are_well_formed_and_agree_with_the_snapshots(tmp_path):
    burner = build_workload("burn.c", tmp_path / "burner")
    with Agent(tmp_path) as agent:
        burn(burner, 0.2)
        agent.catch_up()
        text, now = agent.get("/metrics")[1], agent.metrics()
        assert agent.get("/nothing")[0] == 404
        # A client that connects and says nothing holds up neither others nor the exit.
        idle = UnixConnection(agent.socket)
        idle.connect()
        assert agent.get("/readyz") == (200, "ok\n")
    idle.close()
    declared = re.findall(r"^# TYPE (\S+) (?:counter|gauge)$", text, re.M)
    assert len(declared) == len(set(declared))
    assert set(re.findall(r"^(\w+)", text, re.M)) <= set(declared)
    counted = agent.snapshots()[: int(now["snapshots_total"])]
    assert now["samples_total"] == sum(len(s.samples) for s in counted) > 0
    for part in "agent", "perf", "helpers":
        assert now[f'cpu_seconds_total{{part="{part}"}}'] > 0
        assert now[f'resident_bytes{{part="{part}"}}'] > 0
    manual = "".join(path.read_text() for path in (ROOT / "docs").glob("*.md"))
    assert [n for n in declared if re.sub("^perfsnap_(agent_)?", "", n) not in manual] == []


@pytest.mark.perf
def test_tcp_asks_for_its_token_except_of_probes(tmp_path):
    token = tmp_path / "token"
    token.write_text("sesame\r\n")
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with Agent(tmp_path, "--listen", "127.0.0.1:0", "--listen-token-file", token) as agent:
        url = re.search(r"listening on (\S+)", agent.log)[1]

        def status(path, **headers):
            try:
                with opener.open(urllib.request.Request(url + path, headers=headers)) as reply:
                    return reply.status
            except urllib.error.HTTPError as refused:
                return refused.code

        assert [status("/healthz"), status("/readyz"), status("/metrics")] == [200, 200, 401]
        assert status("/metrics", Authorization="Bearer sesamE") == 401
        assert status("/metrics", Authorization="Bearer sesame") == 200


@pytest.mark.perf
def test_listening_beyond_loopback_needs_a_token(tmp_path):
    said = refusal(tmp_path, "--listen", "0.0.0.0:0", wrapper=["unshare", "--net"])
    assert "--listen-token-file or --allow-anonymous" in said


@pytest.mark.perf
def test_the_service_manager_hears_of_readiness_liveness_and_the_end(tmp_path):
    agent = Agent(tmp_path)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(agent.scratch / "notify"))
        manager.settimeout(60)
        agent.env |= {"NOTIFY_SOCKET": manager.getsockname(), "WATCHDOG_USEC": "3000000"}

        def hear(state):
            while manager.recv(100) != state:
                pass

        with agent:
            hear(b"READY=1")
            assert agent.socket.exists()
            agent.process.send_signal(signal.SIGUSR2)  # Meant for perf, and harmless.
            hear(b"WATCHDOG=1")
            agent.stop()
            hear(b"STOPPING=1")


@pytest.mark.perf
def test_a_second_interrupt_cuts_a_slow_ending_short(tmp_path):
    with Agent(tmp_path, "--perf-timeout", "10m") as agent:
        perf = agent.perf_pid
        os.kill(perf, signal.SIGSTOP)

        def interrupt():
            agent.process.send_signal(signal.SIGINT)
            return agent.process.poll() is not None

        wait_for(interrupt, "the agent to give up")
        agent.wait(status=1)
    assert "interrupted again" in agent.log
    wait_for(lambda: not is_running(perf), "perf to die")


def verdicts(done):
    return {name: verdict for verdict, name in re.findall(r"^(\w+) +(\S+)", done.stdout, re.M)}


@pytest.mark.perf
def test_doctor_passes_a_working_host():
    found = verdicts(perfsnap("doctor"))
    assert found["perf"] == found["sampling"] == "ok"


@pytest.mark.root
@needs_paranoia
def test_doctor_gives_each_remedy(tmp_path):
    perf = write_script(tmp_path / "perf", "echo perf version 4.19.1")
    done = run(*NEW_PID_NAMESPACE, *NO_CAPABILITIES, CLI, "doctor", "--perf", perf, status=1)
    found = verdicts(done)
    assert found["perf"] == found["sampling"] == "error"
    assert found["pid-namespace"] == found["locked-memory"] == "warning"
    for remedy in "Install 5.16 or later", "CAP_PERFMON", "hostPID", "CAP_IPC_LOCK":
        assert remedy in done.stdout
