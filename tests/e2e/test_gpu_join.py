"""--gpu idle and busy, on snapshots that are made here so that every figure is known."""

import dataclasses
import json
import urllib.parse

import pytest
from playwright.sync_api import expect

from support.collector import Collector
from support.programs import parse_folded, perfsnap
from support.snapshots import MS, SECOND, Sample, Series, Snapshot, encode

START = 1_767_323_040 * SECOND  # 2026-01-02T03:04:00Z
UID = "11111111-2222-3333-4444-555555555555"
POD = f"/kubepods.slice/kubepods-pod{UID.replace('-', '_')}.slice"
RANGE = {"since": "2026-01-02T03:04:00Z", "until": "2026-01-02T03:04:04Z"}


def runs(name, pid, parent=1, cgroup="/", since=0, until=4000):
    """It is on the CPU all the time."""
    who = (name, pid, pid, "", {"cgroup": cgroup})
    times = range(since, until, 10)
    return [Sample([f"{name}_work"], START + ms * MS, *who, parent_pid=parent) for ms in times]


def waits(function, since, until, pid=20, **labels):
    rest = {"event": "off_cpu", "weight": (until - since) * MS, "own_labels": labels}
    who = ("trainer", pid, 1000 + since, "", {"cgroup": "/"})
    return [Sample([function], START + since * MS, *who, **rest)]


def device(gpu):
    return {"gpu": str(gpu), "pci": f"0000:c{gpu}:00.0"}


def use(gpu, *idle, holes=(), low=0):
    """Readings at 50 ms, 150 ms and so on, so that each stands for a whole tenth of a second."""

    def within(ms, stretches):
        return any(since <= ms < until for since, until in stretches)

    times = [ms for ms in range(50, 4000, 100) if not within(ms, holes)]
    points = [(START + ms * MS, low if within(ms, idle) else 90) for ms in times]
    return Series("gpu_utilization", "percent", device(gpu), points)


def slow(name, labels, value, since=0, until=4000):
    points = [(START + ms * MS, value) for ms in range(since + 500, until, 1000)]
    return Series(name, "", labels, points)


def power(gpu, watts, **when):
    return slow("gpu_power", device(gpu), watts, **when)


def holds(gpu, name, pid, cgroup="/", **when):
    labels = device(gpu) | {"pid": str(pid), "process": name, "cgroup": cgroup}
    return slow("gpu_process_memory", labels, 0, **when)


def windows(samples, series, length=4000, host="a"):
    """Snapshots of `length` milliseconds, with the waits in pieces as an agent makes them."""
    made = []
    for start in range(START, START + 4000 * MS, length * MS):
        end = start + length * MS
        made.append(Snapshot(start, end, labels={"host": host}))
        for s in samples:
            stop = s.time + (s.weight if s.event == "off_cpu" else 1)
            if start <= s.time and stop <= end:
                made[-1].samples.append(s)
            elif s.time < end and stop > start:
                labels = {"wait_began": str(s.time)}
                labels |= {"wait_open": "1"} if stop > end else s.own_labels
                time = max(s.time, start)
                piece = {"time": time, "weight": min(stop, end) - time, "own_labels": labels}
                made[-1].samples.append(dataclasses.replace(s, **piece))
        for s in series:
            if points := [point for point in s.points if start <= point[0] < end]:
                made[-1].series.append(dataclasses.replace(s, points=points))
    return made


def store(folder, snapshots):
    for i, snapshot in enumerate(snapshots):
        (folder / f"{i:04}.snap").write_bytes(encode(snapshot))
    return folder


def milliseconds(text):
    return {";".join(stack[:-2] + stack[-1:]): ns / MS for stack, ns in parse_folded(text).items()}


def times(source, state, *flags):
    flags = ("--gpu", state, "--value", "period", "-f", "folded", *flags)
    return milliseconds(perfsnap("convert", source, *flags).stdout)


def figures(workloads):
    """GPU-seconds in the state and held, and joules."""
    return {
        w["name"]: (round(w["gpu_hours"] * 3600, 3), round(w["held_gpu_hours"] * 3600, 3))
        + (w["joules"] and round(w["joules"], 3),)
        for w in workloads
    }


def table(source, *flags):
    done = perfsnap("top", source, "--gpu", "idle", "--json", *flags)
    return figures(json.loads(done.stdout)["workloads"])


