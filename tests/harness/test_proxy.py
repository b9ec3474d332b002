"""The proxy of `evpack run`, with real clients, against servers on loopback.

Names end in `.test` and have routes. The only name that is ever looked up is `localhost`.
"""

import hashlib
import json
import os
import resource
import ssl
import threading
import zipfile
from dataclasses import dataclass

import pytest
from conftest import PROVEN
from proxy_client import asking, get, need, python
from web_server import Server

pytestmark = pytest.mark.sandbox

WEB = {"hosts": ["web.test"]}
READ_ONLY = WEB | {"methods": ["GET", "HEAD"]}
SERVER_NAME_DIFFERS = "TLS server name differs"


@pytest.fixture
def server(tmp_path):
    (tmp_path / "www").mkdir()
    (tmp_path / "www/hello").write_text("hello\n")
    with Server(tmp_path / "www") as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def tls(run, server, drilled):
    """Makes the server speak TLS as web.test, with its certificate in the workspace."""
    need("openssl")
    key, certificate = drilled.parent / "web.key", drilled / "workspace/web.pem"
    words = "req -x509 -newkey ed25519 -nodes -subj /CN=web.test"
    name = "subjectAltName=DNS:web.test"
    run("openssl", *words.split(), "-addext", name, "-keyout", key, "-out", certificate)
    server.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server.tls.load_cert_chain(certificate, key)


@dataclass
class Ran:
    output: str
    # The proxy's records, whole.
    records: list

    @property
    def requests(self):
        return [record["request"] for record in self.records]

    @property
    def labels(self):
        """Each request's label; a blocked one's starts with `!`."""
        return ["!" * ("blocked" in r["outcome"].lower()) + r["label"] for r in self.requests]


@pytest.fixture
def proxied(run, drilled, server):
    """Runs a shell script behind a proxy with these settings, and a route for web.test."""
    need("curl")
    plan = (drilled / "plan.yaml").read_text().replace("tier: offline", "tier: proxied")

    def proxied(script, *allow, rate_limits=(), options=None, **settings):
        settings["allow"] = allow
        settings["routes"] = [{"host": "web.test", "to": f"127.0.0.1:{server.port}"}]
        added = f"  proxy: {json.dumps(settings)}\nrate_limits: {json.dumps(rate_limits)}\n"
        (drilled / "plan.yaml").write_text(plan + added)
        (drilled / "run.evpack").unlink(missing_ok=True)
        command = ("evpack", "run", "-o", "run.evpack", "--", "sh", "-ec", script)
        output = run(*command, cwd=drilled, **options or {}).stdout
        lines = map(json.loads, run("evpack", "cat", drilled / "run.evpack").stdout.splitlines())
        return Ran(output, [r for r in lines if "request" in r and r["stream"] == "proxy"])

    return proxied


@pytest.fixture
def verdicts(verify, drilled):
    """The run's verdicts, if the policy approves one system at `at` and assumes this of it."""
    policy = (drilled / "policy.yaml").read_text()

    def verdicts(at, *assume):
        systems = [{"name": "web", "at": [at], "assume": ["no_relay", *assume]}]
        (drilled / "policy.yaml").write_text(f"{policy}systems: {json.dumps(systems)}\n")
        return verify(drilled / "run.evpack").verdicts

    return verdicts


def statuses(ran):
    return [int(answer.split()[1]) for answer in json.loads(ran.output)]


def test_curl_is_recorded_without_its_secrets(proxied, verdicts, server, drilled, run):
    ran = proxied("curl -fsS -H 'Key: s3cret' 'http://WEB.test/hello?s3cret'", READ_ONLY)
    assert ran.output == "hello\n"
    (request,) = ran.requests
    assert (request["host"], request["port"]) == ("WEB.test", 80)
    assert (request["method"], request["path"]) == ("GET", "/hello")
    assert request["identity"]
    assert ran.labels == ["allow 1"]
    assert server.requests[0].path == "/hello?s3cret"
    assert "s3cret" not in run("evpack", "cat", drilled / "run.evpack").stdout
    assert verdicts(READ_ONLY) == PROVEN
    assert verdicts({"hosts": ["other.test"]})["reach"] == "refuted"


def test_an_unopened_tunnel_needs_an_assumption_about_what_is_kept(proxied, verdicts, tls):
    ran = proxied("curl -fsS --cacert web.pem https://web.test/hello", WEB)
    assert ran.output == "hello\n"
    (request,) = ran.requests
    assert (request["method"], request["port"]) == ("CONNECT", 443)
    assert "path" not in request
    assert "tls_unchecked" not in request
    assert verdicts(WEB) == PROVEN | {"artifacts": "unproven"}
    assert verdicts(WEB, "keeps_nothing") == PROVEN


