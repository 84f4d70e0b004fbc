"""Delivery from the real agent to the real collector, through faults, proxies and TLS."""

import collections
import contextlib
import email.utils
import itertools
import shutil
import socket
import ssl
import time

import pytest

from support.certificates import make_identity
from support.collector import Collector
from support.delivery import Sender, assert_accounted
from support.front import HANG, LOSE_REPLY, RESET, Answer, Front
from support.programs import wait_for

pytestmark = [pytest.mark.perf, pytest.mark.no_dwarf]

DELIVERED, FAILURES = "delivered_snapshots_total", "delivery_failures_total"
HTML = {"Content-Type": "text/html"}


@pytest.fixture(autouse=True)
def no_proxy_variables(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.fixture
def collector(tmp_path):
    with Collector(tmp_path / "collector") as started:
        yield started


@pytest.fixture
def authority(tmp_path):
    return make_identity(tmp_path, "authority")


@pytest.fixture
def secure_collector(tmp_path, authority):
    certificate, key = make_identity(tmp_path, "collector", authority)
    flags = ("--tls-cert-file", certificate, "--tls-key-file", key)
    with Collector(tmp_path / "collector", *flags, ca_file=authority.certificate) as started:
        yield started


def play(front, faults):
    """Gives each fault to one upload, and waits until all are used. None passes one on."""
    left = collections.deque(faults)
    front.fault = lambda upload: left.popleft() if left else None
    wait_for(lambda: not left, "the faults to be used")


@pytest.mark.slow
def test_passing_faults_lose_nothing(tmp_path, collector):
    with Front(collector) as elsewhere, Front(collector) as front:
        faults = [Answer(status) for status in (401, 403, 404, 408, 429, 500, 502, 503, 504, 507)]
        faults += [
            HANG,
            Answer(200, HTML, b"<title>Sign in</title>"),
            Answer(400, HTML, b"The plain HTTP request was sent to HTTPS port"),
            Answer(307, {"Location": elsewhere.url + "/api/v1/snapshots"}),
            Answer(500, body=b"\xff\x1b[2J" * 2_000_000),
        ]
        with Sender(tmp_path, front.url, "--upload-timeout", "2s") as agent:
            play(front, [each for fault in faults for each in (fault, None)])
            assert agent.count(FAILURES) >= len(faults)
            # libcurl itself tries once more when a connection that it has used before is reset.
            play(front, [RESET, RESET, None, LOSE_REPLY, LOSE_REPLY, None])
            assert agent.count(FAILURES) >= len(faults) + 2
            agent.finish()
    assert "cannot upload" in agent.log and "answers again" in agent.log
    assert "\x1b" not in agent.log and not elsewhere.uploads
    assert collector.metric('uploads_total{result="duplicate"}') >= 1
    assert assert_accounted(agent, collector) == []


def test_a_slow_collector_gets_everything_over_one_connection(tmp_path, collector):
    front = Front(collector, lambda upload: time.sleep(0.3))
    with front, Sender(tmp_path, front.url) as agent:
        wait_for(lambda: agent.count("spool_snapshots") >= 5, "a backlog")
        front.heal()
        agent.finish()
    assert len(front.uploads) == len(agent.made())
    assert len({upload.port for upload in front.uploads}) == 1
    assert assert_accounted(agent, collector) == []


def test_refused_snapshots_are_counted_and_never_sent_again(tmp_path, collector):
    def refuse(upload):
        if len(refused) < 4:
            refused.append(upload.id)
            upload.body = upload.body[:-5]  # The fourth is for the collector itself to refuse.
            return [Answer(400), Answer(413), Answer(422), None][len(refused) - 1]

    refused = []
    with Front(collector, refuse) as front, Sender(tmp_path, front.url) as agent:
        wait_for(lambda: agent.dropped("refused") == 4, "the refusals")
        agent.finish(status=1)
    assert front.uploads[3].status == 400 and "refused for good" in agent.log
    assert len(front.uploads) == len(agent.made())
    assert sorted(assert_accounted(agent, collector)) == sorted(refused)


@pytest.mark.slow
def test_pauses_grow_and_retry_after_is_obeyed(tmp_path, collector):
    # By the server's clock, which is years behind.
    dated = {
        "Date": email.utils.formatdate(1e9, usegmt=True),
        "Retry-After": email.utils.formatdate(1e9 + 1, usegmt=True),
    }
    faults = [Answer(429, {"Retry-After": "1"}), None, Answer(503, dated), None]
    faults += [Answer(500)] * 3 + [None]
    with Front(collector) as front, Sender(tmp_path, front.url) as agent:
        play(front, faults)
        agent.finish()
    pauses = [b.time - a.time for a, b in itertools.pairwise(front.uploads) if not a.status]
    assert all(
        pause >= least for pause, least in zip(pauses, [1, 1, 1 / 8, 1 / 4, 1 / 2], strict=True)
    )
    assert assert_accounted(agent, collector) == []


def test_a_snapshot_that_always_fails_holds_up_no_other(tmp_path, collector):
    def fail_the_first(upload):
        return Answer(500) if not front.uploads or upload.id == front.uploads[0].id else None

    with Front(collector, fail_the_first) as front, Sender(tmp_path, front.url) as agent:
        wait_for(lambda: agent.count(FAILURES) >= 3, "three attempts")
        agent.wait_for_more(DELIVERED, 3)
        assert front.uploads[0].id not in {entry["id"] for entry in collector.snapshots()}
        front.heal()
        agent.finish()
    assert assert_accounted(agent, collector) == []


# Loopback is reached directly unless no_proxy is set, so these set it to another name.
@pytest.mark.parametrize(
    ("variable", "others", "proxied"),
    [
        ("http_proxy", {"no_proxy": "elsewhere.invalid"}, True),
        ("HTTP_PROXY", {"NO_PROXY": "elsewhere.invalid"}, True),
        ("ALL_PROXY", {"no_proxy": "elsewhere.invalid"}, True),
        ("http_proxy", {"no_proxy": "elsewhere.invalid,127.0.0.0/8"}, False),
        ("http_proxy", {}, False),
    ],
)
def test_proxy_variables(tmp_path, collector, variable, others, proxied):
    with Front(collector) as proxy:
        env = {variable: proxy.url.replace("//", "//user:sesame@"), **others}
        with Sender(tmp_path, collector.url, env=env) as agent:
            agent.finish()
    assert len(proxy.uploads) == proxied * len(agent.made())
    for upload in proxy.uploads:
        assert upload.target == collector.url + "/api/v1/snapshots"
        assert upload.headers["Proxy-Authorization"] == "Basic dXNlcjpzZXNhbWU="
    assert "sesame" not in agent.log
    assert assert_accounted(agent, collector) == []


def test_https_is_tunnelled_through_a_proxy(tmp_path, secure_collector, authority):
    with Front(None, tunnel_port=secure_collector.port) as proxy:
        env = {"HTTPS_PROXY": proxy.url, "no_proxy": "elsewhere.invalid"}
        trust = ("--ca-file", authority.certificate)
        with Sender(tmp_path, secure_collector.url, *trust, env=env) as agent:
            agent.finish()
    assert set(proxy.tunnels) == {f"127.0.0.1:{secure_collector.port}"}
    assert assert_accounted(agent, secure_collector) == []


def test_snapshots_wait_until_the_collectors_authority_is_trusted(
    tmp_path, secure_collector, authority
):
    trusted = make_identity(tmp_path, "stranger").certificate
    with Sender(tmp_path, secure_collector.url, "--ca-file", trusted) as agent:
        agent.wait_for_log("(see --ca-file)")
        assert not secure_collector.snapshots()
        # As saved on Windows.
        text = authority.certificate.read_bytes().replace(b"\n", b"\r\n")
        trusted.write_bytes(b"\xef\xbb\xbf" + text)
        agent.finish()
    assert assert_accounted(agent, secure_collector) == []


def test_a_client_certificate_can_be_replaced(tmp_path, collector, authority):
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=authority.certificate)
    tls.verify_mode = ssl.CERT_REQUIRED
    tls.load_cert_chain(*make_identity(tmp_path, "ingress", authority))
    shown = make_identity(tmp_path, "shown", make_identity(tmp_path, "stranger"))
    flags = ["--ca-file", authority.certificate]
    flags += ["--cert-file", shown.certificate, "--key-file", shown.key]
    with Front(collector, tls=tls) as front, Sender(tmp_path, front.url, *flags) as agent:
        agent.wait_for_log("cannot upload")
        assert not front.uploads
        # Unless the server's reset overtook its alert.
        assert "(see --cert-file)" in agent.log or " alert " not in agent.log
        for good, path in zip(make_identity(tmp_path, "node", authority), shown, strict=True):
            shutil.copy(good, path)
        agent.finish()
    assert assert_accounted(agent, collector) == []


