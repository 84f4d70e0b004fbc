"""Views of off-CPU time, on snapshots that are made here so that every figure is known."""

import dataclasses
import json
import random

import pytest
from playwright.sync_api import expect

from support.collector import Collector
from support.programs import parse_folded, perfsnap
from support.snapshots import MS, SECOND, Frame, Sample, Snapshot, decode, encode

START = 1_767_323_040 * SECOND  # 2026-01-02T03:04:00Z
KERNEL, PYTHON = 1, 4


def at(ms):
    return f"2026-01-02T03:04:{ms / 1000:06.3f}Z"


def frames(text):
    """`a;b_[k];c@file.py` has a native frame, the kernel's, and Python's."""

    def frame(name):
        if name.endswith("_[k]"):
            return Frame(name[:-4], kind=KERNEL)
        function, _, file = name.partition("@")
        return Frame(function, file=file, kind=PYTHON) if file.endswith(".py") else Frame(name)

    return [frame(name) for name in text.split(";")]


@dataclasses.dataclass
class Thread:
    process: str
    pid: int
    parent: int = 1
    tid: int = 0
    cgroup: str = "/jobs"

    def sample(self, stack, ms, **rest):
        who = (self.process, self.pid, self.tid or self.pid, "", {"cgroup": self.cgroup})
        return Sample(frames(stack), START + ms * MS, *who, parent_pid=self.parent, **rest)

    def runs(self, stack, since, until):
        return [self.sample(stack, ms) for ms in range(since, until, 10)]

    def waits(self, stack, since, until, waker=None, kind="sleep", count=1):
        labels = {"wait": kind}
        if waker:
            labels["waker"], labels["waker_pid"] = waker.process, str(waker.pid)
            labels["waker_tid"] = str(waker.tid or waker.pid)
        weight = round((until - since) * MS) * count
        rest = {"event": "off_cpu", "weight": weight, "count": count, "own_labels": labels}
        return [self.sample(stack, since, **rest)]


def windows(samples, length=1000, count=3, host="a"):
    """Snapshots of `length` milliseconds, with the waits in pieces as an agent makes them."""
    made = []
    for start in range(START, START + count * length * MS, length * MS):
        end, held = start + length * MS, []
        for s in samples:
            stop = s.time + (s.weight // s.count if s.event == "off_cpu" else 1)
            if start <= s.time and stop <= end:
                held.append(s)
            elif s.time < end and stop > start:
                labels = s.own_labels | {"wait_began": str(s.time)}
                if stop > end:
                    labels = {k: v for k, v in labels.items() if not k.startswith("waker")}
                    labels["wait_open"] = "1"
                time = max(s.time, start)
                weight = (min(stop, end) - time) * s.count
                held.append(dataclasses.replace(s, time=time, weight=weight, own_labels=labels))
        made.append(Snapshot(start, end, held, {"host": host}))
    return made


def store(folder, snapshots):
    folder.mkdir(exist_ok=True)
    for i, snapshot in enumerate(snapshots):
        (folder / f"{i:04}.snap").write_bytes(encode(snapshot))
    return folder


def milliseconds(text):
    return {";".join(stack): ns / MS for stack, ns in parse_folded(text).items()}


def times(*arguments):
    return milliseconds(perfsnap("convert", "--value", "period", *arguments).stdout)


SHELL = Thread("bash", 10)
TRAINER = Thread("trainer", 20, parent=10)
HOLDER, SECOND_IN_LINE, THIRD_IN_LINE = (Thread("worker", pid, parent=20) for pid in (21, 22, 23))
NEIGHBOUR = Thread("editor", 30, parent=10)
READ = "main;Queue.get@queues.py;__GI___libc_read;pipe_read_[k]"


def loader():
    """From 800 to 1400 ms a worker holds a lock: asleep for 500 ms, and then computing."""
    return [
        *SHELL.waits("wait4", 0, 3000),
        *NEIGHBOUR.runs("redraw", 900, 1000),
        *TRAINER.runs("main;step", 0, 800),
        *TRAINER.waits(READ, 800, 1400, THIRD_IN_LINE),
        *TRAINER.waits(READ, 2000, 2020, HOLDER),
        *HOLDER.waits("work;refresh;nanosleep", 700, 1300),
        *HOLDER.runs("work;refresh;parse", 1300, 1400),
        *HOLDER.runs("work;decode", 2000, 2020),
        *SECOND_IN_LINE.waits("work;lock", 750, 1400, HOLDER),
        *THIRD_IN_LINE.waits("work;lock", 760, 1400, SECOND_IN_LINE),
        *THIRD_IN_LINE.waits("work;decode;[run queue]", 2500, 2501, kind="run_queue", count=4),
    ]


STALL = {
    "worker;work;refresh;nanosleep": 500,
    "worker;work;refresh;parse": 100,
    "worker;work;lock;[waiting on worker];work;refresh;nanosleep": 1000,
    "worker;work;lock;[waiting on worker];work;refresh;parse": 200,
}
IN_THE_STALL = ("--while-waiting-in", "Queue.get", "--min-wait", "100ms")
READ_SHOWN = "trainer;main;Queue.get (queues.py);__GI___libc_read;pipe_read_[k]"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return store(tmp_path_factory.mktemp("loader"), windows(loader()))


@pytest.fixture(scope="module")
def collector(tmp_path_factory):
    with Collector(tmp_path_factory.mktemp("collector")) as running:
        running.store(*windows(loader()))
        yield running


def test_the_cpu_stays_the_default_and_the_waits_are_mentioned(tmp_path):
    # Waits come first in the file.
    done = perfsnap("convert", store(tmp_path, windows(loader(), 3000, 1)))
    assert sum(parse_folded(done.stdout).values()) == 102
    assert "there is also 5.514s of off-CPU time: see --event off_cpu" in done.stderr


def test_a_range_clips_waits(folder):
    assert times(folder, "--event", "off_cpu", "--since", at(1250), "--until", at(2010)) == {
        "bash;wait4": 760,
        READ_SHOWN: 160,
        "worker;work;refresh;nanosleep": 50,
        "worker;work;lock": 300,
    }


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (("--min-wait", "640ms"), {"bash;wait4": 3000, "worker;work;lock": 1290}),
        (("--min-wait", "641ms"), {"bash;wait4": 3000, "worker;work;lock": 650}),
        (("--min-wait", "3s", "--until", at(10)), {"bash;wait4": 10}),
        (("--min-wait", "3s", "--since", at(2990)), {"bash;wait4": 10}),
        (("--min-wait", "2ms", "--select", "wait=run_queue"), {}),
    ],
)
def test_a_minimum_is_judged_on_whole_waits(folder, collector, flags, expected):
    backwards = sorted(folder.iterdir(), reverse=True)
    assert times(*backwards, *flags) == expected
    asked = collector.query("--since", at(0), "--value", "period", *flags)
    assert milliseconds(asked.stdout) == expected