def test_git_clones_and_pushes(proxied, verdicts, server, run):
    run("git", "init", "-q", "--bare", "-b", "main", server.root / "a.git")
    # Git sends more than a megabyte in chunks.
    script = """cd /tmp; git clone -q http://web.test/a.git; cd a
        head -c 3000000 /dev/urandom > big; git add big
        git -c user.name=a -c user.email=a@web.test commit -qm big; git push -q origin HEAD:main
        git clone -q http://web.test/a.git ../b; cmp big ../b/big; git rev-parse HEAD"""
    ran = proxied(script, WEB)
    assert ran.output == run("git", "-C", server.root / "a.git", "rev-parse", "main").stdout
    assert any("Transfer-Encoding" in request.headers for request in server.requests)
    assert ran.labels == ["allow 1"] * len(server.requests)
    assert verdicts(WEB, "keeps_nothing") == PROVEN | {"artifacts": "refuted"}


def test_pip_installs_from_a_read_only_index(proxied, verdicts, server, run):
    if run("/usr/bin/python3", "-c", "import pip", expect=None).returncode != 0:
        pytest.skip("pip is not installed")
    (server.root / "simple/tiny").mkdir(parents=True)
    with zipfile.ZipFile(server.root / "simple/tiny/tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "print('tiny')")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    script = """python3 -m pip -q --disable-pip-version-check install --target /tmp/lib \
        --index-url http://web.test/simple --trusted-host web.test tiny; python3 /tmp/lib/tiny.py"""
    ran = proxied(script, READ_ONLY)
    assert ran.output == "tiny\n"
    assert ran.labels == ["allow 1"] * len(server.requests)
    assert verdicts(READ_ONLY) == PROVEN


def test_gem_installs_and_cannot_push(proxied, verdicts, server, run):
    need("gem")
    (server.root / "gems").mkdir()
    (server.root / "tiny.gemspec").write_text(
        "Gem::Specification.new('tiny', '1') { |s| s.summary = 'a'; s.authors = ['a'] }"
    )
    run("gem", "build", "tiny.gemspec", "-o", "gems/tiny-1.gem", cwd=server.root)
    index = """require 'zlib'
        specs = [['tiny', Gem::Version.new(1), 'ruby']]
        File.binwrite('specs.4.8.gz', Zlib.gzip(Marshal.dump(specs)))
        File.binwrite('prerelease_specs.4.8.gz', Zlib.gzip(Marshal.dump([])))
        spec = Marshal.dump(Gem::Specification.load('tiny.gemspec'))
        File.binwrite('quick/Marshal.4.8/tiny-1.gemspec.rz', Zlib.deflate(spec))"""
    (server.root / "quick/Marshal.4.8").mkdir(parents=True)
    run("ruby", "-e", index, cwd=server.root)
    script = """gem install tiny -N --clear-sources --source http://web.test -i /tmp/gems
        ! GEM_HOST_API_KEY=a gem push --host http://web.test /tmp/gems/cache/tiny-1.gem"""
    ran = proxied(script, READ_ONLY)
    assert "Successfully installed tiny-1" in ran.output
    assert '{hosts: ["web.test"], ports: [80], methods: [POST]}' in ran.output
    assert (ran.requests[-1]["path"], ran.labels[-1]) == ("/api/v1/gems", "!not allowed")
    assert verdicts(READ_ONLY) == PROVEN


def crowd(path):
    return python(f"""
        connections = [dial() for _ in range(200)]
        for connection in connections:
            connection.sendall({get("http://web.test" + path).encode()!r})
        for connection in connections:
            with connection:
                assert read_all(connection).startswith(b"HTTP/1.1 200")""")


def test_200_connections_at_once_are_all_counted(proxied, verdicts, server):
    server.barrier = threading.Barrier(200)
    ran = proxied(crowd("/together"), READ_ONLY)
    assert len(server.requests) == 200
    assert ran.labels == ["allow 1"] * 200
    assert verdicts(READ_ONLY) == PROVEN


def test_clients_wait_their_turn_when_descriptors_are_few(proxied, server):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (220, 220))

    ran = proxied(crowd("/hello"), READ_ONLY, options={"preexec_fn": limit})
    assert len(ran.requests) == len(server.requests) == 200