@pytest.mark.parametrize("length", [4000, 1000, 200])
def test_a_job_is_the_holder_and_its_descendants_however_the_snapshots_fall(tmp_path, length):
    samples = runs("shell", 10) + runs("trainer", 20, 10) + runs("sibling", 30, 10)
    samples += runs("worker", 21, 20) + runs("decoder", 22, 21)
    series = [use(0, (1000, 1300), (2800, 3500)), holds(0, "trainer", 20), use(1, (0, 4000))]
    store(tmp_path, windows(samples, series, length))
    job = ("trainer_work", "worker_work", "decoder_work")
    assert times(tmp_path, "idle") == dict.fromkeys(job, 1000)
    assert times(tmp_path, "idle", "--select", "process=decoder") == {"decoder_work": 1000}
    # The holder is first read at 500 ms, which a snapshot that ends sooner cannot know.
    assert times(tmp_path, "busy") == dict.fromkeys(job, 3000 if length > 500 else 2600)
    cut = ("--since", "2026-01-02T03:04:01.100Z", "--until", "2026-01-02T03:04:03Z")
    assert times(tmp_path, "idle", *cut) == dict.fromkeys(job, 400)
    assert table(tmp_path, *cut)["trainer"] == (0.4, 1.9, None)


@pytest.mark.parametrize(
    "holder, mate",
    [
        (f"{POD}/cri-containerd-a.scope", f"{POD}/cri-containerd-b.scope"),
        (f"/kubepods/burstable/pod{UID}/a", f"/kubepods/burstable/pod{UID}/crio-b"),
        (f"/../../pod{UID}/a", f"/x/kubepods-pod{UID.replace('-', '_')}.slice:cri-containerd:b"),
    ],
)
def test_the_rest_of_a_pod_is_in_the_job(tmp_path, holder, mate):
    samples = runs("sidecar", 30, cgroup=mate) + runs("other", 40, cgroup=mate.replace("5", "6"))
    store(tmp_path, windows(samples, [use(0, (0, 500)), holds(0, "trainer", 20, holder)]))
    grouped = times(tmp_path, "idle", "--group-by", "gpu_job")
    assert grouped == {f"gpu_job=pod {UID};sidecar_work": 500}


def test_init_and_a_cgroup_that_is_no_pod_make_no_job(tmp_path):
    samples = runs("trainer", 20, cgroup="/podman") + runs("other", 30, cgroup="/podman")
    series = [use(0, (0, 500)), holds(0, "trainer", 20, "/podman"), holds(0, "systemd", 1)]
    assert times(store(tmp_path, windows(samples, series)), "idle") == {"trainer_work": 500}


def test_with_several_gpus_any_one_counts_and_a_selector_picks(tmp_path):
    series = [use(0, (0, 1000)), use(1, (500, 2000))] + [holds(n, "trainer", 20) for n in (0, 1)]
    store(tmp_path, windows(runs("trainer", 20), series))
    assert times(tmp_path, "idle") == {"trainer_work": 2000}
    assert times(tmp_path, "idle", "--select", "gpu=0") == {"trainer_work": 1000}
    assert times(tmp_path, "idle", "--select", 'pci="0000:c1:00.0"') == {"trainer_work": 1500}
    assert table(tmp_path) == {"trainer": (2.5, 8, None)}


def test_jobs_share_a_gpus_time_and_energy_while_both_hold_it(tmp_path):
    series = [use(0, (0, 4000)), power(0, 100), holds(0, "early", 20, until=2000)]
    series += [holds(0, "late", pid, since=1000, until=2000) for pid in (30, 31)]
    store(tmp_path, windows(runs("early", 20) + runs("late", 30), series))
    # The first reading of "late", at 1.5 s, is near enough to the start to reach back to it.
    assert times(tmp_path, "idle") == {"early_work": 2000, "late_work": 2000}
    assert table(tmp_path) == {"[no job]": (2, 2, 200), "early": (1, 1, 100), "late": (1, 1, 100)}
    assert table(tmp_path, "--select", "gpu_job=late") == {"late": (1, 1, 100)}


