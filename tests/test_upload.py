"""`perfsnap upload`."""

import csv
import http.server
import json
import threading

import pytest

from support import fleet
from support.collector import EVER, Collector
from support.fleet import T0
from support.programs import CORPUS, needs_corpus, parse_folded, perfsnap
from support.pyroscope import pprof
from support.snapshots import MS, SECOND, encode


@pytest.fixture(scope="module")
def collector(tmp_path_factory):
    with Collector(tmp_path_factory.mktemp("upload"), token="secret") as running:
        yield running


def upload(collector, *arguments, **options):
    flags = ["--collector", collector.url, *collector.client_flags]
    return perfsnap("upload", *arguments, *flags, **options).stderr


def folded(collector, select, **parameters):
    reply = collector.request("/api/v1/profile", since=EVER, select=select, **parameters)
    assert reply.status == 200, reply.text
    return reply.text


def test_folded_text_ends_now_and_counts_once(collector):
    text = "nginx;main;a 3\nnginx;main;b 1\n"
    first = upload(collector, "-", "--label", "host=one", input=text)
    assert "at 100 Hz" in first and "standard input: stored" in first
    assert "already stored" in upload(collector, "-", "--label", "host=one", input=text)
    assert collector.query("{service=nginx,host=one}", "-f", "folded").stdout == text


def test_labels_times_and_types_can_be_given(collector):
    flags = ["--label", "host=two", "--label", "process=job", "--start", fleet.at(60)]
    upload(collector, "-", *flags, "--duration", "4s", "--frequency", "50", input="main;a 400\n")
    upload(collector, "-", *flags, "--type", "alloc_space", input="main;b 4096\n")
    assert folded(collector, "host=two") == "job;main;a 400\n"
    assert folded(collector, "service=job", event="alloc_space") == "job;main;b 4096\n"
    window = {"since": fleet.at(59), "until": fleet.at(65), "select": "host=two"}
    events = {
        e["name"]: e["weights"] for e in collector.api("timeline", step="1s", **window)["events"]
    }
    assert events["cpu-clock"] == [0, *[2 * SECOND] * 4, 0]


def test_a_folder_of_every_kind(collector, tmp_path):
    regular, merged = fleet.simple(0, "agent", host="three"), fleet.simple(1, "saved", host="three")
    collector.store(regular)
    (tmp_path / "a.snap").write_bytes(encode(regular))
    perfsnap("convert", "-", "-o", tmp_path / "b.snap", input=encode(merged), text=False)
    profile = pprof([("main;go", [2, 20 * MS], {"host": "three"})], start=T0, program="/bin/app")
    (tmp_path / "c.pb.gz").write_bytes(profile)
    (tmp_path / "d.folded").write_text("app;good 1\napp;good 2\napp;cut")
    for new in 2, 0:
        said = upload(collector, tmp_path, status=1)
        assert said.count(": stored") == new and "d.folded: not sent" in said
    assert folded(collector, "host=three") == "app;main;agent 1\napp;main;go 2\napp;main;saved 1\n"
    assert [s["host"] for s in collector.snapshots()].count("three") == 3

    assert "cannot change" in upload(collector, tmp_path / "a.snap", "--start", "1h", status=1)
    upload(collector, tmp_path / "a.snap", tmp_path / "c.pb.gz", "--name", "baseline")
    assert collector.named()["baseline"]["samples"] == 3
    assert parse_folded(folded(collector, "host=three")).total() == 4


def test_gprofilers_folder_gives_its_host_times_and_rate(collector, tmp_path):
    header = {"start_time": "2026-01-01T00:02:00", "end_time": "2026-01-01T00:03:00"}
    header |= {"metadata": {"hostname": "four", "run_arguments": {"frequency": 10}}}
    header |= {"application_metadata_enabled": True}
    (tmp_path / "profile_1.col").write_text(f"# {json.dumps(header)}\n0;web;java;run 600\n")
    (tmp_path / "profile_1.html").write_text("<html>")
    (tmp_path / "last_profile.col").symlink_to("profile_1.col")
    (tmp_path / "last_flamegraph.html").symlink_to("profile_1.html")
    assert perfsnap("convert", tmp_path).stdout == "java;run 600\n"
    said = upload(collector, tmp_path)
    assert said.count("\n") == 1 and "from 2026-01-01T00:02:00.000Z for 1m" in said
    assert (
        folded(collector, "host=four,container=web", value="period") == f"java;run {60 * SECOND}\n"
    )

    (tmp_path / "a.snap").write_bytes(encode(fleet.simple()))
    assert perfsnap("convert", tmp_path).stdout == "app;main;work 1\n"


@pytest.mark.slow
@needs_corpus
def test_public_files_keep_their_totals(collector):
    with open(CORPUS / "MANIFEST.tsv") as manifest:
        rows = list(csv.DictReader(manifest, delimiter="\t"))
    for row in (row for row in rows if row["file"].startswith(("pprof/", "folded/"))):
        upload(collector, CORPUS / row["file"], "--label", f"file={row['file']}")
        for value, total in (pair.split("=") for pair in row["totals"].split(",")):
            text = folded(collector, f"file={row['file']}", value=value)
            assert parse_folded(text).total() == int(total), row["file"]

    recording = CORPUS / "perfdata/pdc-with-callchain.data"
    assert ": stored" in upload(collector, recording, "--label", "file=recording")
    assert "already stored" in upload(collector, recording, "--label", "file=recording")
    expected = perfsnap("convert", recording, "--value", "period").stdout
    assert folded(collector, "file=recording", value="period") == expected


def test_mistakes_are_named(collector):
    def said(*flags, status):
        return perfsnap("upload", *flags, input="a 1\n", status=status).stderr

    assert "name a file" in said("--collector", collector.url, status=2)
    assert "PERFSNAP_COLLECTOR" in said("-", status=2)
    assert "KEY=VALUE" in said("-", "--collector", collector.url, "--label", "web1", status=2)
    assert "--token-file" in said("-", "--collector", collector.url, status=1)


def test_a_busy_collector_is_tried_again_with_the_same_bytes():
    bodies = []

    class Busy(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(429 if len(bodies) == 1 else 201)
            self.send_header("Content-Length", "0")
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Busy) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        perfsnap("upload", "-", "--collector", url, input="a 1\n")
        server.shutdown()
    assert len(bodies) == 2 and bodies[0] == bodies[1]