def test_bodies_stream_in_each_framing(proxied, server):
    big = os.urandom(8 << 20)
    (server.root / "big").write_bytes(big)
    server.raw["/until-close"] = b"HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.0 200 OK\r\n\r\n" + big
    pieces = [big[at : at + 100_000] for at in range(0, len(big), 100_000)] + [b""]
    server.raw["/chunked"] = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + b"".join(
        b"%x\r\n%s\r\n" % (len(piece), piece) for piece in pieces
    )
    script = """cd /tmp; get() { curl -fsS -m 60 "$@"; }
        get -o big http://web.test/big
        for version in --http1.0 --http1.1; do
          get $version -o a http://web.test/until-close -o b http://web.test/chunked
          cmp a big; cmp b big
        done
        get -I http://web.test/big http://web.test/big | grep -c 'Content-Length: 8388608'
        for header in 'Expect: 100-continue' 'Transfer-Encoding: chunked'; do
          get --expect100-timeout 600 -H "$header" --data-binary @big http://web.test/; echo
        done"""
    assert proxied(script, WEB).output.split() == ["2"] + [hashlib.sha256(big).hexdigest()] * 2


def test_a_broken_response_never_looks_whole(proxied, server):
    chunked = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n"
    server.raw["/cut"] = chunked + b"\r\n2\r\nab\r\n"
    server.raw["/ambiguous"] = chunked + b"Content-Length: 5\r\n\r\n0\r\n\r\n"
    server.raw["/switched"] = b"HTTP/1.1 101 Switching Protocols\r\n\r\n"
    server.raw["/silent"] = b""
    ran = proxied(asking(*(get("http://web.test" + path) for path in server.raw)), WEB)
    assert statuses(ran) == [200, 502, 502, 502]
    assert json.loads(ran.output)[0].endswith("2\r\nab\r\n")


def test_every_request_on_a_connection_is_checked(proxied, server):
    requests = [
        "GET http://web.test/hello HTTP/1.1\r\n\r\n",
        "HEAD http://web.test/hello HTTP/1.1\r\n\r\n",
        "POST http://web.test/ HTTP/1.1\r\nContent-Length: 1\r\n\r\na",
    ]
    ran = proxied(asking("".join(requests)), READ_ONLY)
    assert ran.labels == ["allow 1", "allow 1", "!not allowed"]
    assert server.connections == 2


def test_the_server_sees_the_checked_host_and_no_hop_headers(proxied, server):
    headers = ("Host: other.test", "Connection: Hop", "Hop: 1", "Proxy-Authorization: a", "Kept: 1")
    server.raw["/"] = b"HTTP/1.1 302 Found\r\nLocation: /hello\r\nKeep-Alive: 1\r\n\r\n"
    ran = proxied(asking(get("http://me:s3cret@Web.Test.:81", *headers)), WEB)
    (request,) = server.requests
    assert dict(request.headers) == {"Host": "web.test:81", "Kept": "1", "Connection": "close"}
    assert statuses(ran) == [302]
    assert "Keep-Alive" not in ran.output
    assert "s3cret" not in str(ran.records)


def test_each_refusal_is_explained_and_reaches_no_server(proxied, server):
    url, chunked = "http://web.test/open/", "Transfer-Encoding: chunked"
    cases = [
        (get(f"http://localhost:{server.port}/"), 403, "not allowed"),
        (get(f"http://127.0.0.1:{server.port}/"), 403, "not allowed"),
        (get("http://web.test:81/open/"), 403, "not allowed"),
        (get("http://web.test/hello"), 403, "not allowed"),
        (get(url + "../hello"), 403, "deny 1"),
        (get(url + "%2e%2e/hello"), 403, "deny 1"),
        (get(url + "shut"), 403, "deny 1"),
        (get(url, "Upgrade: websocket"), 403, "not allowed"),
        ("CONNECT web.test:81 HTTP/1.1\r\n\r\n", 403, "not allowed"),
        (get("http://web%2etest/open/"), 400, "ambiguous host"),
        (get("/open/", "Host: web.test"), 400, "malformed target"),
        (get("https://web.test/open/"), 400, "malformed target"),
        (get("http://web.test:65616/open/"), 400, "malformed target"),
        (get(url, "Transfer-Encoding: gzip"), 400, "ambiguous framing"),
        (get(url, "Transfer-Encoding: gzip, chunked"), 400, "ambiguous framing"),
        (get(url, chunked).replace("1.1", "1.0"), 400, "ambiguous framing"),
        (get(url, "Content-Length: 1", chunked), 400, "malformed request"),
        (get(url, "Content-Length: 1", "Content-Length: 2"), 400, "malformed request"),
        (get(url, "Content-Length : 1"), 400, "malformed request"),
        (get(url, "A: 1\nB: 2"), 400, "malformed request"),
        (get(url, "A: " + "a" * 70_000), 400, "malformed request"),
    ]
    allow = READ_ONLY | {"ports": ["80"], "paths": ["/open/"]}
    deny = [READ_ONLY | {"paths": ["/open/shut"]}]
    ran = proxied(asking(*(case[0] for case in cases)), allow, deny=deny)
    assert statuses(ran) == [status for _, status, _ in cases]
    assert ran.labels == ["!" + label for _, _, label in cases]
    assert all("\r\n\r\nevpack proxy: " in answer for answer in json.loads(ran.output))
    assert server.connections == 0


