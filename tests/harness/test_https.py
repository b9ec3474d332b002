"""What the proxy enforces in tunnels and inside TLS, and how it carries what passes."""

import hashlib
import inspect
import json
import os
import re
import socket
import ssl
import subprocess
import textwrap
import threading

import pytest
import yaml
from conftest import PROVEN, wait_for
from proxy_client import need, python, tunnel
from registries import (
    HOST,
    URL,
    add_repository,
    put,
)
from tls_lab import (
    AT,
    FETCH_ONLY,
    PLAIN,
    READ_ONLY,
    STATUS,
    WRITABLE,
    Authority,
    assert_read_only,
)

pytestmark = pytest.mark.sandbox


# These run in the sandbox, by way of `speaking`.


def opened(name="web.test"):
    return ssl.create_default_context().wrap_socket(tunnel(f"{name}:443"), server_hostname=name)


def head(line, *headers, host="web.test"):
    return "\r\n".join([f"{line} HTTP/1.1", f"Host: {host}", *headers, "", ""]).encode()


def answer(stream):
    """The status and the body of the next response, which must have a length."""
    status, length = int(stream.readline().split()[1]), 0
    while line := stream.readline().strip():
        if line.lower().startswith(b"content-length:"):
            length = int(line.split(b":")[1])
    return status, stream.read(length).decode()


def status_of(request, connection=None):
    with connection or opened() as open_one, open_one.makefile("rb") as stream:
        open_one.sendall(request)
        return answer(stream)[0]


def speaking(code):
    shared = "".join(map(inspect.getsource, (opened, head, answer, status_of)))
    return python(shared + textwrap.dedent(code))


def statuses(web, requests, *allow, **settings):
    """Sends each request on a TLS connection of its own."""
    ran = web.run(speaking(f"print([status_of(r) for r in {requests!r}])"), *allow, **settings)
    return json.loads(ran.output), ran


def test_each_run_has_an_authority_of_its_own_whose_key_is_not_in_the_sandbox(web):
    script = 'cat "$SSL_CERT_FILE"; ! grep -rs "PRIVATE KEY" "$(dirname "$SSL_CERT_FILE")"'
    assert web.run(script, READ_ONLY).output != web.run(script, READ_ONLY).output


@pytest.mark.parametrize("allow", [AT, AT | {"methods": ["CONNECT"]}])
def test_an_entry_without_methods_or_with_connect_stays_a_tunnel(web, allow):
    web.serve("other.test")
    put(web.data / "authority.pem", web.authority.certificate.read_text())
    script = f"""curl -fsS --cacert /data/authority.pem {URL}/hello
        curl -fsS https://other.test/hello"""
    ran = web.run(script, allow, READ_ONLY | {"hosts": ["other.test"]})
    assert ran.output == "hello\nhello\n"
    assert ran.requests == ["CONNECT", "GET /hello"]


def test_git_fetch_allows_no_other_post(web):
    fetch = "Content-Type: application/x-git-upload-pack-request"
    requests = [
        head("POST /upload", fetch, "Content-Length: 4") + b"0000",
        head("POST /a.git/git-receive-pack", fetch, "Content-Length: 4") + b"0000",
        head("POST /upload?/git-upload-pack", fetch, "Content-Length: 4") + b"0000",
        head("PUT /a.git/git-upload-pack", fetch, "Content-Length: 4") + b"0000",
        head("POST /a.git/git-upload-pack", "Content-Type: text/plain", "Content-Length: 0"),
        head("GIT-FETCH /upload", "Content-Length: 0"),
    ]
    found, _ = statuses(web, requests, FETCH_ONLY)
    assert all(status in (400, 403) for status in found), found
    assert not web.server.requests


def test_paths_are_enforced(web):
    put(web.root / "open/a", "a")
    paths = ["/open/a", "/hello", "/open/../hello", "/open/%2e%2e/hello", "/open/..%2fhello"]
    allow = READ_ONLY | {"paths": ["/open/"]}
    found, ran = statuses(web, [head(f"GET {path}") for path in paths], allow)
    assert found == [200, 403, 403, 403, 403]
    assert web.server.seen == ["GET /open/a"]
    assert_read_only(web, ran, allow)


def test_a_deny_opens_the_tunnel_that_it_narrows(web):
    script = f"{STATUS} {URL}/hello; {STATUS} -d a {URL}/upload; {STATUS} {URL}/shut/a"
    ran = web.run(script, AT, deny=[AT | {"paths": ["/shut/"]}])
    assert ran.output == "200 200 403 "
    assert ran.requests == ["GET /hello", "POST /upload", "!GET /shut/a"]