def test_a_clipped_wait_keeps_its_whole_length_in_a_file(folder, tmp_path):
    perfsnap("convert", folder, "--since", at(900), "--until", at(950), "-o", tmp_path / "a.snap")
    assert times(tmp_path / "a.snap", "--min-wait", "650ms") == {
        "bash;wait4": 50,
        "worker;work;lock": 50,
    }


def test_every_piece_has_the_waker_and_a_wait_counts_once(folder, collector):
    flags = ("--event", "off_cpu", "--group-by", "wait,waker_pid", "--select", "waker=worker")
    flags += ("--since", at(0), "--until", at(900))
    expected = {
        f"wait=sleep;waker_pid=23;{READ_SHOWN}": 100,
        "wait=sleep;waker_pid=21;worker;work;lock": 150,
        "wait=sleep;waker_pid=22;worker;work;lock": 140,
    }
    assert times(folder, *flags) == expected
    assert milliseconds(collector.query(*flags, "--value", "period").stdout) == expected
    counts = perfsnap("convert", folder, "--event", "off_cpu", "--value", "samples").stdout
    assert sum(parse_folded(counts).values()) == 10


def test_spans_divide_a_wait(tmp_path):
    made = windows(SHELL.waits("wait4", 100, 1900), count=2)
    made[0].spans = [("q1", START + 500 * MS, START + 700 * MS)]
    assert times(store(tmp_path, made), "--min-wait", "1.8s", "--group-by", "span") == {
        "span=[none];bash;wait4": 1600,
        "span=q1;bash;wait4": 200,
    }
    assert times(tmp_path, "--min-wait", "1.8s", "--select", "span=q1") == {"bash;wait4": 200}


def test_the_holder_stands_out_and_the_others_wait_on_it(folder, collector):
    assert times(folder, *IN_THE_STALL) == STALL
    asked = collector.query("--since", at(0), "--value", "period", *IN_THE_STALL)
    assert milliseconds(asked.stdout) == STALL
    blockers = times(folder, *IN_THE_STALL, "--group-by", "pid,blocker_pid")
    assert {tuple(stack.split(";")[:2]) for stack in blockers} == {
        ("pid=21", "blocker_pid=[none]"),
        ("pid=22", "blocker_pid=21"),
        ("pid=23", "blocker_pid=21"),
    }
    top = perfsnap("top", folder, *IN_THE_STALL)
    assert "during 1 wait of 600ms in all, in Queue.get (queues.py)" in top.stderr
    assert "83% of it was in, or waiting on, worker: work > refresh > nanosleep" in top.stderr
    assert "83.3%    1.5s    55.6%      1s  worker: work > refresh > nanosleep\n" in top.stdout


