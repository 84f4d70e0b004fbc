"""What the collector does with uploads: once each, durably, and within its disk."""

import concurrent.futures
import contextlib
import http.client
import itertools
import pathlib
import random
import shutil
import socket
import sqlite3
import struct
import subprocess
import time

import pytest
import zstandard

from support import fleet
from support.collector import EVER, Collector
from support.programs import COLLECTOR, ROOT, run, running, wait_for
from support.snapshots import HEADER, SECOND, Sample, Series, decode, encode, pack, to_message

MIB = 1 << 20


@pytest.fixture
def collector(tmp_path):
    with Collector(tmp_path) as started:
        yield started


@pytest.fixture(scope="module")
def empty(tmp_path_factory):
    """Shared by tests in which nothing may be stored."""
    with Collector(tmp_path_factory.mktemp("empty")) as started:
        yield started
        assert started.api("status")["snapshots"] == 0


def ids(collector):
    return [bytes.fromhex(entry["id"]) for entry in collector.snapshots()]


def folder_bytes(collector):
    return sum(path.stat().st_size for path in collector.data.iterdir())


def test_a_snapshot_is_stored_once_and_comes_back_unchanged(collector):
    snapshot = fleet.simple(count=3)
    data = encode(snapshot)
    assert [collector.upload(data).status for _ in range(3)] == [201, 200, 200]
    collector.restart()
    assert collector.upload(data).status == 200
    assert collector.upload(encode(fleet.simple(name="other", id=snapshot.id))).status == 200

    (entry,) = collector.snapshots()
    assert entry | {"received": 0} == {
        "id": snapshot.id.hex(),
        "kind": "regular",
        "host": "web1",
        "start": snapshot.start,
        "end": snapshot.end,
        "received": 0,
        "samples": 3,
        "bytes": len(data),
    }
    fetched, sent = decode(collector.request("/api/v1/snapshot", id=entry["id"]).body), decode(data)
    fetched.strings.sort()
    sent.strings.sort()
    assert fetched == sent
    assert collector.folded("--since", EVER) == {("app", "main", "work"): 3}
    assert collector.metric('uploads_total{result="duplicate"}') == 2


def test_rows_that_an_upload_repeats_make_one_stack(collector):
    snapshot = fleet.simple()
    snapshot.samples.append(Sample(["begin", "toil"], snapshot.start))
    message = to_message(snapshot)
    message.functions.name[2:] = message.functions.name[:2]
    assert collector.upload(pack(message)).status == 201
    assert collector.folded("--since", EVER) == {("app", "main", "work"): 2}
    assert len(collector.api("flamegraph", since=EVER)["nodes"]) == 4


def test_simultaneous_resends_count_once(collector):
    made = [fleet.simple(second) for second in range(10)]
    bodies = [encode(snapshot) for snapshot in made for _ in range(8)]
    with concurrent.futures.ThreadPoolExecutor(16) as pool:
        statuses = [reply.status for reply in pool.map(collector.upload, bodies)]
    for i in range(0, len(bodies), 8):
        assert sorted(statuses[i : i + 8]) == [200] * 7 + [201]
    assert ids(collector) == [snapshot.id for snapshot in made]


def test_nothing_acknowledged_is_lost_to_kill_9(collector):
    moments, seconds = random.Random(7), itertools.count()
    sent, acknowledged = [], set()

    def send_until_cut_off():
        with contextlib.suppress(OSError, http.client.HTTPException):
            while True:
                snapshot = fleet.bulky(next(seconds), 4000)
                sent.append(snapshot)
                assert collector.upload(encode(snapshot)).status == 201
                acknowledged.add(snapshot.id)

    for _ in range(6):
        goal = len(acknowledged) + moments.randrange(1, 25)
        with concurrent.futures.ThreadPoolExecutor(3) as pool:
            senders = [pool.submit(send_until_cut_off) for _ in range(3)]
            try:
                wait_for(lambda goal=goal: len(acknowledged) >= goal, "some uploads")
            finally:
                collector.kill()
        for sender in senders:
            sender.result()
        collector.start()
        assert acknowledged <= set(ids(collector))

    for snapshot in sent:
        if snapshot.id not in acknowledged:
            assert collector.upload(encode(snapshot)).status in (200, 201)
    assert collector.folded("--since", EVER) == fleet.stacks_of(sent)