@pytest.mark.parametrize("fault", ["unknown authority", "wrong name", "expired", "no TLS"])
def test_a_bad_upstream_gets_no_request(web, tmp_path, fault):
    if fault == "no TLS":
        web.server = web.serve(HOST, tls=False)
        web.server.RequestHandlerClass = lambda connection, *_: connection.sendall(b"not TLS\r\n")
    else:
        signer = Authority(tmp_path / "stranger") if fault == "unknown authority" else web.authority
        name = "other.test" if fault == "wrong name" else HOST
        web.server.present(signer.issue(name, expired=fault == "expired"))
    # That the client checks nothing changes nothing.
    ran = web.run(f"curl -sk -w '%{{http_code}}' {URL}/hello", READ_ONLY)
    assert ran.output.endswith("502")
    assert "TLS with web.test failed" in ran.output
    assert ("`trust`" in ran.output) == (fault == "unknown authority")
    assert ran.requests == ["!GET /hello"]
    assert not web.server.requests


def test_only_the_plan_adds_an_authority_for_upstreams(web):
    ran = web.run(f"curl -s -w '%{{http_code}}' {URL}/hello", READ_ONLY, trust=[])
    assert ran.output.endswith("502")
    assert "`trust`" in ran.output + ran.errors
    relative = os.path.relpath(web.authority.certificate, web.folder)
    assert web.run(f"curl -fsS {URL}/hello", READ_ONLY, trust=[relative]).output == "hello\n"


@pytest.mark.parametrize("file", ["absent.pem", "policy.yaml"])
def test_a_trust_file_without_a_certificate_is_refused(web, run, file):
    web.plan["sandbox"]["proxy"] = web.proxy(READ_ONLY, trust=[file])
    (web.folder / "plan.yaml").write_text(json.dumps(web.plan))
    said = run("evpack", "run", "-o", web.pack, "--", "true", cwd=web.folder, expect=2).stderr
    assert file in said


def test_a_request_must_be_for_the_server_that_was_named(web):
    other = web.serve("other.test")
    same = [head("GET /hello", host="WEB.test:443"), head(f"GET {URL}/hello")]
    differing = [
        head("GET /hello", host="other.test"),
        head("GET /hello", host="web.test:444"),
        head("GET /hello", "Host: other.test"),
        head("GET https://other.test/hello"),
        head(f"GET {URL}/hello", host="other.test"),
        head("CONNECT other.test:443", host="other.test:443"),
    ]
    found, ran = statuses(web, same + differing, READ_ONLY | {"hosts": [HOST, "other.test"]})
    assert found[:2] == [200, 200]
    assert all(400 <= status < 500 for status in found[2:]), found
    assert [r[0] == "!" for r in ran.requests] == [False] * 2 + [True] * len(differing)
    assert web.server.seen == ["GET /hello"] * 2
    assert not other.requests


def test_the_server_name_must_be_the_tunnels(web):
    script = python("""
        with tunnel("web.test:443") as connection:
            connection.sendall(client_hello("other.test"))
            print({21: "alert", 22: "handshake"}[connection.recv(1)[0]])""")
    ran = web.run(script, READ_ONLY | {"hosts": [HOST, "other.test"]})
    assert ran.output == "alert\n"
    assert ran.requests == ["!CONNECT"]
    assert web.server.connections == 0


def test_a_method_override_is_judged_as_that_method(web):
    names = ("X-HTTP-Method-Override", "x-http-method", "X-Method-Override")
    requests = [head("GET /hello", f"{name}: DELETE") for name in names]
    # Nor does an override make a write a read.
    requests.append(head("POST /hello", f"{names[0]}: GET", "Content-Length: 0"))
    found, ran = statuses(web, requests, READ_ONLY)
    assert found == [403] * 4
    assert ran.requests[:3] == ["!DELETE /hello"] * 3
    assert not web.server.requests
    found, ran = statuses(web, requests[:1], AT | {"methods": ["GET", "DELETE"]})
    assert (found, ran.requests) == ([200], ["DELETE /hello"])


def test_malformed_requests_and_upgrades_reach_no_server(web):
    requests = [
        head("GET /hello", "Content-Length: 1", "Transfer-Encoding: chunked"),
        head("GET /hello", "Content-Length: 1", "Content-Length: 2"),
        head("GET /hello", "Transfer-Encoding: gzip"),
        head("GET /hello", "A: " + "a" * 70_000),
        head("GET hello"),
        b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
        head("GET /hello", "Connection: Upgrade", "Upgrade: websocket"),
    ]
    found, ran = statuses(web, requests, READ_ONLY)
    assert found == [400] * 6 + [403]
    assert [request[0] for request in ran.requests] == ["!"] * len(requests)
    assert not web.server.requests


