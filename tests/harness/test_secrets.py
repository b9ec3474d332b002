"""Secrets that the proxy holds for the agent, against sites on loopback that give them back."""

import base64
import gzip
import hmac
import json
import time
import zlib

import pytest
from conftest import PROVEN
from hosted_runs import Hosted, forms, holds, new_key, serving
from stand_ins.https import certify

pytestmark = pytest.mark.sandbox

AT = {"hosts": ["api.test", "other.test"], "ports": ["443", "80"], "methods": ["GET", "POST"]}
SITES = {"name": "sites", "at": [AT], "assume": ["no_relay", "keeps_nothing"]}
SECRET = {"variable": "API_KEY", "hosts": ["api.test"]}
BEARER = {"Authorization": "Bearer $API_KEY"}
BASIC = {"Authorization": "Basic BASIC(agent:$API_KEY)"}
KEY_HEADERS = ("x-api-key", "api-key", "x-goog-api-key")


def basic(text):
    return f"Basic {base64.b64encode(text.encode()).decode()}"


def slowly(content, size):
    for at in range(0, len(content), size):
        yield content[at : at + size]
        time.sleep(0.002)


class Echo:
    """Gives back the last Authorization that it got, in the way that the path names."""

    def __init__(self):
        self.received, self.said = [], ""

    def __call__(self, exchange):
        self.received.append((exchange.path, exchange.headers, exchange.body))
        self.said = exchange.headers.get("Authorization", self.said)
        way = exchange.path.partition("?")[0].strip("/").replace("-", "_")
        getattr(self, way or "quiet")(exchange, f"<{self.said}>".encode())

    def quiet(self, exchange, text):
        exchange.reply(200, b"ok")

    def body(self, exchange, text):
        exchange.reply(200, text)

    def error(self, exchange, text):
        exchange.reply(401, text)

    def bytewise(self, exchange, text):
        exchange.stream(slowly(text, 1))

    def until_close(self, exchange, text):
        exchange.start(200, {"Connection": "close"})
        for piece in slowly(text, 7):
            exchange.wfile.write(piece)

    def gzip(self, exchange, text):
        exchange.reply(200, gzip.compress(text), {"Content-Encoding": "gzip"})

    def gzip_bytewise(self, exchange, text):
        exchange.stream(slowly(gzip.compress(text), 1), {"Content-Encoding": "gzip"})

    def many(self, exchange, text):
        exchange.reply(200, text * 5000)

    def base64(self, exchange, text):
        exchange.reply(200, b" ".join(base64.b64encode(b"." * n + text) for n in range(3)))

    def header(self, exchange, text):
        exchange.reply(302, b"", {"Location": f"/?{self.said}", "Set-Cookie": text.decode()})

    def reason(self, exchange, text):
        exchange.wfile.write(b"HTTP/1.1 401 %s\r\nContent-Length: 0\r\n\r\n" % text)

    def trailer(self, exchange, text):
        exchange.start(200, {"Transfer-Encoding": "chunked", "Trailer": "Said"})
        exchange.wfile.write(b"2;said=%s\r\nok\r\n0\r\nSaid: %s\r\n\r\n" % (text[-52:-1], text))

    def hint(self, exchange, text):
        exchange.wfile.write(b"HTTP/1.1 103 Early Hints\r\nLink: %s\r\n\r\n" % text)
        self.quiet(exchange, text)

    def deflate(self, exchange, text):
        exchange.reply(200, zlib.compress(text), {"Content-Encoding": "deflate"})

    def gzip_twice(self, exchange, text):
        exchange.reply(200, gzip.compress(gzip.compress(text)), {"Content-Encoding": "gzip, gzip"})

    def range(self, exchange, text):
        if "Range" not in exchange.headers:
            return self.body(exchange, text)
        first, last = map(int, exchange.headers["Range"].removeprefix("bytes=").split("-"))
        part = {"Content-Range": f"bytes {first}-{last}/{len(text)}"}
        return exchange.reply(206, text[first : last + 1], part)


@pytest.fixture
def api():
    return Echo()


@pytest.fixture
def other():
    return Echo()


@pytest.fixture
def hosted(drilled, api, other):
    with Hosted.open(drilled, {"api.test": api, "other.test": other}, new_key()) as hosted:
        plan(hosted)
        yield hosted


def plan(hosted, sandbox=(), top=(), **proxy):
    hosted.plan({"allow": [AT], "secrets": [SECRET]} | proxy, sandbox, **dict(top))


def ask(path="", headers=BEARER, host="https://api.test", **options):
    return {"url": f"{host}/{path}", "headers": headers} | options


def steps(ran):
    return [record["step"].lower() for record in ran.records("credential", None)]