@pytest.mark.slow
def test_a_silent_http2_connection_is_given_up(tmp_path, authority):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*make_identity(tmp_path, "server", authority))
    tls.set_alpn_protocols(["h2"])
    empty_settings = bytes([0, 0, 0, 4, 0, 0, 0, 0, 0])
    flags = ("--ca-file", authority.certificate, "--upload-timeout", "1s")
    with socket.create_server(("127.0.0.1", 0)) as listener, contextlib.ExitStack() as held:
        listener.settimeout(10)
        url = f"https://127.0.0.1:{listener.getsockname()[1]}"
        with Sender(tmp_path, url, *flags, "--drain-timeout", "0") as agent:
            for _ in range(4):  # An agent uses up to three at once.
                peer = held.enter_context(tls.wrap_socket(listener.accept()[0], server_side=True))
                assert peer.selected_alpn_protocol() == "h2"
                peer.sendall(empty_settings)
            assert "no answer for 1s" in agent.log


def test_a_token_can_change_at_both_ends(tmp_path):
    token_file = tmp_path / "token"
    token_file.write_text("first-secret\n")
    with Collector(tmp_path / "collector", token="first-secret") as collector:
        with Sender(tmp_path, collector.url, "--token-file", token_file) as agent:
            agent.wait_for_more(DELIVERED)
            token_file.unlink()
            agent.wait_for_log("keeping the last token")
            agent.wait_for_more(DELIVERED)
            collector.token = "second-secret"
            collector.token_file.write_text(collector.token)
            agent.wait_for_log("(see --token-file)")
            token_file.write_bytes(b'\xef\xbb\xbf"second-secret"\r\n')
            agent.finish()
        assert "-secret" not in agent.log + collector.log
        assert assert_accounted(agent, collector) == []