def test_a_kept_connection_is_kept_upstream_too(web):
    ran = web.run(f"curl -fsS -w '%{{num_connects}}\n' '{URL}/hello?[1-20]'", READ_ONLY)
    assert ran.output.split() == ["hello", "1"] + ["hello", "0"] * 19
    assert ran.requests == ["GET /hello"] * 20
    assert web.server.connections == 1


def test_pipelined_requests_are_each_judged_and_answered_in_order(web):
    put(web.root / "second", "second")
    script = speaking("""
        with opened() as connection, connection.makefile("rb") as stream:
            requests = [head("GET /hello"), head("GET /second")] * 200
            connection.sendall(b"".join(requests) + head("PUT /hello", "Content-Length: 1") + b"a")
            print(json.dumps([answer(stream) for _ in range(401)]))""")
    ran = web.run(script, READ_ONLY)
    *answers, last = json.loads(ran.output)
    assert answers == [[200, "hello\n"], [200, "second"]] * 200
    assert last[0] == 403
    assert ran.requests == ["GET /hello", "GET /second"] * 200 + ["!PUT /hello"]


def test_a_body_that_the_server_ignores_is_not_taken_for_a_request(web):
    class Careless(web.server.RequestHandlerClass):
        def read_body(self):
            return b""

    web.server.RequestHandlerClass = Careless
    script = speaking("""
        body = head("PUT /upload", "Content-Length: 0")
        with opened() as connection, connection.makefile("rb") as stream:
            connection.sendall(head("GET /hello", f"Content-Length: {len(body)}") + body)
            answer(stream)
            time.sleep(0.5)""")
    web.run(script, READ_ONLY)
    assert "PUT /upload" not in web.server.seen


@pytest.mark.parametrize("farewell", [True, False], ids=["with close_notify", "without"])
def test_a_server_may_close_an_idle_connection(web, farewell):
    def once(handler):
        handler.answer("once")
        handler.close_connection = True
        if farewell:
            handler.connection.unwrap()

    web.server.scripts["/once"] = once
    script = speaking("""
        with opened() as connection, connection.makefile("rb") as stream:
            for method in "GET", "POST", "GET":
                connection.sendall(head(f"{method} /once", "Content-Length: 0"))
                print(*answer(stream))
                time.sleep(0.5)""")
    ran = web.run(script, WRITABLE)
    assert ran.output == "200 once\n" * 3
    assert ran.requests == web.server.seen == ["GET /once", "POST /once", "GET /once"]


def test_a_write_that_gets_no_answer_is_not_sent_again(web):
    web.server.scripts["/drop"] = lambda handler: setattr(handler, "close_connection", True)
    script = speaking("""
        with opened() as connection, connection.makefile("rb") as stream:
            for path in "/upload", "/drop":
                connection.sendall(head(f"POST {path}", "Content-Length: 1") + b"a")
                print(answer(stream)[0])""")
    assert web.run(script, WRITABLE).output == "200\n502\n"
    assert web.server.seen == ["POST /upload", "POST /drop"]


def sending(raw, farewell=True):
    def send(handler):
        handler.wfile.write(raw)
        handler.close_connection = True
        if farewell:
            handler.connection.unwrap()

    return send


def test_large_bodies_stream_in_each_framing(web):
    big = os.urandom(24 << 20)
    put(web.root / "big", big)
    pieces = [big[at : at + 100_000] for at in range(0, len(big), 100_000)] + [b""]
    chunks = b"".join(b"%x\r\n%s\r\n" % (len(piece), piece) for piece in pieces)
    start = b"HTTP/1.1 200 OK\r\nConnection: close\r\n"
    web.server.scripts["/chunked"] = sending(start + b"Transfer-Encoding: chunked\r\n\r\n" + chunks)
    web.server.scripts["/until-close"] = sending(start + b"\r\n" + big)
    script = f"""get() {{ curl -fsS -m 60 "$@"; }}
        get -o big {URL}/big -o a {URL}/chunked -o b {URL}/until-close; cmp a big; cmp b big
        for header in 'Expect:' 'Expect: 100-continue' 'Transfer-Encoding: chunked'; do
          get --expect100-timeout 600 -H "$header" --data-binary @big {URL}/upload; echo
        done"""
    assert web.run(script, WRITABLE).output.split() == [hashlib.sha256(big).hexdigest()] * 3