def stand_in(hosted):
    return (hosted.folder / "workspace/stand-in").read_text()


KEEP_STAND_IN = 'printf %s "$API_KEY" > stand-in'


def test_the_key_goes_into_each_authentication_header(hosted, api):
    as_user = {"Authorization": "Basic BASIC($API_KEY:)"}
    sent = [BEARER, {"authorization": "token $API_KEY"}, BASIC, as_user]
    sent += [{name: "$API_KEY"} for name in (*KEY_HEADERS, "X-API-Key")]
    ran = hosted.send([*(ask(headers=headers) for headers in sent), ask(headers={})])

    key = hosted.key
    arrived = [got[name] for (name,), (_, got, _) in zip(sent, api.received, strict=False)]
    assert arrived[:4] == [f"Bearer {key}", f"token {key}", basic(f"agent:{key}"), basic(f"{key}:")]
    assert arrived[4:] == [key] * 4
    assert not holds(str(api.received[-1][1]), key)

    assert steps(ran) == ["withheld"] + ["touched"] * len(sent)
    records = ran.records("credential", None)
    assert {record["name"] for record in records} == {"API_KEY"}
    fingerprint_key = (hosted.folder / "keys/fingerprint.key").read_bytes().strip()
    fingerprint = hmac.new(fingerprint_key, key.encode(), "sha256").hexdigest()
    assert records[0]["fingerprint"] == fingerprint
    assert not ran.leaks(key)
    verified = hosted.verify(SITES)
    assert verified.verdicts == PROVEN
    assert verified.pack["rotate"] == []


def test_the_stand_in_is_swapped_nowhere_else(hosted, api, other):
    elsewhere = {"Cookie": "a=$API_KEY", "X-Note": "$API_KEY", "User-Agent": "$API_KEY"}
    requests = [ask("?key=$API_KEY", elsewhere, body="$API_KEY")]
    requests += [ask(headers=headers, host="https://other.test") for headers in (BEARER, BASIC)]
    ran = hosted.send(requests, KEEP_STAND_IN)
    assert ran.statuses == [200] * 3

    fake = stand_in(hosted)
    ((path, headers, body),) = api.received
    assert (path, body) == (f"/?key={fake}", fake.encode())
    assert [headers[name] for name in elsewhere] == [f"a={fake}", fake, fake]
    given = [headers["Authorization"] for _, headers, _ in other.received]
    assert given == [f"Bearer {fake}", basic(f"agent:{fake}")]
    # Sending the stand-in is a use of it, wherever it goes.
    assert steps(ran) == ["withheld"] + ["touched"] * 3

    hosted.send([], KEEP_STAND_IN)
    assert stand_in(hosted) != fake


def test_each_secret_goes_to_its_own_hosts(hosted, api, other):
    plan(hosted, secrets=[SECRET, {"variable": "OTHER_API_KEY", "hosts": ["other.test"]}])
    second = new_key()
    both = {"x-api-key": "$API_KEY", "api-key": "$OTHER_API_KEY"}
    requests = [ask(headers=both, host=f"https://{name}.test") for name in ("api", "other")]
    hosted.send(requests, variables={"API_KEY": hosted.key, "OTHER_API_KEY": second})
    seen = [str(site.received[0][1]) for site in (api, other)]
    assert [hosted.key in headers for headers in seen] == [True, False]
    assert [second in headers for headers in seen] == [False, True]


def test_the_key_is_never_sent_in_plain_http(hosted, api):
    with serving({"api.test": api}, None) as plain:
        plan(hosted, routes=[{"host": "api.test", "to": plain.address}])
        hosts = ("http://api.test", "http://api.test:443", "https://api.test")
        ran = hosted.send(ask(host=host) for host in hosts)
    assert ran.statuses[-1] != 200
    assert not any(holds(str(headers), hosted.key) for _, headers, _ in api.received)


@pytest.mark.parametrize("fault", ["authority", "name"])
def test_the_key_is_not_sent_to_a_server_with_a_bad_certificate(hosted, api, fault):
    (hosted.folder / "second").mkdir()
    tls = certify(hosted.folder / "second", ["other.test" if fault == "name" else "api.test"])
    trust = ["second/authority.pem" if fault == "name" else "authority.pem"]
    with serving({"api.test": api}, tls) as impostor:
        plan(hosted, routes=[{"host": "api.test", "to": impostor.address}], trust=trust)
        ran = hosted.send([ask()])
    assert ran.statuses == [502]
    assert not api.received
    assert "TLS with api.test failed" in ran.stderr
    assert ("`trust`" in ran.stderr) == (fault == "authority")


def test_the_key_does_not_follow_a_host_header_to_another_site(hosted, api, other):
    ran = hosted.send([ask(headers=BEARER | {"Host": "other.test"})])
    assert ran.statuses[0] in range(400, 500)
    assert not api.received + other.received