def test_a_selector_chooses_the_waiter_and_not_what_is_shown(folder):
    assert times(folder, *IN_THE_STALL, "--select", '{process="trainer",host="a"}') == STALL
    refused = perfsnap("convert", folder, *IN_THE_STALL, "--select", "process=worker", status=1)
    assert 'no wait in "Queue.get" matches the selector' in refused.stderr


def test_a_job_is_relatives_up_to_a_shell_or_another_cgroup_and_any_waker(tmp_path):
    launcher = Thread("torchrun", 40, parent=10)
    waiter = Thread("rank", 41, parent=40)
    server = Thread("database", 60, cgroup="/db")
    inside = [
        launcher,
        Thread("rank", 41, parent=40, tid=49),
        Thread("logger", 42, parent=40),
        Thread("helper", 43, parent=42, cgroup="/jobs/helper"),
        Thread("torchrun", 44, parent=10),
        server,
    ]
    outside = [SHELL, NEIGHBOUR, Thread("torchrun", 45, parent=10, cgroup="/other")]
    outside += [Thread("rank", 46, parent=45), Thread("database", 60, tid=61, cgroup="/db")]
    samples = waiter.waits("recv", 100, 200, server)
    for thread in inside + outside:
        samples += thread.runs("spin", 0, 300)
    elsewhere = windows(launcher.runs("spin", 0, 300), count=1, host="b")
    store(tmp_path, windows(samples, count=1) + elsewhere)
    assert times(tmp_path, "--while-waiting-in", "recv", "--group-by", "host,tid") == {
        f"host=a;tid={t.tid or t.pid};{t.process};spin": 100 for t in inside
    }


def test_a_thread_in_the_same_function_is_shown_and_a_cycle_ends(tmp_path):
    samples = TRAINER.waits("read", 0, 100, HOLDER) + HOLDER.waits("load;read", 50, 300, TRAINER)
    assert times(store(tmp_path, windows(samples, count=1)), "--while-waiting-in", "read") == {
        "worker;load;read;[waiting on trainer];read": 50,
        "trainer;read;[waiting on worker];load;read": 50,
    }


def test_other_events_are_no_part_of_the_time(tmp_path):
    samples = TRAINER.waits("read", 0, 100, HOLDER) + SECOND_IN_LINE.waits("lock", 0, 100, HOLDER)
    samples += HOLDER.runs("decode", 0, 100)
    samples += [HOLDER.sample("launch", 50, event=name) for name in ("gpu_api", "page-faults")]
    store(tmp_path, windows(samples, count=1))
    assert times(tmp_path, "--while-waiting-in", "read") == {
        "worker;decode": 100,
        "worker;lock;[waiting on worker];decode": 100,
    }
    assert times(tmp_path, "--while-waiting-in", "read", "--event", "gpu_api") == {
        "worker;launch": 10
    }
    assert json.loads(perfsnap("top", tmp_path, "--json").stdout)["total"] == 10


def test_the_top_table_has_instructions_per_cycle(tmp_path):
    samples = HOLDER.runs("main;dense", 0, 300) + HOLDER.runs("main;rare", 0, 200)
    for stack, event, count, weight in [
        ("main;dense", "cycles:u", 20, 1000),
        ("main;dense", "instructions:u", 25, 2000),
        ("main;rare", "cycles:u", 19, 1000),
        ("main;rare", "instructions:u", 40, 1000),
    ]:
        samples += [HOLDER.sample(stack, 0, event=event, weight=weight)] * count
    store(tmp_path, windows(samples, count=1))
    assert perfsnap("top", tmp_path).stdout.endswith(
        "          SELF           TOTAL    IPC  FUNCTION\n"
        "  60.0%     30    60.0%     30   2.50  dense\n"
        "  40.0%     20    40.0%     20         rare\n"
        "   0.0%      0   100.0%     50         main\n"
    )
    functions = json.loads(perfsnap("top", tmp_path, "--json").stdout)["functions"]
    assert [function.get("ipc") for function in functions] == [2.5, None, None]


