"""Who may talk to the collector, and how it starts."""

import gzip
import json
import signal
import ssl

import pytest

from support import fleet
from support.collector import EVER, Collector
from support.programs import COLLECTOR, perfsnap, run
from support.snapshots import Sample, encode

GUARDED = ["/metrics"] + [
    f"/api/v1/{name}"
    for name in ("status", "snapshots", "snapshot", "profile", "flamegraph", "timeline", "series")
]
OPEN = ["/healthz", "/", "/page.js", "/page.css", "/icon.svg"]


def make_certificate(folder, name):
    certificate, key = folder / f"{name}.crt", folder / f"{name}.key"
    flags = "-x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=collector -addext"
    files = ["-out", certificate, "-keyout", key]
    run("openssl", "req", *flags.split(), "subjectAltName=IP:127.0.0.1", *files)
    return certificate, key


def test_a_token_guards_all_data_and_can_be_replaced(tmp_path):
    with Collector(tmp_path, "--log-level", "debug", token="first-secret") as collector:
        data = encode(fleet.simple())
        for collector.token in (None, "first-secre", "first-secrets"):
            assert collector.upload(data).status == 401
            assert {collector.request(path).status for path in GUARDED} == {401}
            assert {collector.request(path).status for path in OPEN} == {200}
        collector.token = "first-secret"
        assert collector.upload(data).status == 201
        assert collector.folded("--since", EVER) == {("app", "main", "work"): 1}
        assert "401" in perfsnap("query", "--collector", collector.url, status=1).stderr

        collector.token_file.write_bytes(b"\xef\xbb\xbfsecond-secret\r\n")
        assert collector.upload(data).status == 401
        collector.token = "second-secret"
        assert collector.upload(data).status == 200
        assert "secret" not in collector.log


def test_without_a_token_other_sites_are_refused(tmp_path):
    with Collector(tmp_path, "--allow-host", "profiles.test") as collector:
        own = f"127.0.0.1:{collector.port}"
        for headers, allowed in [
            ({"Host": f"localhost:{collector.port}"}, True),
            ({"Host": "profiles.test"}, True),
            ({"Origin": f"http://{own}"}, True),
            ({"Host": "other.test"}, False),
            ({"Host": "localhost.other.test"}, False),
            ({"Origin": "http://other.test"}, False),
            ({"Origin": "http://127.0.0.1:1"}, False),
            ({"Origin": "null"}, False),
        ]:
            read = collector.request("/api/v1/status", headers=headers)
            write = collector.request("/api/v1/snapshots", encode(fleet.simple()), headers)
            assert (read.status, write.status) == ((200, 201) if allowed else (403, 403)), headers
        assert len(collector.snapshots()) == 3


def test_tls(tmp_path):
    certificate, key = make_certificate(tmp_path, "ours")
    flags = ["--tls-cert-file", certificate, "--tls-key-file", key]
    with Collector(tmp_path, *flags, token="secret", ca_file=certificate) as collector:
        assert collector.url.startswith("https://")
        snapshot = fleet.bulky(0, 300_000)
        collector.store(snapshot)
        assert collector.folded("--since", EVER) == fleet.stacks_of([snapshot])
        assert "certificate" in perfsnap("query", "--collector", collector.url, status=1).stderr

        def served():
            return ssl.get_server_certificate(("127.0.0.1", collector.port))

        first, renewed = certificate.read_text(), make_certificate(tmp_path, "renewed")
        renewed[0].replace(certificate)
        assert served() == first and "keeping the last certificate" in collector.log
        renewed[1].replace(key)
        assert served() == certificate.read_text() != first

    flags[-1] = make_certificate(tmp_path, "other")[1]
    done = run(COLLECTOR, "--listen", "127.0.0.1:0", "--data", tmp_path, *flags, status=1)
    assert "belong together" in done.stderr