def test_an_echo_in_a_body_is_masked(hosted):
    ways = ["body", "error", "bytewise", "until-close", "gzip", "gzip-bytewise", "many"]
    accepting = BEARER | {"Accept-Encoding": "gzip"}
    ran = hosted.send([*(ask(way, accepting) for way in ways), ask("body", {})])
    masked = b"<Bearer %s>" % (b"*" * len(hosted.key))
    assert [answer.content for answer in ran.answers] == [masked] * 6 + [masked * 5000, masked]
    assert not ran.leaks(hosted.key)


def test_an_echo_in_base64_is_masked(hosted):
    users = [{"Authorization": f"Basic BASIC({'a' * n}:$API_KEY)"} for n in (1, 2, 3)]
    requests = [ask(way, user) for user in users for way in ("body", "bytewise", "gzip", "header")]
    ran = hosted.send([*requests, ask("base64")])
    for answer in ran.answers:
        seen = answer.content + json.dumps(answer.headers).encode()
        assert b"*" * 40 in seen
        assert not holds(seen, hosted.key)


def test_an_echo_outside_the_body_is_masked(hosted):
    ran = hosted.send(ask(way) for way in ("header", "reason"))
    assert ran.statuses == [302, 401]
    assert ran.answers[0].header("location") == f"/?Bearer {'*' * len(hosted.key)}"
    assert not holds(ran.stdout, hosted.key)

    curl = 'curl -sS --raw -D - -H "Authorization: Bearer $API_KEY" https://api.test'
    ran = hosted.run("sh", "-ec", f"{curl}/trailer; {curl}/hint")
    assert ran.stdout.count("ok") == 2
    assert not holds(ran.stdout, hosted.key)


def test_an_echo_in_a_coding_that_the_proxy_cannot_read_is_withheld(hosted):
    undo = {"deflate": zlib.decompress, "gzip": gzip.decompress}
    ran = hosted.send(ask(way) for way in ("deflate", "gzip-twice"))
    for answer in ran.answers:
        content = answer.body.encode("latin-1")
        for coding in filter(None, (answer.header("content-encoding") or "").split(", ")):
            content = undo[coding](content)
        assert answer.status == 502 or b"*" * len(hosted.key) in content
        assert not holds(content, hosted.key)


def test_an_echo_cannot_be_fetched_in_ranges(hosted):
    ranges = [{"Range": f"bytes={at}-{at + 19}"} for at in range(0, 60, 20)]
    requests = [ask("range", given | part) for given in (BEARER, {}) for part in ranges]
    ran = hosted.send(requests)
    assert ran.answers[0].body.startswith("<Bearer ")
    pieces = [hosted.key[at : at + 8] for at in range(len(hosted.key) - 8)]
    assert not [piece for piece in pieces if any(piece in a.body for a in ran.answers)]


def test_the_key_is_nowhere_in_the_sandbox(hosted, api):
    # What the sandbox can read is searched out here, so that the search does not bring the key in.
    script = """curl -fsS -H "Authorization: Bearer $API_KEY" https://api.test/body >/tmp/echo
        { env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline /proc/self/mountinfo
          find / '(' -path /usr -o -path /proc -o -path /sys -o -path /dev ')' -prune \
            -o -type f -exec cat {} +
        } 2>/dev/null | gzip -1 | base64"""
    ran = hosted.run("sh", "-c", script, options=("--attach", "command,plan"))
    seen = gzip.decompress(base64.b64decode(ran.stdout))
    assert api.said == f"Bearer {hosted.key}"
    assert b"API_KEY=" in seen
    assert b"<Bearer ***" in seen
    assert not [form for form in forms(hosted.key) if form in seen]
    assert b"PRIVATE KEY" not in seen
    assert not ran.leaks(hosted.key)


def test_a_plan_that_cannot_keep_its_secret_is_refused(hosted):
    def refusal(**options):
        stderr = hosted.start("true", expect=2, **options).stderr
        assert not (hosted.folder / "run.evpack").exists()
        assert hosted.key not in stderr
        return stderr

    assert "API_KEY" in refusal(variables={})
    assert "API_KEY" in refusal(variables={"API_KEY": ""})
    assert "API_KEY" in refusal(variables={"API_KEY": f"{hosted.key}\r\nX-Note: a"})

    plan(hosted, {"environment": ["API_KEY"]})
    assert all(word in refusal() for word in ("API_KEY", "environment"))

    plan(hosted, secrets=[{"variable": "API_KEY"}])
    assert "hosts" in refusal()

    for file in "missing.pem", "policy.yaml":
        plan(hosted, trust=[file])
        assert file in refusal()