@pytest.mark.parametrize("length", [4000, 2000])
def test_a_hole_is_neither_idle_nor_busy(tmp_path, length):
    series = [use(0, (1000, 3000), holes=[(1500, 2500)]), holds(0, "trainer", 20)]
    store(tmp_path, windows(runs("trainer", 20), [*series, power(0, 50, until=2000)], length))
    assert times(tmp_path, "idle") == {"trainer_work": 1000}
    assert times(tmp_path, "busy") == {"trainer_work": 2000}
    done = perfsnap("top", tmp_path, "--gpu", "idle")
    assert "for 3s, of which 1s was idle (under 10%); another 1s has no readings" in done.stderr
    assert done.stdout.splitlines()[1].split() == ["0.00028", "33.3%", ">25", "1", "1", "trainer"]


def test_a_snapshot_too_short_to_have_a_holder_says_so(tmp_path):
    made = windows(runs("trainer", 20), [use(0, (0, 4000)), holds(0, "trainer", 20)], 300)
    store(tmp_path, made[:1])
    assert "try a longer range" in perfsnap("top", tmp_path, "--gpu", "idle").stderr


def test_the_threshold_is_the_least_that_is_busy(tmp_path):
    series = [use(0, (0, 1000), low=10), holds(0, "trainer", 20)]
    store(tmp_path, windows(runs("trainer", 20), series))
    assert "no samples were taken in a job" in perfsnap("top", tmp_path, "--gpu", "idle").stderr
    assert times(tmp_path, "idle", "--gpu-threshold", "10.5%") == {"trainer_work": 1000}
    assert times(tmp_path, "busy", "--gpu-threshold", "10") == {"trainer_work": 4000}


@pytest.mark.parametrize("length", [4000, 1000])
def test_waits_are_clipped_and_judged_whole(tmp_path, length):
    samples = waits("read", 900, 2200, waker="nfs") + waits("poll", 0, 4000)
    samples += waits("brief", 1100, 1150) + waits("sync", 1600, 1900) + waits("x", 0, 4000, pid=9)
    series = [use(0, (200, 300), (1000, 1500), (3200, 3400)), holds(0, "trainer", 20)]
    (tmp_path / "in").mkdir()
    source, kept = store(tmp_path / "in", windows(samples, series, length)), tmp_path / "idle.snap"
    assert times(source, "idle") == {"read": 500, "poll": 800, "brief": 50}
    assert times(source, "idle", "--min-wait", "1200ms") == {"read": 500, "poll": 800}
    assert times(source, "idle", "--select", "waker=nfs") == {"read": 500}
    meanwhile = times(source, "idle", "--while-waiting-in", "brief")
    assert meanwhile == {"trainer;[waiting on nfs]": 50, "poll": 50}

    perfsnap("convert", source, "--gpu", "idle", "-o", kept)
    again = perfsnap("convert", kept, "--value", "period", "--min-wait", "1200ms").stdout
    assert milliseconds(again) == {"read": 500, "poll": 800}
    [job] = json.loads(perfsnap("top", kept, "--json").stdout)["workloads"]
    assert job["waiting"]["stacks"][0] == {"name": "trainer: read", "total": 500 * MS}
    assert times(source, "idle", "--select", "gpu_bystander=1").keys() == {"poll"}
    assert table(kept) == table(source)


@pytest.mark.parametrize(
    "flags, status, message",
    [
        (["--gpu", "idle"], 1, "no readings of gpu_utilization"),
        (["--gpu", "asleep"], 2, '--gpu: "asleep" is neither idle nor busy'),
        (["--gpu", "idle", "--gpu-threshold", "0"], 2, "not a percentage above 0"),
        (["--gpu", "idle", "--gpu-threshold", "101"], 2, "not a percentage above 0"),
        (["--gpu-threshold", "5"], 2, "a threshold needs --gpu"),
    ],
)
def test_errors_name_their_cause(tmp_path, flags, status, message):
    store(tmp_path, windows(runs("trainer", 20, until=10), []))
    assert message in perfsnap("convert", tmp_path, *flags, status=status).stderr


ODD = '<b>"x",y'


def fleet():
    """Pid 20 holds a GPU on a and b, and is something else on c, where pid 30 does."""
    job = runs("trainer", 20) + runs("loader", 21, 20)
    held = [holds(0, "trainer", 20), power(0, 300)]
    made = windows(job + waits("read", 0, 900), [use(0, (0, 1000)), *held], 1000, "a")
    made += windows(job, [use(0, (2000, 4000)), *held], 800, "b")
    series = [use(0, (0, 500)), holds(0, ODD, 30), power(0, 100)]
    return made + windows(runs("editor", 20) + runs(ODD, 30), series, 4000, "c")