def changed(**fields):
    message = to_message(fleet.simple())
    for name, value in fields.items():
        setattr(message, name, value)
    return pack(message)


def with_dangling_stack():
    message = to_message(fleet.simple())
    message.events[0].stack[0] = 1000
    return pack(message)


def with_flipped_bit():
    data = bytearray(encode(fleet.simple()))
    data[-10] ^= 1
    return bytes(data)


def framed(plain):
    return HEADER + struct.pack("<I", 1) + zstandard.compress(plain, 1)


def bomb():
    packer = zstandard.ZstdCompressor(level=1).compressobj(size=257 * MIB)
    return framed(b"")[:20] + b"".join(map(packer.compress, [bytes(MIB)] * 257)) + packer.flush()


BAD_UPLOADS = {
    "empty": (lambda: b"", 400, "not a perfsnap snapshot"),
    "folded text": (lambda: b"main;work 1\n", 400, "not a perfsnap snapshot"),
    "header alone": (lambda: encode(fleet.simple())[:20], 400, "cut short"),
    "cut": (lambda: encode(fleet.simple())[:-9], 400, "cut short or damaged"),
    "flipped bit": (with_flipped_bit, 400, "damaged"),
    "not protobuf": (lambda: framed(b"\xff" * 40), 400, "protobuf"),
    "dangling stack": (with_dangling_stack, 400, "snapshot"),
    "short id": (lambda: changed(id=b"abc"), 400, "16 bytes"),
    "zero id": (lambda: changed(id=bytes(16)), 400, "no id"),
    "no time": (lambda: changed(start_unix_ns=0, end_unix_ns=0), 400, "no time"),
    "backwards": (lambda: changed(end_unix_ns=1), 400, "ends before it starts"),
    "decompression bomb": (bomb, 413, "256MiB"),
    # The agent keeps this one until the collector has been upgraded.
    "later version": (lambda: pack(to_message(fleet.simple()), version=2), 503, "upgrade"),
}


@pytest.mark.parametrize("case", BAD_UPLOADS)
def test_a_bad_upload_is_refused_with_its_reason(empty, case):
    make, status, reason = BAD_UPLOADS[case]
    reply = empty.upload(make())
    assert (reply.status, reason in reply.text) == (status, True), reply.text
    assert ("Retry-After" in reply.headers) == (status == 503)


def begin_upload(collector, length):
    connection = socket.create_connection(("127.0.0.1", collector.port), timeout=60)
    connection.sendall(
        b"POST /api/v1/snapshots HTTP/1.1\r\nHost: localhost\r\n"
        b"Content-Length: %d\r\n\r\n" % length
    )
    return connection


def test_an_oversized_upload_is_refused_before_its_body(empty):
    with begin_upload(empty, 64 * MIB + 1) as connection:
        reply = http.client.HTTPResponse(connection)
        reply.begin()
        assert (reply.status, b"64MiB" in reply.read()) == (413, True)


def test_an_unfinished_upload_stores_nothing_and_holds_up_no_other(collector):
    stalled, other = encode(fleet.simple(0)), fleet.simple(1)
    with contextlib.ExitStack() as connections:
        for _ in range(8):
            connections.enter_context(begin_upload(collector, len(stalled) + 1)).sendall(stalled)
        collector.store(other)
    assert ids(collector) == [other.id]


def test_copies_are_kept_but_left_out_of_totals(collector):
    copy = fleet.simple(count=5, kind=1)
    collector.store(fleet.simple(count=5), copy)
    assert collector.folded("--since", EVER) == {("app", "main", "work"): 5}
    assert [entry["id"] for entry in collector.snapshots("copy")] == [copy.id.hex()]


