"""Tokens for each role, their rotation, and signing in."""

import hashlib
import hmac
import http.client
import json
import time

import pytest

from support import fleet
from support.collector import Collector
from support.snapshots import encode

ROLES = ("read", "upload", "trigger")
# A request for each role, and its status once it is let in.
PROBES = {
    "read": ("GET", "/api/v1/status", 200),
    "upload": ("POST", "/api/v1/snapshots", 400),
    "trigger": ("DELETE", "/api/v1/named?name=none", 404),
}


def role_flags(folder, roles=ROLES):
    for role in roles:
        (folder / role).write_text(f"{role}-secret\n")
    return [part for role in roles for part in (f"--{role}-token-file", folder / role)]


@pytest.fixture(scope="module")
def collector(tmp_path_factory):
    folder = tmp_path_factory.mktemp("roles")
    (folder / "all").write_text("all-secret\n")
    flags = [*role_flags(folder), "--admin-token-file", folder / "all", "--log-level", "debug"]
    with Collector(folder, *flags) as running:
        yield running
    assert "secret" not in running.log


def send(collector, method, path, headers=None, body=b""):
    connection = http.client.HTTPConnection("127.0.0.1", collector.port, timeout=60)
    connection.request(method, path, body, headers or {})
    reply = connection.getresponse()
    reply.text = reply.read().decode()
    connection.close()
    return reply


def allowed(collector, headers, refusal=403):
    """The roles that the headers give, which /session must agree with."""
    roles = set()
    for role, (method, path, status) in PROBES.items():
        reply = send(collector, method, path, headers)
        assert reply.status in (status, refusal), reply.text
        roles |= {role} if reply.status == status else set()
    session = json.loads(send(collector, "GET", "/api/v1/session", headers).text)
    assert {role for role in ROLES if session[role]} == roles
    return roles


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def sign_in(collector, token, headers=None):
    reply = send(collector, "POST", "/api/v1/session", headers, token.encode())
    assert reply.status == 200, reply.text
    lines = reply.headers.get_all("Set-Cookie")
    assert all("HttpOnly" in line and "SameSite=Strict" in line for line in lines)
    assert not any(token.strip() in line for line in lines)
    return {"Cookie": "; ".join(line.split(";")[0] for line in lines)}


def test_each_token_has_only_its_role(collector):
    for role in ROLES:
        assert allowed(collector, bearer(f"{role}-secret")) == {role}
    assert allowed(collector, bearer("all-secret")) == set(ROLES)
    for headers in {}, bearer("read-secre"), bearer(""):
        assert allowed(collector, headers, refusal=401) == set()
    reply = collector.request("/api/v1/snapshots", encode(fleet.simple()), bearer("read-secret"))
    assert reply.status == 403 and "--upload-token-file" in reply.text


def test_a_role_without_a_file_is_closed_unless_it_is_opened(tmp_path):
    flags = role_flags(tmp_path, ["upload", "trigger"])
    with Collector(tmp_path, *flags) as collector:
        assert allowed(collector, {}, refusal=401) == set()
        assert "nobody may read" in collector.log
    with Collector(tmp_path, *flags, "--allow-anonymous") as collector:
        assert allowed(collector, {}, refusal=401) == {"read"}
        assert collector.request("/api/v1/status", headers={"Host": "other.test"}).status == 403
        assert "anyone may read" in collector.log


def test_rotation_has_no_gap_and_ends_sessions(tmp_path):
    with Collector(tmp_path, *role_flags(tmp_path)) as collector:
        old, new, session = bearer("read-secret"), bearer("new"), sign_in(collector, "read-secret")

        def statuses():
            return [send(collector, "GET", "/metrics", h).status for h in (old, new, session)]

        assert statuses() == [200, 401, 200]
        (tmp_path / "read").write_bytes(b'# Until May\r\nread-secret\r\n\r\n"new"\r\n')
        assert statuses() == [200, 200, 200]
        (tmp_path / "read").write_text("# None\n")
        assert statuses() == [200, 200, 200]
        (tmp_path / "read").write_text("#ops\n#read-secret\nnew")
        assert statuses() == [401, 200, 401]
        assert send(collector, "GET", "/metrics", bearer("#ops")).status == 401


def test_a_cookie_gives_its_roles_on_every_collector_with_the_token(collector, tmp_path):
    reader, trigger = sign_in(collector, "read-secret\n"), sign_in(collector, "trigger-secret")
    both = {"Cookie": f"theme=dark; {reader['Cookie']}; {trigger['Cookie']}"}
    assert allowed(collector, reader) == {"read"}
    assert allowed(collector, both) == {"read", "trigger"}
    assert allowed(collector, sign_in(collector, "all-secret")) == {"read", "trigger"}
    with Collector(tmp_path, *role_flags(tmp_path)) as other:
        assert allowed(other, both) == {"read", "trigger"}

    for token, status in ("wrong", 401), ("", 401), ("upload-secret", 403):
        reply = send(collector, "POST", "/api/v1/session", body=token.encode())
        assert (reply.status, reply.headers["Set-Cookie"]) == (status, None)
    out = send(collector, "DELETE", "/api/v1/session", both)
    assert [line.count("=; Max-Age=0;") for line in out.headers.get_all("Set-Cookie")] == [1, 1]
    assert not json.loads(out.text)["signed_in"]


def test_a_cookie_ends_and_cannot_be_altered(collector):
    def cookie(end):
        claim = f"perfsnap-read=1.{int(time.time()) + end}"
        return f"{claim}.{hmac.new(b'read-secret', claim.encode(), hashlib.sha256).hexdigest()}"

    good = cookie(3600)
    assert allowed(collector, {"Cookie": good}) == {"read"}
    for bad in (
        cookie(-1),
        good[:-1],
        good.replace("-read", "-trigger"),
        good.replace("=1.", "=1.1"),
        "perfsnap-read=1.99999999999999999999.",
        "perfsnap-read",
    ):
        assert allowed(collector, {"Cookie": bad}, refusal=401) == set()


def test_a_cookie_serves_no_other_site(collector):
    session = sign_in(collector, "all-secret")
    own = f"http://127.0.0.1:{collector.port}"
    for headers, ours in [
        ({"Origin": own}, True),
        ({"Origin": "https://proxy.test", "Sec-Fetch-Site": "same-origin"}, True),
        ({"Origin": "http://127.0.0.1:1"}, False),
        ({"Origin": "null"}, False),
        ({"Sec-Fetch-Site": "same-site"}, False),
        ({"Sec-Fetch-Site": "cross-site"}, False),
    ]:
        for method, path, status in [
            PROBES["read"],
            PROBES["trigger"],
            ("POST", "/api/v1/session", 401),
            ("DELETE", "/api/v1/session", 200),
        ]:
            reply = send(collector, method, path, session | headers)
            assert reply.status == (status if ours else 403), (headers, path)

    for origin, secure in (own, False), ("https://proxy.test", True):
        headers = {"Origin": origin, "Sec-Fetch-Site": "same-origin"}
        reply = send(collector, "POST", "/api/v1/session", headers, b"read-secret")
        assert ("Secure" in reply.headers["Set-Cookie"]) == secure
