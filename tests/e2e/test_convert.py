"""`perfsnap convert` and `info` on snapshots, pprof and folded text."""

import csv
import gzip
import json
import os
import pty
import resource
import select
import subprocess

import pytest

from support import snapshots
from support.programs import CLI, CORPUS, needs_corpus, parse_folded, perfsnap, running
from support.snapshots import SECOND, Frame, Sample, Snapshot

T0 = 1_767_323_040 * SECOND  # 2026-01-02T03:04:00Z


def snapshot(second=0, host="web1", process="app", **fields):
    start = T0 + second * SECOND
    samples = [Sample(["main", f"at{second + n}"], start + n * SECOND, process) for n in (1, 6)]
    return Snapshot(start, start + 10 * SECOND, samples, {"host": host}, **fields)


def save(path, *arguments, **fields):
    path.write_bytes(snapshots.encode(snapshot(*arguments, **fields)))
    return path


@pytest.fixture
def folded(tmp_path):
    (tmp_path / "in.folded").write_text("app;main 3\n")
    return tmp_path / "in.folded"


def test_a_folder_goes_through_the_view(tmp_path):
    save(tmp_path / "a.snap", 0)
    save(tmp_path / "b.snap", 10)
    save(tmp_path / "c.snap", 10, "web2")
    save(tmp_path / "d.snap", 10, "web3", "db")
    (tmp_path / ".e.snap.tmp").write_text("half written")
    view = ["--since", "2026-01-02T04:04:06+01:00", "--until", "2026-01-02T03:04:16Z"]
    done = perfsnap("convert", tmp_path, *view, "--select", '{process=~"a.*"}', "--group-by=host")
    assert done.stdout.splitlines() == [
        "host=web1;app;main;at11 1",
        "host=web1;app;main;at6 1",
        "host=web2;app;main;at11 1",
    ]
    assert not done.stderr


def test_no_sample_is_counted_twice(tmp_path):
    save(tmp_path / "a-copy.snap", 5, kind=1)
    save(tmp_path / "b-copy-of-another-host.snap", 5, "web2", kind=1)
    regular = save(tmp_path / "c.snap", 0)
    done = perfsnap("convert", tmp_path, regular, "--group-by", "host")
    assert done.stdout.splitlines() == [
        "host=web1;app;main;at1 1",
        "host=web1;app;main;at6 1",
        "host=web2;app;main;at11 1",
        "host=web2;app;main;at6 1",
    ]
    assert "counted once: 1" in done.stderr and "were left out: 1" in done.stderr


def test_formats_are_told_by_content_and_merged(tmp_path, folded):
    perfsnap("convert", folded, "-f", "pprof", "-o", tmp_path / "pprof.snap")
    perfsnap("convert", folded, "-f", "snap", "-o", tmp_path / "snap.folded")
    piped = gzip.compress("app;main 1\r\n".encode("utf-16"))
    done = perfsnap("convert", tmp_path, "-", input=piped, text=False)
    assert done.stdout == b"app;main 10\n"
    lines = perfsnap("info", "--json", tmp_path).stdout.splitlines()
    assert [json.loads(line)["format"] for line in lines] == ["folded", "pprof", "snapshot"]


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("a.pb.gz", b"\x1f\x8b"),
        ("a.snap", snapshots.HEADER),
        ("a.speedscope.json", b'{"$schema"'),
        ("a.SVG", b"<?xml"),
        ("a.html", b"<!doctype html>"),
        ("a.txt", b"app;main 3\n"),
    ],
)
def test_the_format_follows_the_extension(tmp_path, folded, name, start):
    assert not perfsnap("convert", folded, "-o", tmp_path / name).stdout
    assert (tmp_path / name).read_bytes().startswith(start)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--colour"], 2, "--colour"),
        (["-f", "png"], 2, "choose from folded, top, pprof"),
        (["--select", "{app"], 2, "selector: expected"),
        (["--since", "Tuesday"], 2, '--since: "Tuesday" is neither'),
        (["--since", "1m", "--until", "2m"], 2, "must come before --until"),
        (["--event", "cycles"], 1, 'no event "cycles"; choose from all, samples'),
        (["-o", "absent/out"], 1, "write absent/out: No such file or directory"),
        (["-o", "/dev/full"], 1, "No space left on device"),
        (["--select", "process=db"], 0, "no samples match the selector"),
        (["--since", "1h"], 0, "has no times"),
    ],
)
def test_an_empty_result_comes_with_its_reason(tmp_path, folded, arguments, status, message):
    done = perfsnap("convert", folded, *arguments, status=status, cwd=tmp_path)
    assert message in done.stderr and not done.stdout