def test_a_response_that_is_cut_short_never_looks_whole(web):
    start = b"HTTP/1.1 200 OK\r\n"
    web.server.scripts = {
        "/length": sending(start + b"Content-Length: 9\r\n\r\nab"),
        "/chunked": sending(start + b"Transfer-Encoding: chunked\r\n\r\n2\r\nab\r\n", False),
    }
    script = "".join(f"if curl -s {URL}{path}; then exit 1; fi\n" for path in web.server.scripts)
    assert len(web.run(script, READ_ONLY).requests) == 2


def test_a_response_is_passed_on_as_it_comes(web):
    heard = threading.Event()

    def stream(handler):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\na\n")
        handler.wfile.write(b"b\n" if heard.wait(30) else b"c\n")

    web.server.scripts = {"/stream": stream, "/heard": lambda h: (heard.set(), h.answer(""))}
    script = f"curl -sN {URL}/stream | (read first; curl -s {URL}/heard; cat)"
    assert web.run(script, READ_ONLY).output == "b\n"


def test_a_refused_upload_gets_its_reason(web):
    script = f"""head -c 8000000 /dev/zero > big
        curl -sS -H Expect: -w '%{{http_code}}' -T big {URL}/upload"""
    ran = web.run(script, READ_ONLY)
    assert ran.output.startswith("evpack proxy: ") and ran.output.endswith("403")


def test_50_opened_connections_at_once_are_all_counted(web):
    together = threading.Barrier(50)
    web.server.scripts["/together"] = lambda handler: handler.answer(str(together.wait(60)))
    script = f"curl -fsSZ --parallel-immediate --parallel-max 50 '{URL}/together?[1-50]'"
    ran = web.run(script, READ_ONLY)
    assert ran.requests == ["GET /together"] * 50
    assert_read_only(web, ran)


def test_a_rate_limit_counts_the_requests_inside(web):
    web.plan["rate_limits"] = [{"requests": 3, "per": "1h"}]
    ran = web.run(f"{STATUS} '{URL}/hello?[1-4]'", READ_ONLY)
    assert ran.output == "200 200 200 429 "


@pytest.mark.parametrize("allow", [PLAIN, {"hosts": ["plain.test"], "ports": ["80"]}])
def test_plain_http_in_a_tunnel_is_judged_request_by_request(web, allow):
    server = web.serve("plain.test", tls=False)
    ask, url = f"{STATUS} --proxytunnel", "http://plain.test/hello"
    script = f"{ask} '{url}?[1-2]'; {ask} -H 'Host: other.test' {url}; {ask} -d a {url}"
    ran = web.run(script, allow)
    read_only = allow is PLAIN
    assert re.fullmatch("200 200 4.. " + ("403 " if read_only else "200 "), ran.output)
    assert ran.requests == ["GET /hello"] * 2 + ["!GET /hello", "!" * read_only + "POST /hello"]
    assert len(server.requests) == 3 - read_only


@pytest.fixture
def ssh(web, run, tmp_path):
    """A command that asks an SSH server at ssh.test who it is, which needs no login."""
    for program in ("ssh", "nc", "dropbearkey"):
        need(program)
    key = tmp_path / "host.key"
    run("dropbearkey", "-t", "ed25519", "-f", key)
    public = re.search(r"ssh-ed25519 \S+", run("dropbearkey", "-y", "-f", key).stdout)[0]
    put(web.data / "known_hosts", f"ssh.test {public}\n")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = web.routes["ssh.test"] = probe.getsockname()[1]
    options = ("-F", "-E", "-s", "-r", key, "-P", tmp_path / "pid", "-p", f"127.0.0.1:{port}")
    with subprocess.Popen(["/usr/sbin/dropbear", *options], stderr=subprocess.DEVNULL) as server:
        try:
            wait_for((tmp_path / "pid").exists)
            relay = "nc -X connect -x 127.0.0.1:${http_proxy##*:} %h %p"
            known = "UserKnownHostsFile=/data/known_hosts"
            settings = f'-o BatchMode=yes -o {known} -o "ProxyCommand={relay}"'
            # 255 is ssh's own failure, and not that of `timeout`.
            yield f"timeout 30 ssh -T {settings} none@ssh.test 2>&1 || test $? = 255"
        finally:
            server.terminate()


