"""The reader of perf.data: what perf writes in each of its modes, and what is left of it."""

import csv
import json
import random
import re
import signal
import subprocess

import pytest

from support.perfdata import Recording, folded
from support.programs import CORPUS, needs_corpus, parse_folded, perfsnap, run, running, wait_for
from support.spin import record

PID = 5_000_001


def corpus_files():
    if not CORPUS.is_dir():
        return [pytest.param(None, None, id="absent")]
    with (CORPUS / "MANIFEST.tsv").open() as manifest:
        rows = list(csv.DictReader(manifest, delimiter="\t"))
    return [
        pytest.param(CORPUS / row["file"], row["totals"], id=row["file"])
        for row in rows
        if row["file"].startswith("perfdata/")
    ]


def total(*arguments):
    return sum(folded(*arguments, "--event", "all").values())


def perfs_count(path):
    return len(run("perf", "script", "-G", "-F", "tid", "-i", path).stdout.splitlines())


@needs_corpus
@pytest.mark.parametrize(("path", "totals"), corpus_files())
def test_the_corpus_gives_its_totals(path, totals):
    info = json.loads(perfsnap("info", "--json", path).stdout)
    period = sum(event["period"] for event in info["events"])
    assert f"samples={info['samples']},period={period}" == totals
    assert total(path) == info["samples"]


@pytest.mark.perf
@pytest.mark.parametrize(
    "flags",
    [
        "-g -z",
        "-g --buildid-mmap",
        "-g -k mono -e task-clock -e page-faults",
        "-g -e {task-clock,page-faults}:S -s",
        "--call-graph=dwarf -z -d --sample-cpu --all-cgroups",
        "--no-buildid",
    ],
)
def test_each_mode_of_perf_gives_perfs_count_and_the_name(spinners, tmp_path, flags):
    path = record(tmp_path / "perf.data", spinners / "a", 60, flags=flags.split())
    stats = run("perf", "report", "--stats", "-i", path).stdout
    assert total(path) == int(re.search(r"SAMPLE events: +(\d+)", stats)[1])
    stacks = folded(path)
    assert max(stacks, key=stacks.get).endswith(";hot_a")


@pytest.mark.perf
def test_a_pipe_is_read_from_standard_input(spinners):
    command = ["perf", "record", "-q", "-g", "-e", "cpu-clock", "-o", "-", spinners / "a", 60]
    data = run(*command, text=False).stdout
    stacks = parse_folded(perfsnap("convert", "-", input=data, text=False).stdout.decode())
    assert stacks.most_common(1)[0][0][-2:] == ("main", "hot_a")


@pytest.mark.perf
def test_the_folder_of_a_threaded_perf_is_one_recording(spinners, tmp_path):
    path = record(tmp_path / "perf.data", spinners / "a", 60, flags=["-g", "--threads"])
    stacks = folded(path)
    assert sum(stacks.values()) == perfs_count(path)
    assert max(stacks, key=stacks.get).endswith(";main;hot_a")
    assert "name the whole folder" in perfsnap("convert", path / "data", status=1).stderr


@pytest.mark.perf
def test_the_file_of_a_killed_perf_gives_what_it_holds(spinners, tmp_path):
    path = tmp_path / "perf.data"
    flags = ["-q", "-g", "-e", "cpu-clock", "-m", "8", "-o", path]
    with (
        running(spinners / "a", 60000) as spinner,
        running("perf", "record", *flags, "-p", spinner.pid, stderr=subprocess.DEVNULL) as perf,
    ):
        wait_for(lambda: path.exists() and path.stat().st_size > 60000, "samples")
        perf.send_signal(signal.SIGKILL)
        perf.wait()
        done = perfsnap("convert", path, "--symfs", "/", status=1)
    assert "did not finish" in done.stderr and "offset" in done.stderr
    assert ";main;hot_a " in done.stdout


def recording_of(samples):
    r = Recording(host="example")
    r.comm(PID, "p")
    for i in range(samples):
        r.sample(PID, 0x1000 + i)
    return r


def test_a_cut_file_gives_the_samples_before_the_cut(tmp_path):
    r, path = recording_of(50), tmp_path / "cut"
    data, size = r.encode(), len(r.records[-1])
    first = data.index(r.records[1])
    for cut in [8, 50, 104, 200, first, first + 1, first + 10 * size, first + 10 * size + 9]:
        path.write_bytes(data[:cut])
        done = perfsnap("convert", path, status=1)
        assert re.search(r"offset \d+", done.stderr), (cut, done.stderr)
        assert sum(parse_folded(done.stdout).values()) == max(cut - first, 0) // size
    path.write_bytes(data[:-5])
    done = perfsnap("convert", path, status=1)
    assert "all samples were read" in done.stderr and done.stdout.endswith(" 50\n")


def test_reading_goes_on_past_damage(tmp_path):
    r = recording_of(50)
    offset = r.encode().index(r.records[20])
    r.records[20] = bytes(len(r.records[20]))
    done = perfsnap("convert", r.write(tmp_path / "perf.data"), status=1)
    assert f"offset {offset}:" in done.stderr
    assert sum(parse_folded(done.stdout).values()) == 49


def test_a_sample_that_overruns_its_record_is_passed_over(tmp_path):
    r = recording_of(5)
    offset = r.encode().index(r.records[3])
    r.records[3] = r.records[3][:40] + b"\xff" * 8 + r.records[3][48:]  # The chain's length.
    done = perfsnap("convert", r.write(tmp_path / "perf.data"), status=1)
    assert f"offset {offset}:" in done.stderr and done.stdout.endswith(" 4\n")


@pytest.mark.parametrize(("samples", "status"), [(3, 0), (0, 1)])
def test_unknown_records_are_never_an_empty_success(tmp_path, samples, status):
    r = recording_of(samples)
    r.raw(99, bytes(24))
    done = perfsnap("convert", r.write(tmp_path / "perf.data"), status=status)
    assert "unknown" in done.stderr
    assert sum(parse_folded(done.stdout).values()) == samples


@needs_corpus
def test_seeded_damage_to_the_corpus_never_crashes(tmp_path):
    generator = random.Random(2)
    for source in sorted((CORPUS / "perfdata").iterdir()):
        if source.stat().st_size > 400_000:
            continue
        folder = tmp_path / source.name
        folder.mkdir()
        for copy in range(12):
            data = bytearray(source.read_bytes())
            for _ in range(generator.choice([1, 4, 60])):
                at = generator.randrange(8, generator.choice([400, len(data)]))
                data[at : at + 2] = generator.choice([b"\0\0", b"\xff\xff", generator.randbytes(2)])
            (folder / str(copy)).write_bytes(data[: generator.choice([len(data), at + 8])])
        assert perfsnap("convert", folder, status=None).returncode in (0, 1)