def test_a_bad_input_costs_only_itself(tmp_path, folded):
    cut = tmp_path / "cut.snap"
    cut.write_bytes(snapshots.encode(snapshot())[:-9])
    done = perfsnap("convert", cut, tmp_path / "absent", folded, status=1)
    assert done.stdout == "app;main 3\n"
    assert f"{cut}: the snapshot is cut short or damaged between offsets" in done.stderr
    assert "absent: No such file or directory" in done.stderr


def test_a_failure_leaves_the_old_output(tmp_path, folded):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    out = tmp_path / "out.html"
    out.write_text("old")
    assert "it is empty" in perfsnap("convert", "-", "-o", out, input="", status=1).stderr
    done = perfsnap("convert", folded, "-o", out, status=1, preexec_fn=limit_files)
    assert "File too large" in done.stderr
    assert out.read_text() == "old" and sorted(os.listdir(tmp_path)) == ["in.folded", "out.html"]


def test_an_output_keeps_its_link_and_its_mode(tmp_path, folded):
    folded.chmod(0o640)
    link = tmp_path / "link"
    link.symlink_to(folded.name)
    perfsnap("convert", folded, folded, "-o", link)
    assert link.is_symlink() and folded.stat().st_mode & 0o777 == 0o640
    assert folded.read_text() == "app;main 6\n"


def test_a_reader_that_has_gone_is_no_error(folded):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([CLI, "convert", folded], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")


def read_terminal(terminal, until):
    seen = b""
    while until not in seen:
        assert select.select([terminal], [], [], 60)[0], seen
        seen += os.read(terminal, 4096)
    return seen


def test_a_terminal_gets_progress_and_a_table_but_no_binary(folded):
    ours, theirs = pty.openpty()
    streams = {"stdout": theirs, "stderr": theirs, "env": {**os.environ, "TERM": "xterm"}}
    with running(CLI, "convert", "-", stdin=subprocess.PIPE, **streams) as process:
        read_terminal(ours, b"s reading standard input")
        process.communicate(folded.read_bytes())
        shown = read_terminal(ours, b"3  main").split(b"\r\033[K")[-1]
    assert shown.startswith(b"samples: 3 samples") and b"FUNCTION" in shown
    assert subprocess.run([CLI, "convert", folded, "-f", "pprof"], **streams).returncode == 2
    read_terminal(ours, b"pprof is a binary format")
    os.close(ours)
    os.close(theirs)


def test_info_and_convert_say_what_is_missing(tmp_path):
    gap = ("restart", T0, T0 + SECOND)
    path = save(tmp_path / "a.snap", losses={"lost_records": 7}, gaps=[gap], notices=["slowed"])
    info = json.loads(perfsnap("info", path, "--json").stdout)
    assert info["events"] == [
        {"name": "cpu-clock", "unit": "nanoseconds", "samples": 2}
        | {"period": 20_000_000, "base_period": 10_000_000}
    ]
    assert (info["host"], info["start_unix_ns"], info["samples"]) == ("web1", T0, 2)
    assert (info["losses"], info["gaps"][0]["name"]) == ({"lost_records": 7}, "restart")
    text = perfsnap("info", path).stdout
    assert "2026-01-02T03:04:00.000Z to 2026-01-02T03:04:10.000Z (10s)" in text
    for said in (text, perfsnap("convert", path).stderr):
        assert "lost_records" in said and "gap" in said and "slowed" in said


def test_only_the_chosen_samples_cause_a_warning_about_stacks(tmp_path):
    made = snapshot(losses={"truncated_stacks": 1, "unnamed_frames": 1})
    frames = [Frame("[truncated]", kind=2), Frame("", module="/bin/other", address=16)]
    made.samples.append(Sample(frames, T0 + 7 * SECOND, "other", 2, 2))
    path = tmp_path / "a.snap"
    path.write_bytes(snapshots.encode(made))
    said = perfsnap("convert", path).stderr
    assert "% of stacks do not reach their root" in said and "% of frames have no name" in said
    assert perfsnap("convert", path, "--select", "process=app").stderr == ""


def test_info_marks_a_damaged_input():
    done = perfsnap("info", "--json", "-", input="a 1\nb 2\nc;d", status=1)
    info = json.loads(done.stdout)
    assert info["samples"] == 3 and info["damage"].startswith("line 3 ")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda m: m.strings.pop(), "an id is out of range"),
        (lambda m: m.events[0].weight.pop(), "columns differ in length"),
        (lambda m: m.label_sets.key.pop(), "a label set is cut short"),
        (lambda m: m.stacks.parent_distance.reverse(), "parent does not come before it"),
        (lambda m: m.ClearField("id"), "its id is not 16 bytes"),
        (lambda m: m.ClearField("end_unix_ns"), "it ends before it starts"),
        (lambda m: m.events[0].count.extend([2**63, 2**63]), "add up to more than 2^62"),
        (lambda m: setattr(m, "tick_ns", 2**62), "a time is out of range"),
    ],
)
def test_an_invalid_snapshot_is_refused_with_its_fault(spoil, message):
    spoilt = snapshots.to_message(snapshot())
    spoil(spoilt)
    done = perfsnap("convert", "-", input=snapshots.pack(spoilt), text=False, status=1)
    assert message in done.stderr.decode() and not done.stdout