@pytest.mark.full
def test_ssh_passes_through_an_opaque_tunnel(web, ssh):
    ran = web.run(ssh, {"hosts": ["ssh.test"], "ports": ["22"]})
    # The server says so only once the keys are exchanged and its own is checked.
    assert "Permission denied (publickey)" in ran.output
    (request,) = ran.all("request")
    assert (request["method"], request["port"], request["tls_unchecked"]) == ("CONNECT", 22, True)
    assert request["outcome"] == "allowed"


@pytest.mark.full
def test_ssh_is_refused_where_methods_are_enforced(web, ssh):
    ran = web.run(ssh, {"hosts": ["ssh.test"], "ports": ["22"], "methods": ["GET"]})
    assert "Permission denied" not in ran.output
    assert ran.requests == ["!CONNECT"]
    assert re.search("^evpack: .*ssh.test.*only HTTP", ran.errors, re.MULTILINE)


@pytest.mark.parametrize("allow", [AT, READ_ONLY])
def test_another_protocol_is_refused_with_the_reason_on_the_terminal(web, allow):
    script = python("""
        with tunnel("web.test:443") as connection, contextlib.suppress(ConnectionResetError):
            connection.sendall(bytes([0, 0, 0, 8, 4, 210, 22, 47]))
            read_all(connection)""")
    ran = web.run(script, allow)
    assert ran.requests == ["!CONNECT"]
    assert re.search("^evpack: .*web.test", ran.errors, re.MULTILINE)
    assert web.server.connections == 0


def test_a_services_own_proxy_opens_tls(web):
    fetch = f"curl -fsS -O {URL}/hello; {STATUS} -d a {URL}/upload >> hello"
    service = {
        "name": "cache",
        "host": "cache.test",
        "port": 8080,
        "command": ["sh", "-ec", f"{fetch}; exec python3 -m http.server -b 127.0.0.1 8080"],
        "proxy": web.proxy(READ_ONLY),
    }
    web.plan["sandbox"]["services"] = [service]
    cache = {"hosts": ["cache.test"], "ports": ["80"]}
    ran = web.run("curl -fsS cache.test/hello", cache, routes=[], trust=[])
    assert ran.output == "hello\n403 "
    assert ran.requests == ["GET /hello", "!POST /upload", "GET /hello"]
    assert web.verify(READ_ONLY, others=[{"name": "cache", "at": [cache]}]).verdicts == PROVEN


@pytest.mark.parametrize(
    ("allow", "request_seen", "stop"),
    [(READ_ONLY, "GET /hello", "proven"), (AT, "CONNECT", "unproven")],
)
def test_a_services_tls_is_opened_or_leaves_tokens_unknown(web, allow, request_seen, stop):
    serve = "openssl s_server -quiet -WWW -cert /files.pem -accept 127.0.0.1:8443"
    service = {
        "name": "files",
        "host": "files.test",
        "port": 8443,
        "command": ["sh", "-ec", f"echo own > hello; exec {serve}"],
        "mounts": [{"source": str(web.authority.issue("files.test")), "target": "/files.pem"}],
    }
    web.plan["sandbox"]["services"] = [service]
    web.plan["stop_conditions"] = [{"tokens": 100}]
    files = allow | {"hosts": ["files.test"]}
    ran = web.run("curl -fsS https://files.test/hello", files)
    assert (ran.output, ran.requests) == ("own\n", [request_seen])
    verified = web.verify(READ_ONLY, others=[{"name": "files", "at": [files]}])
    assert verified.verdicts == PROVEN | {"stop": stop}


@pytest.mark.parametrize(
    "command",
    [
        f"curl -sS --fail-with-body -d a {URL}/upload",
        f"git clone -q {URL}/a.git",
        "curl -sS --fail-with-body https://other.test/hello",
    ],
    ids=["a method", "a clone", "a host"],
)
def test_the_line_that_a_refusal_gives_lets_the_request_through(web, command):
    add_repository(web.root)
    web.serve("other.test")
    ran = web.run(command, READ_ONLY, expect=None)
    assert ran.code != 0
    found = re.search(r"\{hosts: [^}]*\}", ran.output + ran.errors)
    assert found, ran.output + ran.errors
    entry = yaml.safe_load(found[0])
    if entry.get("methods", ["CONNECT"]) == ["CONNECT"]:
        # In a tunnel the client meets the lab's authority, where it would meet a public one.
        put(web.data / "authority.pem", web.authority.certificate.read_text())
        command = f"CURL_CA_BUNDLE=/data/authority.pem {command}"
    ran = web.run(command, READ_ONLY, entry)
    assert all(request[0] != "!" for request in ran.requests)
    if command.startswith("git"):
        assert web.verify(READ_ONLY, entry).verdicts == PROVEN
