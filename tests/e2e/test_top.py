"""`perfsnap top` and the label `span`, on snapshots made to order."""

import json
import random

import pytest

from support import snapshots
from support.programs import parse_folded, perfsnap
from support.snapshots import MS, SECOND, Sample, Snapshot

START = 1767323040 * SECOND


def load(process, frames, since, until, cpus=1.0, pid=1):
    """A CPU's worth is 100 samples a second. Each is there by chance."""
    dice = random.Random(since + cpus)
    return [
        Sample(frames.split(), START + tick * 10 * MS, process, pid)
        for tick in range(round(since * 100), round(until * 100))
        for _ in range(4)
        if dice.random() < cpus / 4
    ]


def write(path, samples, seconds=60, spans=(), host="web1", **more):
    made = Snapshot(START, START + seconds * SECOND, samples, {"host": host}, **more)
    message = snapshots.to_message(made)
    for name, since, until in spans:
        message.strings.append(name.encode())
        times = {"start_unix_ns": START + since * SECOND, "end_unix_ns": START + until * SECOND}
        message.spans.add(name=len(message.strings), **times)
    path.write_bytes(snapshots.pack(message))
    return path


def seconds(time):
    return (time - START) / SECOND


def spikes(*arguments):
    return json.loads(perfsnap("top", "--spikes", "--json", *arguments).stdout)


@pytest.fixture
def spiky(tmp_path):
    samples = load("web", "main serve", 0, 60)
    samples += load("web", "main collect_garbage mark", 10.25, 11.75, 3)
    samples += load("backup", "main compress", 40, 45, 2.5, pid=2)
    return write(tmp_path / "spiky.snap", samples)


def test_each_spike_is_found_with_its_cause(spiky):
    found = spikes(spiky)
    assert found["unit"] == "CPUs" and found["baseline"] == pytest.approx(1, abs=0.15)
    assert (found["start"], found["end"]) == (START, START + 60 * SECOND)
    first, second = found["spikes"]
    assert [seconds(first["since"]), seconds(first["until"])] == pytest.approx(
        [10.25, 11.75], abs=0.35
    )
    assert [seconds(second["since"]), seconds(second["until"])] == pytest.approx([40, 45], abs=0.35)
    # The function that is busiest overall is not the cause.
    assert first["functions"][0]["name"] == "mark" and first["functions"][0]["baseline"] == 0
    assert first["processes"][0]["baseline"] == pytest.approx(1, abs=0.1)
    assert first["stack"] == ["web", "main", "collect_garbage", "mark"]
    assert second["processes"][0]["name"] == "backup"
    assert second["processes"][0]["level"] == pytest.approx(2.5, abs=0.4)
    assert spikes(spiky, "--rows", "1")["spikes"] == [second]


def test_the_printed_flags_cut_the_spike_out(spiky):
    text = perfsnap("top", "--spikes", spiky).stdout
    flags = next(line for line in text.splitlines() if line.startswith("--since")).split()
    cut, whole = (parse_folded(perfsnap("convert", spiky, *f).stdout) for f in (flags, []))
    mark = ("web", "main", "collect_garbage", "mark")
    assert cut[mark] == whole[mark] and ("backup", "main", "compress") not in cut
    assert "mark  (web)" in text
    first = spikes(spiky)["spikes"][0]
    window = "--since", first["since"], "--until", first["until"]
    assert parse_folded(perfsnap("convert", spiky, *window).stdout) == cut


def test_noise_and_gaps_are_no_spikes(tmp_path):
    gap = [("perf_exited", START, START + 40 * SECOND)]
    for samples, gaps in [(load("a", "f", 0, 60, 2), []), (load("a", "f", 40, 60, 2), gap)]:
        assert spikes(write(tmp_path / "flat.snap", samples, gaps=gaps))["spikes"] == []
    assert spikes(write(tmp_path / "empty.snap", []))["spikes"] == []


def test_times_that_an_agent_rounded_make_no_spikes(tmp_path):
    samples = load("a", "f", 0, 60, 4)
    for sample in samples:
        sample.time -= (sample.time - START) % (470 * MS)
    found = spikes(write(tmp_path / "coarse.snap", samples, attributes={"time_step": "470ms"}))
    assert found["spikes"] == [] and found["baseline"] == pytest.approx(4)


def test_spikes_need_times(tmp_path):
    assert "times" in perfsnap("top", "--spikes", "-", input="a;b 1\n", status=1).stderr
    short = write(tmp_path / "short.snap", load("a", "f", 0, 1), 1)
    until = ("--until", "2026-01-02T03:04:00.3Z")
    assert "at least 500ms" in perfsnap("top", "--spikes", short, *until, status=1).stderr


def test_the_table_as_json():
    done = perfsnap("top", "-", "--json", input='app;main;say "hi" 3\napp;main 1\n')
    assert json.loads(done.stdout)["functions"] == [
        {"name": 'say "hi"', "kind": "native", "self": 3, "total": 3},
        {"name": "main", "kind": "native", "self": 1, "total": 4},
    ]


def test_a_sample_has_the_label_of_each_span_of_its_host(tmp_path):
    def each_second(process):
        return [Sample([f"s{n}"], START + n * SECOND, process) for n in range(5)]

    ours = write(tmp_path / "1.snap", each_second("a"), 5, [("q1", 1, 3), ("load", 2, 4)])
    other = write(tmp_path / "2.snap", each_second("b"), 5, host="web2")
    merged = tmp_path / "merged.snap"
    perfsnap("convert", ours, other, "-o", merged)
    for inputs in ([ours, other], [merged]):
        for selector, expected in {
            'span="q1"': "a;s1 a;s2",
            'span=~"lo.*"': "a;s2 a;s3",
            'span="q1",span="load"': "a;s2",
            'span="load ∩ q1"': "a;s2",
            'span=~"load.*q1"': "",
            'span!="q1",process="a"': "a;s0 a;s3 a;s4",
            'span="",process="a"': "a;s0 a;s4",
        }.items():
            stacks = parse_folded(perfsnap("convert", *inputs, "--select", selector).stdout)
            assert " ".join(map(";".join, stacks)) == expected, selector
    grouped = parse_folded(perfsnap("convert", ours, "--group-by", "span").stdout)
    assert {frames[2]: frames[0] for frames in grouped} == {
        "s0": "span=[none]",
        "s1": "span=q1",
        "s2": "span=load ∩ q1",
        "s3": "span=load",
        "s4": "span=[none]",
    }