def test_a_newer_snapshot_opens_unless_its_version_is_higher():
    newer = snapshots.to_message(snapshot())
    newer.MergeFromString(b"\xa2\x06\x03new")  # Field 100.
    newer.frames.kind[0] = 99
    done = perfsnap("convert", "-", input=snapshots.pack(newer), text=False)
    assert done.stdout == b"app;main;at1 1\napp;main;at6 1\n"
    done = perfsnap("convert", "-", input=snapshots.pack(newer, version=2), text=False, status=1)
    assert b"format version 2" in done.stderr and b"upgrade" in done.stderr


def test_a_pprof_cannot_name_far_more_frames_than_it_has_bytes():
    def field(number, body):
        size = len(body)
        length = [size] if size < 128 else [size & 127 | 128, size >> 7 & 127 | 128, size >> 14]
        return bytes([number << 3 | 2, *length]) + body

    head = field(6, b"") + field(6, b"f") + field(1, b"\x08\x01") + field(5, b"\x08\x01\x10\x01")
    deep = head + field(4, b"\x08\x01" + field(4, b"\x08\x01") * 4096)
    sample = field(2, b"\x08\x01\x10\x01")
    done = perfsnap("convert", "-", input=deep + sample * 100, text=False)
    assert done.stdout.endswith(b";f" * 4096 + b" 100\n")
    done = perfsnap("convert", "-", input=deep + sample * 50_000, text=False, status=1)
    assert b"limit of 8 frames for each byte" in done.stderr


def corpus_totals():
    if not CORPUS.is_dir():
        return [("absent", "")]
    with open(CORPUS / "MANIFEST.tsv") as manifest:
        rows = list(csv.DictReader(manifest, delimiter="\t"))
    return [(r["file"], r["totals"]) for r in rows if r["file"].startswith(("pprof/", "folded/"))]


@needs_corpus
@pytest.mark.parametrize(("name", "totals"), corpus_totals())
def test_public_files_give_their_totals_and_keep_them(tmp_path, name, totals):
    perfsnap("convert", CORPUS / name, "-o", tmp_path / "a.pb.gz")
    perfsnap("convert", tmp_path / "a.pb.gz", "-o", tmp_path / "a.snap")
    for value, total in (pair.split("=") for pair in totals.split(",")):
        text = perfsnap("convert", CORPUS / name, "--value", value).stdout
        assert sum(parse_folded(text).values()) == int(total), value
        assert perfsnap("convert", tmp_path / "a.snap", "--value", value).stdout == text
        assert perfsnap("convert", "-", input=text).stdout == text