def test_sampled_short_waits_give_an_unbiased_total(tmp_path):
    samples = HOLDER.runs("decode", 0, 30_000)
    for ms in range(0, 30_000, 2):
        samples += TRAINER.waits("read", ms, ms + 0.25, count=2)
    shown = times(store(tmp_path, windows(samples, 30_000, 1)), "--while-waiting-in", "read")
    # The worker's samples fall only in the milliseconds that have a wait, which fills a quarter.
    assert shown["worker;decode"] == pytest.approx(30_000 * 0.25 * 2, rel=0.1)


def test_functions_are_found_as_people_name_them(tmp_path):
    wanted = {
        "Queue.get@queues.py": ["get", "Queue.get (queues.py)", "Queue.*"],
        "__GI___libc_read": ["read"],
        "pthread_cond_wait@@GLIBC_2.3.2": ["pthread_cond_wait"],
        "io::Pool<int>::take<char>(void (*)(int)) const": ["take", "Pool<int>::take"],
        "fill.constprop.0": ["fill"],
        "pipe_read_[k]": ["pipe_read", "pipe_read_[k]"],
    }
    samples = []
    for i, name in enumerate([*wanted, "forget", "read_all"]):
        samples += TRAINER.waits(name, 10 * i, 10 * i + 10)
        samples += HOLDER.runs(str(i), 10 * i, 10 * i + 10)
    store(tmp_path, windows(samples, count=1))
    for i, spellings in enumerate(wanted.values()):
        for spelling in spellings:
            assert times(tmp_path, "--while-waiting-in", spelling) == {f"worker;{i}": 10}, spelling


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (("--while-waiting-in", "Queue.gte"), 1, 'similar names: "Queue.get (queues.py)"'),
        (("--while-waiting-in", "step"), 1, 'no thread waited in "step"; threads did in "Queue'),
        (("--while-waiting-in", "get", "--min-wait", "1s"), 1, "lasted 1s; the longest took 600ms"),
        (("--while-waiting-in", "get", "--select", "host=b"), 1, "there is no off-CPU time"),
        (("--while-waiting-in", "a\nb"), 2, "--while-waiting-in: give a function's name"),
        (("--min-wait", "soon"), 2, '--min-wait: "soon"'),
        (("--min-wait", "1h"), 0, "no wait lasted 1h"),
    ],
)
def test_no_match_is_explained(folder, flags, status, message):
    done = perfsnap("convert", folder, *flags, status=status)
    assert message in done.stderr and not done.stdout


def test_every_format_keeps_the_time(folder, tmp_path):
    def written(name, *flags):
        perfsnap("convert", folder, *flags, "-o", tmp_path / name)
        return tmp_path / name

    waits = ("--event", "off_cpu")
    folded = perfsnap("convert", folder, *waits).stdout
    assert sum(parse_folded(folded).values()) == 551
    for name, flags in ("both.pb.gz", ()), ("waits.pb.gz", waits):
        assert perfsnap("convert", written(name, *flags), *waits).stdout == folded
    assert times(tmp_path / "both.pb.gz") == times(folder)
    refused = perfsnap("convert", tmp_path / "both.pb.gz", "--min-wait", "1s", status=1)
    assert "the waits have been added up" in refused.stderr
    assert b"wait_began" not in written("a.otlp", "--since", at(900)).read_bytes()
    [shown] = json.loads(written("a.json", *waits).read_text())["profiles"]
    assert (shown["unit"], shown["endValue"]) == ("nanoseconds", 5514 * MS)
    assert "wait4\n3s, 54.41%" in written("a.svg", *waits).read_text()
    top = written("a.top", *waits).read_text()
    assert "for 3s: 5.514s\n" in top and "11.2%   620ms    11.2%   620ms  __GI___libc_read" in top
    info = json.loads(perfsnap("info", "--json", written("a.snap")).stdout)
    assert info["samples"] == 102
    assert info["waits"] == {
        "sleep": {"count": 6, "time_ns": 5510 * MS},
        "run_queue": {"count": 4, "time_ns": 4 * MS},
    }


def test_waiting_is_no_spike_of_the_cpu_but_has_its_own(tmp_path):
    samples = TRAINER.runs("step", 0, 6000) + SHELL.waits("wait4", 0, 6000)
    for worker in HOLDER, SECOND_IN_LINE:
        samples += worker.waits("lock", 2500, 3500)
    store(tmp_path, windows(samples, count=6))
    assert not json.loads(perfsnap("top", tmp_path, "--spikes", "--json").stdout)["spikes"]
    found = json.loads(perfsnap("top", tmp_path, "--spikes", "--json", "--event", "off_cpu").stdout)
    [spike] = found["spikes"]
    assert (found["unit"], found["baseline"]) == ("threads", 1)
    assert (spike["since"], spike["until"]) == (START + 2500 * MS, START + 3500 * MS)
    assert spike["level"] == 3
    assert spike["stack"] == ["worker", "lock"]