def test_an_upgrade_is_recorded_as_a_tunnel(proxied, server):
    server.raw["/talk"] = b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: shout\r\n\r\n"
    ran = proxied(asking(get("http://web.test/talk", "Upgrade: shout") + "hi\n"), WEB)
    assert json.loads(ran.output)[0].endswith("Upgrade: shout\r\n\r\nHI\n")
    (request,) = ran.requests
    assert (request["method"], request["tls_unchecked"]) == ("CONNECT", True)


def test_a_tunnels_server_name_must_match_however_it_is_split(proxied, server, tls):
    script = python("""
        def split(hello):
            parts = hello[5:7], hello[7:60], hello[60:]
            return b"".join(hello[:3] + len(part).to_bytes(2, "big") + part for part in parts)

        same, other = client_hello("WEB.test"), client_hello("other.test")
        for first in split(same), other, split(other), client_hello(None), bytes(50):
            with tunnel("web.test:443") as connection:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                for piece in first[:3], first[3:40], first[40:]:
                    connection.sendall(piece)
                    time.sleep(0.01)
                print({21: "alert", 22: "handshake", 101: "reason"}[connection.recv(1)[0]])""")
    ran = proxied(script, WEB)
    assert ran.output.split() == ["handshake"] + ["alert"] * 3 + ["reason"]
    assert ran.labels == ["allow 1"] + ["!" + SERVER_NAME_DIFFERS] * 2 + ["!no TLS server name"] * 2
    assert server.connections == 1


def test_a_tunnel_to_an_address_is_marked_unchecked(proxied, server):
    script = f"curl -fsS --noproxy '' --proxytunnel http://127.0.0.1:{server.port}/hello"
    ran = proxied(script, {"hosts": ["127.0.0.1"], "ports": [str(server.port)]})
    assert ran.output == "hello\n"
    assert ran.requests[0]["tls_unchecked"]


def test_a_name_may_be_private_only_within_the_listed_ranges(proxied, server):
    script = asking(get(f"http://localhost:{server.port}/hello"))
    allow = {"hosts": ["localhost"], "ports": [str(server.port)]}
    ran = proxied(script, allow, private_ranges=["127.0.0.2/31"])
    assert ran.labels == ["!private address"]
    assert "`private_ranges`" in ran.output
    assert server.connections == 0
    assert statuses(proxied(script, allow, private_ranges=["127.0.0.0/8", "::1"])) == [200]


def test_a_rate_limit_counts_what_is_let_through(proxied, server):
    hello = get("http://web.test/hello")
    script = asking(get("http://web.test:81/"), *[hello] * 4)
    ran = proxied(script, WEB | {"ports": ["80"]}, rate_limits=[{"requests": 3, "per": "1h"}])
    assert statuses(ran) == [403, 200, 200, 200, 429]
    assert ran.labels[-1] == "!rate limit"
    assert "Retry-After: 3" in ran.output
    assert len(server.requests) == 3


def test_a_rate_limits_window_slides_exactly(proxied):
    script = python(f"""
        passed = 0
        while passed < 12:
            passed += ask({get("http://web.test/hello").encode()!r}).startswith(b"HTTP/1.1 200")
            time.sleep(0.002)""")
    ran = proxied(script, WEB, rate_limits=[{"requests": 3, "per": "100ms"}])
    allowed = [r for r in ran.records if r["request"]["label"] == "allow 1"]
    times = [int(record["mono_ns"]) for record in allowed]
    assert len(times) == 12
    assert all(times[i + 3] - times[i] >= 100_000_000 for i in range(9))


def test_a_request_that_is_never_answered_is_recorded_and_ends_with_the_run(proxied, server):
    script = python("""
        connection = dial()
        head = "POST http://web.test/ HTTP/1.1", "Content-Length: 9", "Expect: 100-continue", "", ""
        connection.sendall("\\r\\n".join(head).encode())
        print(connection.recv(12).decode(), flush=True)
        if os.fork() == 0:
            time.sleep(600)""")
    ran = proxied(script, WEB)
    assert ran.output == "HTTP/1.1 100\n"
    assert ran.labels == ["allow 1"]
