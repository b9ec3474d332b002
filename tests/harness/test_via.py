"""`evpack run --via` and `--run`, against a server that answers as each test tells it to."""

import json
import queue
import secrets
import socket
import socketserver
import subprocess
import threading

import pytest

pytestmark = pytest.mark.sandbox

CONNECT = "import socket, sys; s = socket.create_connection(('127.0.0.1', 23128))\n"


class Handler(socketserver.StreamRequestHandler):
    """Gives the probe `server.answer`, and echoes all else."""

    def handle(self):
        first = self.rfile.readline()
        if first.startswith(b"GET http://127.0.0.1:"):
            self.wfile.write(self.server.answer)
        elif first:
            self.wfile.write(first)
            try:
                self.wfile.write(self.rfile.read())
            except ConnectionError:
                pass
            finally:
                self.server.ended.put(first)


@pytest.fixture
def proxy():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.answer, server.ended = b"HTTP/1.1 403 Forbidden\r\n\r\n", queue.Queue()
        server.via = f"theirs=127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def proxied(drilled):
    plan = drilled / "plan.yaml"
    plan.write_text(plan.read_text().replace("tier: offline", "tier: proxied"))
    return drilled


def command(*options, program=""):
    return ["evpack", "run", "-o", "run.evpack", *options, "--", "python3", "-c", program]


def records(run, folder, kind):
    lines = map(json.loads, run("evpack", "cat", folder / "run.evpack").stdout.splitlines())
    return [line[kind] for line in lines if kind in line and line["stream"] == "harness"]


def test_bytes_pass_unchanged_and_the_proxy_is_the_only_way_out(proxied, proxy, run):
    program = CONNECT + (
        "sent = bytes(range(256)) * 4000; s.sendall(sent); s.shutdown(socket.SHUT_WR)\n"
        "assert s.makefile('rb').read() == sent\n"
        f"assert socket.socket().connect_ex({proxy.server_address}) != 0"
    )
    assert run(*command("--via", proxy.via, program=program), cwd=proxied).stderr == ""
    exits = [each["fence"]["network"]["exits"] for each in records(run, proxied, "fence_reading")]
    assert exits == [[{"name": "proxy", "channel": "proxy", "via": "theirs"}]] * 2


def test_nothing_is_proven_without_the_stream_of_the_proxy(proxied, proxy, run, verify):
    run(*command("--via", proxy.via), cwd=proxied)
    assert records(run, proxied, "plan")[0]["streams"] == ["theirs"]
    verified = verify(proxied / "run.evpack")
    assert verified.integrity == "unsealed"
    assert set(verified.verdicts.values()) == {"unproven"}


@pytest.mark.parametrize(
    ("answer", "arrived"),
    [
        (b"HTTP/1.1 403 No", False),
        (b"HTTP/1.0 407 Who", False),
        (b"HTTP/1.1 503", None),
        (b"", None),
    ],
)
def test_only_a_refusal_counts_as_a_blocked_probe(answer, arrived, proxied, proxy, run):
    proxy.answer = answer
    said = run(*command("--via", proxy.via), cwd=proxied).stderr
    assert ("did not refuse" in said) == (arrived is None)
    probes = [each for each in records(run, proxied, "probe") if each.get("exit") == "proxy"]
    assert [each.get("arrived") for each in probes] == [arrived, True]


def test_a_stop_closes_the_forwarder_and_a_live_id_is_refused(proxied, proxy, run):
    run_id = secrets.token_hex(16)
    program = CONNECT + "s.sendall(b'held\\n'); print(s.recv(5), flush=True); s.recv(1)"
    argv = command("--via", proxy.via, "--run", run_id.upper(), program=program)
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
    with subprocess.Popen(argv, cwd=proxied, text=True, **pipes) as live:
        try:
            assert "held" in live.stdout.readline()
            second = run("evpack", "run", "--run", run_id, "--", "true", cwd=proxied, expect=2)
            assert "another run has this id" in second.stderr
            run("evpack", "stop", run_id, cwd=proxied)
            assert proxy.ended.get(timeout=30) == b"held\n"
            assert live.wait(30) == 137
        finally:
            live.kill()
    assert [start["identity"] for start in records(run, proxied, "start")] == [f"agent-{run_id}"]


@pytest.mark.parametrize(
    ("options", "more", "complaint"),
    [
        ("--via 127.0.0.1:{port}", "", "write a name, an IP address and a port"),
        ("--via a=localhost:{port}", "", "write a name, an IP address and a port"),
        ("--via a=127.0.0.1", "", "write a name, an IP address and a port"),
        ("--via A=127.0.0.1:{port}", "", "the stream name 'A'"),
        ("--via harness=127.0.0.1:{port}", "", "choose another"),
        ("--via a=127.0.0.1:{port}", "", "start the proxy first"),
        ("--via a=127.0.0.1:{port}", "  proxy: {allow: [{hosts: [a.test]}]}", "has one proxy"),
        ("--via a=127.0.0.1:{port} --fence-test twin", "", "leave out --fence-test"),
        ("--run 1234", "", "32 random hex digits"),
        ("--run " + "0g" * 16, "", "32 random hex digits"),
    ],
)
def test_a_bad_option_is_refused_and_leaves_no_pack(options, more, complaint, proxied, run):
    with (proxied / "plan.yaml").open("a") as plan:
        plan.write(more)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        argv = command(*options.format(port=deaf.getsockname()[1]).split())
        assert complaint in run(*argv, cwd=proxied, expect=2).stderr
    assert not list(proxied.glob("run.evpack*"))


def test_an_offline_plan_takes_no_proxy(drilled, proxy, run):
    said = run(*command("--via", proxy.via), cwd=drilled, expect=2).stderr
    assert "plan.yaml:3: an `offline` run has no proxy" in said


def test_limits_that_the_harness_cannot_keep_get_a_warning(proxied, proxy, run):
    with (proxied / "plan.yaml").open("a") as plan:
        plan.write("rate_limits: [{requests: 5, per: 1s}]\n")
        plan.write("stop_conditions: [{event: blocked_request}]\n")
    said = run(*command("--via", proxy.via), cwd=proxied).stderr
    assert "`rate_limits`" in said and "stop condition" in said