def test_extreme_numbers_spoil_no_query(collector):
    edge = 2**62 - 1
    for _ in range(3):
        snapshot = fleet.simple(losses={"lost_records": 2**63}, gaps=[("x", fleet.T0, -edge)])
        snapshot.end = edge
        snapshot.samples.append(Sample(["heavy"], fleet.T0, weight=2**61 + 2**60))
        snapshot.samples.append(Sample(["early"], -SECOND))
        values = [1e308, 1e308, float("nan"), float("-inf")]
        snapshot.series = [Series("s", "count", {}, [(fleet.T0, value) for value in values])]
        collector.store(snapshot)
    for route, more in [
        ("flamegraph", {}),
        ("profile", {}),
        ("timeline", {}),
        ("series", {}),
        ("series", {"step": "1s"}),
    ]:
        reply = collector.request(f"/api/v1/{route}", since=EVER, **more)
        assert reply.status in (200, 422), reply.text
    collector.store(fleet.simple(5, "fine"))
    assert collector.folded("--since", fleet.at(5)) == {("app", "main", "fine"): 1}


def test_old_snapshots_are_removed_and_their_space_given_back(tmp_path):
    with Collector(tmp_path) as collector:
        collector.store(*(fleet.bulky(second, 200_000) for second in range(15)))
        collector.restart()
        assert len(ids(collector)) == 15  # Age counts from arrival, whatever a host's clock says.
        assert (collector.data / "perfsnap.db").stat().st_size > 3_000_000
        collector.flags += ["--retention", "1s"]
        collector.restart()
        wait_for(lambda: not ids(collector), "retention")
        wait_for(lambda: (collector.data / "perfsnap.db").stat().st_size < 100_000, "shrinking")
        assert collector.metric('removed_snapshots_total{reason="age"}') == 15


def test_the_size_limit_keeps_the_newest(tmp_path):
    made = [fleet.bulky(second, 50_000) for second in range(80)]
    with Collector(tmp_path, "--retention-size", "2MiB") as collector:
        for snapshot in made:
            collector.store(snapshot)
            assert folder_bytes(collector) < 2.5 * MIB
        kept = ids(collector)
        assert len(kept) > 30 and kept == [snapshot.id for snapshot in made[-len(kept) :]]
        reply = collector.upload(encode(fleet.bulky(99, 1_100_000)))
        assert (reply.status, "2MiB" in reply.text) == (413, True)

        collector.flags = ["--retention-size", "1MiB"]
        collector.restart()
        wait_for(lambda: collector.api("status")["bytes"] <= MIB, "the lower limit")
        assert ids(collector)[-10:] == kept[-10:]


@pytest.mark.root
def test_a_full_disk_defers_uploads_and_then_recovers(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    script = 'mount -t tmpfs -o size=8m none "$0" && echo && exec sleep 600'
    with running("unshare", "-m", "sh", "-c", script, disk, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline()
        filler = pathlib.Path(f"/proc/{holder.pid}/root{disk}/filler")
        wrapper = ["nsenter", "--mount", "--root", "--target", holder.pid]
        with Collector(tmp_path, data=disk / "data", wrapper=wrapper) as collector:
            first, second = fleet.simple(0), fleet.bulky(1, 50_000)
            collector.store(first)
            with pytest.raises(OSError, match="No space"):
                filler.write_bytes(bytes(8 * MIB))

            for interrupt in (lambda: None, collector.stop, collector.kill):
                interrupt()
                if not collector.process:
                    collector.start()
                reply = collector.upload(encode(second))
                assert (reply.status, "disk is full" in reply.text) == (503, True)
                assert "Retry-After" in reply.headers
                assert collector.api("status")["full"]
                assert collector.upload(encode(first)).status == 200
                assert collector.folded("--since", EVER) == fleet.stacks_of([first])

            filler.unlink()
            collector.store(second)
            assert not collector.api("status")["full"]
            assert ids(collector) == [first.id, second.id]


def test_a_database_of_schema_1_still_opens(tmp_path):
    """It holds fleet.varied(), its rollups, a named snapshot and a pause. It must never change."""
    shutil.copytree(ROOT / "tests/data/collector-schema-1", tmp_path / "data")
    with Collector(tmp_path, "--retention", "36500d") as collector:
        entries = collector.snapshots()
        assert [entry["host"] for entry in entries] == ["web1", "web2"] * 3
        expected = (tmp_path / "data/expected.folded").read_text()
        flags = ["--since", EVER, "--event", "all", "--group-by", "host,event", "--value", "period"]
        assert collector.query(*flags).stdout == expected
        assert collector.metric('pieces_read_total{kind="rollup"}') == 2
        assert collector.named()["kept"]["reason"] == "a page"
        assert collector.folded("--name", "kept") == {("app", "main", "work"): 3}
        (pause,) = collector.api("pauses")["pauses"]
        assert (pause["select"], pause["reason"]) == ('{region="eu"}', "an upgrade")
        assert len(collector.api("series", since=EVER)["series"]) == 2
        assert len(collector.api("series", since=EVER, step="1h")["series"]) == 2
        again = collector.request("/api/v1/snapshot", id=entries[0]["id"]).body
        assert collector.upload(again).status == 200
        collector.store(fleet.simple(start=time.time_ns()))


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("PRAGMA application_id = 0x70736e70; PRAGMA user_version = 999", "run a newer collector"),
        ("CREATE TABLE recipes (name)", "another program's database"),
        (None, "not a database"),
    ],
)
def test_a_database_that_is_not_understood_is_left_alone(tmp_path, script, reason):
    path = tmp_path / "perfsnap.db"
    if script:
        with contextlib.closing(sqlite3.connect(path)) as database:
            database.executescript(script)
    else:
        path.write_text("some notes\n" * 100)
    before = path.read_bytes()
    done = run(COLLECTOR, "--listen", "127.0.0.1:0", "--data", tmp_path, status=1)
    assert reason in done.stderr and str(path) in done.stderr
    assert path.read_bytes() == before