def test_a_large_reply_is_compressed_for_those_who_accept_it(tmp_path):
    with Collector(tmp_path) as collector:
        collector.store(fleet.bulky(0, 50_000))

        def fetch(accepted, route="flamegraph", **more):
            headers = {"Accept-Encoding": accepted}
            return collector.request(f"/api/v1/{route}", headers=headers, since=EVER, **more)

        plain, packed = fetch("identity"), fetch("br, GZIP;q=0.5")
        assert packed.headers["Content-Encoding"] == "gzip"
        assert gzip.decompress(packed.body) == plain.body and len(packed.body) < len(plain.body)
        for reply in plain, fetch("gzip; q=0"), fetch("gzip", "profile", format="pprof"):
            assert reply.status == 200 and "Content-Encoding" not in reply.headers


def test_a_flood_of_labels_is_refused_but_many_wakers_are_not(tmp_path):
    with Collector(tmp_path) as collector:
        for key, status in ("request", 413), ("waker_tid", 201):
            snapshot = fleet.simple(count=0)
            snapshot.samples = [Sample(["f"], own_labels={key: str(i)}) for i in range(10_001)]
            reply = collector.upload(encode(snapshot))
            assert reply.status == status and (status == 201 or key in reply.text)


@pytest.mark.root
def test_listening_beyond_loopback_needs_a_token_or_an_opt_out(tmp_path):
    alone, everywhere = ["unshare", "--net"], ["--listen", "0.0.0.0:7447"]
    done = run(*alone, COLLECTOR, *everywhere, "--data", tmp_path / "data", status=2)
    assert "--admin-token-file" in done.stderr and "--allow-anonymous" in done.stderr
    with Collector(tmp_path, *everywhere, "--allow-anonymous", wrapper=alone):
        pass
    with Collector(tmp_path, *everywhere, token="secret", wrapper=alone) as collector:
        assert "in the clear" in collector.log


@pytest.mark.parametrize(
    ("flags", "status", "reason"),
    [
        (["--listen", "7447"], 2, "--listen"),
        (["--retention", "soon"], 2, "retention"),
        (["--retention-size", "1K"], 2, "retention-size"),
        (["--tls-key-file", "key"], 2, "go together"),
        (["--admin-token-file", "absent"], 1, "absent"),
        (["--token-file", "absent"], 2, "unknown flag --token-file"),
        (["--data", "/dev/null/data"], 1, "/dev/null"),
        (["--data", ""], 2, "--data"),
        (["--colour"], 2, "--colour"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, flags, status, reason):
    argv = [COLLECTOR, "--listen", "127.0.0.1:0", "--data", "data", *flags]
    assert reason in run(*argv, status=status, cwd=tmp_path).stderr


def test_the_variable_of_a_client_gives_its_token_no_role(tmp_path, monkeypatch):
    reader = tmp_path / "reader"
    reader.write_text("read-secret\n")
    monkeypatch.setenv("PERFSNAP_TOKEN_FILE", str(reader))
    with Collector(tmp_path, "--read-token-file", reader) as collector:
        collector.token = "read-secret"
        assert collector.upload(encode(fleet.simple())).status == 403
        assert "ignoring the unknown variable PERFSNAP_TOKEN_FILE" in collector.log


def test_a_port_that_is_taken_is_named(tmp_path):
    with Collector(tmp_path) as first:
        address = f"127.0.0.1:{first.port}"
        done = run(COLLECTOR, "--listen", address, "--data", tmp_path / "second", status=1)
        assert address in done.stderr and "in use" in done.stderr


def test_settings_come_from_variables_and_a_file(tmp_path):
    config = tmp_path / "collector.conf"
    config.write_bytes(b"\xef\xbb\xbf# Ours\r\nretention = 2d\r\nlog-format = json\r\n")
    wrapper = ["env", "PERFSNAP_RETENTION_SIZE=3GiB"]
    with Collector(tmp_path, "--config", config, wrapper=wrapper) as collector:
        assert collector.request("/healthz").text == "ok\n"
        collector.stop(signal.SIGINT)
    messages = [json.loads(line)["message"] for line in collector.log.splitlines()]
    assert f"keeping snapshots in {collector.data} for 2d, up to 3GiB" in messages