FLEET_TABLE = {"trainer": (3, 8, 900), ODD: (0.5, 4, 50)}


@pytest.fixture(scope="module")
def collector(tmp_path_factory):
    with Collector(tmp_path_factory.mktemp("collector")) as started:
        started.store(*fleet())
        yield started


def test_hosts_are_kept_apart_in_files_and_in_the_collector(tmp_path, collector):
    wanted = {"trainer_work": 3000, "loader_work": 3000, f"{ODD}_work": 500}
    (tmp_path / "in").mkdir()
    source, merged = store(tmp_path / "in", fleet()), tmp_path / "all.snap"
    perfsnap("convert", source, "-o", merged)
    assert times(source, "idle") == times(merged, "idle") == wanted
    assert table(source) == table(merged) == FLEET_TABLE
    flags = ("--since", RANGE["since"], "--until", RANGE["until"], "--gpu", "idle")
    assert milliseconds(collector.query(*flags, "--value", "period").stdout) == wanted
    ranked = perfsnap("top", "--collector", collector.url, *flags, "--json").stdout
    assert figures(json.loads(ranked)["workloads"]) == FLEET_TABLE


def test_the_api_ranks_workloads(collector):
    reply = collector.api("workloads", gpu="idle", limit=1, **RANGE)
    [first] = reply["workloads"]
    assert [first[key] for key in ("name", "gpus", "hosts")] == ["trainer", 2, 2]
    assert reply["more_workloads"] == 1
    assert first["running"]["stacks"][0] == {"name": "loader: loader_work", "total": 3 * SECOND}

    def ranked(select):
        return figures(collector.api("workloads", gpu="idle", select=select, **RANGE)["workloads"])

    assert ranked("host=a") == {"trainer": (1, 4, 300)}
    assert ranked("process=loader") == {"trainer": (3, 8, 900)}
    assert ranked("process=editor") == {}
    for status, parameters in [
        (400, RANGE),
        (400, {"gpu": "idle", "gpu_threshold": "nan"}),
        (404, {"gpu": "idle", "select": "host=d"} | RANGE),
        (404, {"gpu": "idle"}),
    ]:
        assert collector.request("/api/v1/workloads", **parameters).status == status


def test_the_timeline_has_what_the_graph_has(collector):
    events = collector.api("timeline", gpu="idle", step="1s", **RANGE)["events"]
    weights = next(event["weights"] for event in events if event["name"] == "cpu-clock")
    assert [ns // MS for ns in weights] == [2500, 0, 2000, 2000]


@pytest.mark.slow
def test_the_page_ranks_workloads_and_narrows_to_one(page, collector):
    page.goto(f"{collector.url}/?view=flame&{urllib.parse.urlencode(RANGE)}")
    summary, rows = page.locator("#summary"), page.locator("#workloads tbody tr")
    expect(summary).to_contain_text("24 s of cpu-clock")
    expect(page.locator("#workloads")).to_be_hidden()
    page.get_by_label("State of the GPU").select_option("idle")
    expect(summary).to_contain_text("6.5 s of cpu-clock")
    cells = ["trainer", "0.000833", "37.5%", "900 J", "2", "2", "waiting 100%trainer: read"]
    expect(rows.first.locator("td")).to_contain_text(cells)

    page.get_by_role("link", name=ODD).click()
    expect(summary).to_contain_text("500 ms of cpu-clock")
    expect(rows).to_have_count(1)
    expect(page.locator("#gpu-track")).to_be_visible()
    page.get_by_label("Idle is under").fill("95")
    page.keyboard.press("Enter")
    expect(summary).to_contain_text("4 s of cpu-clock")
    page.get_by_label("State of the GPU").select_option("busy")
    expect(page.locator("#message-title")).to_have_text("No samples while a GPU was busy")
    page.get_by_label("State of the GPU").select_option("")
    expect(summary).to_contain_text("24 s of cpu-clock")
    page.go_back()
    expect(page.locator("#workloads thead")).to_contain_text("Busy GPU-hours")
