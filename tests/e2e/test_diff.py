"""`perfsnap diff` and its route: on real recordings, on files of each kind, and on a collector."""

import datetime
import json
import xml.etree.ElementTree as ET

import pytest

from support.agent import build_workload
from support.collector import Collector
from support.programs import perfsnap
from support.snapshots import MS, SECOND, Sample, Snapshot, encode
from support.spin import record

MINUTE = 60 * SECOND
START = 1_767_225_600 * SECOND
REGRESSED = 3
HOSTILE = "</pre><script>alert(1)</script>"


def diff(*arguments, status=0, **options):
    return json.loads(perfsnap("diff", "--json", *arguments, status=status, **options).stdout)


def changes(result):
    return [
        (row["verdict"], row["name"], row["caller"] and row["caller"]["name"])
        for row in result["functions"]
        if row["verdict"] in ("regressed", "improved")
    ]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Recordings of two builds, taken in turn: six of the old and three of the new."""
    folder = tmp_path_factory.mktemp("runs")
    old = build_workload("mill.c", folder / "old", "-O2")
    new = build_workload("mill.c", folder / "new", "-O2", "-DREGRESSED")
    found = {"old": [], "again": [], "new": []}
    for turn in range(3):
        for side, program in ("old", old), ("new", new), ("again", old):
            out = folder / f"{side}{turn}.data"
            flags = ("-g", "-F", "19997")
            found[side].append(record(out, program, 12000, flags=flags))
    return found


@pytest.mark.perf
@pytest.mark.slow
def test_runs_of_one_build_pass(runs):
    # How fast the machine was is not under test, and with other tests beside it, it can halve.
    flags = ["--gate", "--total-threshold", "1000"]
    assert changes(diff(*flags, *runs["old"], "--", *runs["again"])) == []


@pytest.mark.perf
@pytest.mark.slow
def test_a_regression_of_15_percent_in_an_inlined_function_ranks_first(runs):
    flags = ["--gate"]
    result = diff(*flags, *runs["old"], *runs["again"], "--", *runs["new"], status=REGRESSED)
    assert changes(result)[0] == ("regressed", "polish", "finish")
    assert 0.08 < result["functions"][0]["change"] < 0.23
    assert result["functions"][0]["path"][-2:] == ["finish", "polish"]
    assert (result["before"]["replicas"], result["after"]["replicas"]) == (6, 3)
    assert "the process old is compared with new" in result["notices"]


def folded(path, scale=1, **others):
    counts = {"a": 9000, "b": 8000, "c": 7000, "d": 6000, "e": 5000} | others
    path.write_text("".join(f"app;main;{name} {n * scale}\n" for name, n in counts.items()))
    return path


def test_a_growth_within_the_noise_still_ranks_before_its_caller(tmp_path):
    rest = dict.fromkeys("abcde", 700)
    before = folded(tmp_path / "before", **rest, **{"store;sum": 1000})
    after = folded(tmp_path / "after", **rest, **{"store;sum": 1025})
    first = diff(before, after)["functions"][0]
    assert (first["name"], first["verdict"]) == ("sum", "same")


def test_files_of_any_kind_and_every_format(tmp_path):
    before = folded(tmp_path / "before.folded", **{HOSTILE: 4000})
    after = folded(tmp_path / "after.folded", 3, **{HOSTILE: 6000})
    perfsnap("convert", after, "-o", tmp_path / "after.pb.gz")
    sides = [before, tmp_path / "after.pb.gz", "--per", "10,30"]
    result = diff(*sides, "--max-nodes", "4")
    assert changes(result) == [("regressed", HOSTILE, "main")]
    assert (result["functions"][0]["before"], result["functions"][0]["after"]) == (400, 600)
    assert [result["names"][node[1]] for node in result["nodes"]] == ["all", "app", "main", "a"]
    assert result["nodes"][0][3:] == [4100, 0, 3900, 0] and result["hidden_nodes"] == 5

    table = perfsnap("diff", *sides, "--gate", status=REGRESSED).stdout
    assert "+50.0%" in table and f"regressed  {HOSTILE}  (called by main)" in table
    assert "app;main;a 27000 27000\n" in perfsnap("diff", *sides, "-f", "folded").stdout
    perfsnap("diff", *sides, "-o", tmp_path / "diff.svg")
    fills = {
        group[0].text.split("\n")[0]: bytes.fromhex(group[1].get("fill")[1:])
        for group in ET.parse(tmp_path / "diff.svg").find("{*}g")
    }
    assert fills[HOSTILE][0] > fills[HOSTILE][2] + 50 and fills["a"][0] == fills["a"][2]
    page = perfsnap("diff", *sides, "-f", "html").stdout
    assert "<svg" in page and "regressed" in page and HOSTILE not in page


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (["a"], 2, "name two things"),
        (["a", "a", "--per", "5"], 2, '--per: "5" is not two positive numbers'),
        (["a", "a", "--threshold", "much"], 2, "is not a percentage"),
        (["a", "a", "-f", "pprof"], 2, "choose from top, json"),
        (["a", "absent"], 1, "absent: No such file"),
        (["a", "a", "--event", "cycles"], 1, 'there is no event "cycles"'),
        (["a", "timed"], 1, "cannot compare cpu-clock (nanoseconds) with samples"),
        (["a", "a", "--select", "process=other", "--gate"], 1, "a side has no samples"),
    ],
)
def test_mistakes_are_explained(tmp_path, arguments, status, said):
    folded(tmp_path / "a")
    (tmp_path / "timed").write_bytes(encode(Snapshot(START, START + SECOND, [Sample(["f"])])))
    assert said in perfsnap("diff", *arguments, status=status, cwd=tmp_path).stderr


def test_a_side_says_what_was_not_recorded(tmp_path):
    for name, seconds in ("whole", []), ("paused", [1, 5]):
        made = Snapshot(START, START + 10 * SECOND, [Sample(["f"], START)])
        made.gaps = [("paused", START + n * SECOND, START + (n + 2) * SECOND) for n in seconds]
        (tmp_path / name).write_bytes(encode(made))
    result = diff("whole", "paused", cwd=tmp_path)
    assert (result["before"]["gaps"], result["after"]["gaps"]) == ({}, {"paused": 4 * SECOND})
    assert "gaps of 4s (paused)" in perfsnap("diff", "whole", "paused", cwd=tmp_path).stdout


def fleet_snapshot(minute, host):
    """Traffic rises by a fifth at minute 24, where a deploy also makes `render` 15% slower."""
    start, new = START + minute * MINUTE, minute >= 24
    labels = {"pod": f"web-{new}-{host}", "version": "2" if new else "1"}
    samples = []
    for place, name in enumerate(["parse", "render", "store", "log", "auth", "route"]):
        count = (2000 + 200 * place) * (1.2 if new else 1) + (minute * 7 + host + place) % 11
        count = round(count * (1.15 if new and name == "render" else 1))
        frames = ["main", "serve", name]
        samples.append(Sample(frames, process="web", labels=labels, count=count, weight=count * MS))
    return Snapshot(start, start + 2 * MINUTE, samples, {"host": f"h{host}"}, period=MS)


def moment(minute):
    time = datetime.datetime.fromtimestamp((START + minute * MINUTE) // SECOND, datetime.UTC)
    return time.strftime("%Y-%m-%dT%H:%M:%SZ")


OLD, NEW = f"{moment(0)}..{moment(24)}", f"{moment(24)}..{moment(48)}"


@pytest.fixture(scope="module")
def collector(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet")
    with Collector(folder, token="a-token-for-the-tests-of-diff") as collector:
        for minute in range(0, 48, 2):
            side = folder / ("after" if minute >= 24 else "before")
            side.mkdir(exist_ok=True)
            for host in range(3):
                made = fleet_snapshot(minute, host)
                collector.store(made)
                (side / f"{minute:02}-{host}.snap").write_bytes(encode(made))
        for name, minute in ("v1", 0), ("v2", 24):
            made = fleet_snapshot(minute, 0)
            made.kind, made.name = 1, name
            collector.store(made)
        yield collector


def ask(collector, *arguments, **options):
    return diff("--collector", collector.url, *collector.client_flags, *arguments, **options)


def test_the_route_the_command_and_files_agree(collector):
    result = collector.api("diff", since=moment(24), until=moment(48))
    assert changes(result) == [("regressed", "render", "serve")]
    assert result["functions"][0]["change"] == pytest.approx(0.15, abs=0.002)
    assert result["drift"] == pytest.approx(0.2, abs=0.002)
    assert result["per"] == "second" and result["total"]["verdict"] == "same"
    for side in "before", "after":
        assert [result[side][key] for key in ("replicas", "slices", "divisor")] == [3, 12, 1440]
    assert ask(collector, OLD, NEW, "--gate", status=REGRESSED) == result
    assert diff(collector.folder / "before", collector.folder / "after") == result


@pytest.mark.parametrize(
    "sides",
    [
        ['{version="1"}', "version=2", "--since", moment(0), "--until", moment(48)],
        [f'{{host="h1",pod!="a@b"}}@{OLD}', f"host=h2@{NEW}", "--select", "process=web"],
        ["v1", "process=web@v2"],
    ],
)
def test_a_side_is_a_selector_a_range_or_a_name(collector, sides):
    result = ask(collector, *sides)
    assert result["functions"][0]["name"] == "render"
    assert result["functions"][0]["change"] == pytest.approx(0.15, abs=0.04)


def test_a_steady_fleet_passes_the_gate_in_any_format(collector):
    sides = [f"{moment(0)}..{moment(12)}", f"{moment(12)}..{moment(24)}"]
    flags = ["--collector", collector.url, *collector.client_flags, "--gate"]
    assert "Nothing changed" in perfsnap("diff", *sides, *flags).stdout
    assert "<svg" in perfsnap("diff", OLD, NEW, "-f", "svg", *flags, status=REGRESSED).stdout
    assert "earlier time comes first" in perfsnap("diff", "1h..2h", NEW, *flags, status=2).stderr


@pytest.mark.parametrize(
    ("parameters", "status", "said"),
    [
        ({"before_select": "{a"}, 400, "before_select: "),
        ({"before_since": "1h", "before_until": "2h"}, 400, "no earlier than it ends"),
        ({"before_name": "absent"}, 404, "before_name: "),
        ({"name": "v2"}, 400, "say what to compare the name with"),
        ({"per": "0,1"}, 400, "per: "),
        ({"since": moment(0), "until": moment(24)}, 200, "the before side has no samples"),
    ],
)
def test_the_route_explains_mistakes(collector, parameters, status, said):
    reply = collector.request("/api/v1/diff", **parameters)
    assert reply.status == status and said in reply.text


def test_both_sides_count_against_the_memory_of_the_query(tmp_path):
    """One deep stack is stored once, but each of the processes has its own nodes."""
    deep = [f"f{n}" for n in range(500)]
    with Collector(tmp_path, "--query-memory", "16MiB") as small:
        for minute in 0, 24:
            start = START + minute * MINUTE
            crowd = [Sample(deep, start, f"p{minute}-{n}", n, n) for n in range(1, 201)]
            small.store(Snapshot(start, start + 2 * MINUTE, crowd))
        after = {"since": moment(24), "until": moment(48)}
        reply = small.request("/api/v1/diff", **after)
        assert reply.status == 422 and "--query-memory" in reply.text
        assert small.api("diff", **after, before_select="process=p24-1")["after"]["samples"] == 200