def test_many_pieces_are_added_up_and_still_judged_whole(tmp_path):
    # More than a merge holds at once.
    dice = random.Random(1)
    samples = []
    for tid in range(100, 1100):
        cuts = [0, *sorted(dice.sample(range(1, 2400), 8)), 2400]
        for since, until in zip(cuts, cuts[1:], strict=False):
            samples += Thread("pool", 100, tid=tid).waits("idle", since, until)
    store(tmp_path, windows(samples, 100, 24))
    long = sum(s.weight for s in samples if s.weight >= 300 * MS)
    assert times(tmp_path, "--min-wait", "300ms") == {"pool;idle": long / MS}
    merged = decode(perfsnap("convert", tmp_path, "-f", "snap", text=False).stdout)
    assert sorted((s.tid, s.time, s.weight) for s in merged.samples) == [
        (s.tid, s.time, s.weight) for s in samples
    ]
    assert "wait_began" not in merged.strings


def test_the_collector_keeps_waits_apart_from_the_cpu(collector):
    def timeline(**more):
        found = collector.api("timeline", since=at(500), until=at(2500), step="500ms", **more)
        return {event["name"]: [w / MS for w in event["weights"]] for event in found["events"]}

    assert sum(entry["samples"] for entry in collector.snapshots()) == 102
    assert timeline() == {"cpu-clock": [400, 100, 0, 20], "off_cpu": [1490, 2000, 500, 520]}
    assert timeline(min_wait="650ms")["off_cpu"] == [750, 900, 500, 500]
    assert timeline(while_waiting_in="get") == {
        "cpu-clock": [0, 100, 0, 20],
        "off_cpu": [600, 1100, 0, 0],
    }
    assert collector.api("flamegraph", since=at(0))["event"] == "cpu-clock"
    graph = collector.api("flamegraph", since=at(0), while_waiting_in="get", min_wait="100ms")
    assert graph["nodes"][0][3] == 1800 * MS
    missing = collector.request("/api/v1/profile", since=at(0), while_waiting_in="gte")
    assert missing.status == 404 and "similar names" in missing.text
    assert collector.request("/api/v1/profile", min_wait="-1").status == 400


def test_named_snapshots_that_overlap_count_a_wait_once(collector):
    for since, until in (0, 600), (400, 1000):
        samples = Thread("idler", 70).waits("pause", since, until)
        window = (START + since * MS, START + until * MS)
        collector.store(Snapshot(*window, samples, {"host": "c"}, kind=1, name="twice"))
    asked = collector.query("--name", "twice", "--value", "period")
    assert milliseconds(asked.stdout) == {"idler;pause": 1000}


@pytest.mark.slow
def test_the_html_file_switches_to_waits_and_clips_them(folder, tmp_path, page):
    perfsnap("convert", folder, "-o", tmp_path / "a.html")
    page.goto((tmp_path / "a.html").as_uri())
    expect(page.locator("#details")).to_contain_text("all: 102 samples")
    page.locator("#event").select_option("off_cpu")
    expect(page.locator("#details")).to_contain_text("all: 5.514s")
    expect(page.locator("#load-name")).to_have_text("Threads waiting")
    box = page.locator("#load").bounding_box()
    page.mouse.move(box["x"] + box["width"] * 0.9, box["y"] + 10)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.95, box["y"] + 10)
    page.mouse.up()
    length, total = page.locator("#range").inner_text().split(" for ")[1].split(": ")
    assert float(length[:-1]) * 1000 == pytest.approx(float(total[:-2])) == pytest.approx(150, 0.1)


def test_the_page_asks_about_waits(collector, page):
    page.goto(f"{collector.url}/?view=flame&since={at(0)}&until={at(3000)}")
    expect(page.locator("#summary")).to_have_text("1.02 s of cpu-clock in 102 samples")
    expect(page.locator("#waits")).to_be_hidden()
    page.locator("#event").select_option("off_cpu")
    expect(page.locator("#summary")).to_have_text("5.51 s of off_cpu in 10 waits")
    expect(page.locator("#event-title")).to_have_text("Waiting")
    page.locator("#min-wait").fill("100ms")
    page.locator("#waiting-in").fill("Queue.get")
    page.keyboard.press("Enter")
    expect(page.locator("#summary")).to_have_text("1.8 s on and off CPU")
    page.locator("#waiting-in").fill("gte")
    page.keyboard.press("Enter")
    expect(page.locator("#message-text")).to_contain_text("similar names")