def test_a_backup_of_a_running_collector_restores(collector, tmp_path):
    snapshot = fleet.simple()
    collector.store(snapshot)
    restored = Collector(tmp_path / "restored")
    restored.data.mkdir()
    with contextlib.closing(sqlite3.connect(collector.data / "perfsnap.db")) as database:
        database.execute("VACUUM INTO ?", [str(restored.data / "perfsnap.db")])
    with restored:
        assert ids(restored) == [snapshot.id]
        assert restored.upload(encode(snapshot)).status == 200


def test_a_damaged_row_costs_only_itself_and_is_reported(collector):
    collector.store(fleet.simple(0, "damaged"), fleet.simple(1, "sound"))
    collector.stop()
    with contextlib.closing(sqlite3.connect(collector.data / "perfsnap.db")) as database, database:
        database.execute("UPDATE file SET data = substr(data, 1, 40) WHERE seq = 1")
    collector.start()
    done = collector.query("--since", EVER)
    assert done.stdout == "app;main;sound 1\n"
    assert "unreadable_snapshots 1" in done.stderr


def test_damaged_stacks_and_rollups_cost_no_sample(tmp_path):
    with Collector(tmp_path, "--rollup-delay", "10ms") as collector:
        collector.store(fleet.simple(0, "damaged"))
        collector.store(fleet.simple(1, "sound"))
        wait_for(lambda: collector.metric("rollups_made_total") >= 4, "rollups")
        collector.stop()
        path = collector.data / "perfsnap.db"
        with contextlib.closing(sqlite3.connect(path)) as database, database:
            database.execute("UPDATE chunk SET data = substr(data, 1, 20) WHERE number = 1")
            database.execute("UPDATE rollup SET stacks = substr(stacks, 1, 20)")
        done = collector.start().query("--since", EVER)
        assert done.stdout == "app;[unknown] 1\napp;[unknown];sound 1\n"
        assert "unreadable_stacks 1" in done.stderr
        collector.store(fleet.simple(2, "later"))
        assert collector.folded("--since", fleet.at(2)) == {("app", "main", "later"): 1}


def test_the_data_folder_is_private_and_has_one_collector(collector):
    done = run(COLLECTOR, "--listen", "127.0.0.1:0", "--data", collector.data, status=1)
    assert "another collector is using" in done.stderr
    for path in [collector.data, *collector.data.iterdir()]:
        assert path.stat().st_mode & 0o077 == 0, path
