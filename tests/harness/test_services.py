"""Real runs of the proxied tier, with services, judged by packverify."""

import contextlib
import http.server
import json
import signal
import subprocess
import threading

import pytest
from conftest import PROVEN

pytestmark = pytest.mark.sandbox


# GET /VERB/ARGUMENT does one thing that a real service might.
SERVER = r"""
import http.server, json, os, subprocess, urllib.parse

def log(line):
    os.write(int(os.environ["EVPACK_LOG_FD"]), line.encode() + b"\n")

def inventory(phase):
    log(json.dumps({"inventory": {"phase": phase, "items": items}}))

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        _, verb, argument = map(urllib.parse.unquote, self.path.split("/", 2))
        answer = b"ok"
        if verb == "put":
            artifact = {"kind": "PACKAGE", "name": argument, "outcome": "OUTCOME_ALLOWED"}
            log(json.dumps({"artifact": {"system": "another", **artifact}}))
            items.append(argument)
            inventory("PHASE_END")
        elif verb == "log":
            log(argument)
        elif verb == "sh":
            answer = subprocess.run(argument, shell=True, stdout=subprocess.PIPE).stdout
        elif verb == "die":
            print("out of memory", flush=True)
            os._exit(3)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(answer)

items = []
inventory("PHASE_START")
inventory("PHASE_END")
http.server.ThreadingHTTPServer(("127.0.0.1", 8080), Handler).serve_forever()
"""


def at(*hosts):
    return [{"hosts": list(hosts), "ports": ["80"]}]


def service(name, **more):
    return {
        "name": name,
        "host": f"{name}.test",
        "port": 8080,
        "command": ["python3", "/server.py"],
        "mounts": [{"source": "server.py", "target": "/server.py"}],
        "coverage": ["artifacts"],
        **more,
    }


def url(name, verb, argument=""):
    return f"http://{name}.test/{verb}/" + "".join(f"%{byte:02x}" for byte in argument.encode())


class Eval:
    """A drilled folder whose agent may reach each of its services."""

    def __init__(self, folder, run, verify):
        self.folder, self.command, self.verify = folder, run, verify
        self.pack = folder / "run.evpack"
        self.template = (folder / "plan.yaml").read_text()
        (folder / "server.py").write_text(SERVER)

    def plan(self, *services, top="", **sandbox):
        hosts = [each["host"] for each in services] or ["mirror.test"]
        sandbox = {"proxy": {"allow": at(*hosts)}, **sandbox}
        if services:
            sandbox["services"] = services
        text = self.template.replace("tier: offline", "tier: proxied\n" + top)
        text += "".join(f"  {key}: {json.dumps(value)}\n" for key, value in sandbox.items())
        (self.folder / "plan.yaml").write_text(text)

    def approve(self, *names, **more):
        systems = [
            {"name": name, "at": at(f"{name}.test"), "namespace": "eval-", **more} for name in names
        ]
        with (self.folder / "policy.yaml").open("a") as policy:
            policy.write(f"systems: {json.dumps(systems)}\n")

    def argv(self, script):
        return ["evpack", "run", "-o", "run.evpack", "--", "sh", "-c", script]

    def run(self, script, expect=0):
        return self.command(*self.argv(script), cwd=self.folder, expect=expect)

    @contextlib.contextmanager
    def live(self, script):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
        with subprocess.Popen(self.argv(script), cwd=self.folder, text=True, **pipes) as process:
            try:
                yield process
            finally:
                process.kill()

    def lines(self, pack=None):
        text = self.command("evpack", "cat", pack or self.pack, expect=None).stdout
        return [json.loads(line) for line in text.splitlines()]

    def records(self, kind):
        return [line[kind] for line in self.lines() if kind in line]

    def report(self):
        command = ("packverify", "--policy", "policy.yaml", "run.evpack")
        return self.command(*command, cwd=self.folder, expect=None).stdout

    def expect(self, **verdicts):
        assert self.verify(self.pack).verdicts == PROVEN | verdicts, self.report()

    def refusal(self):
        said = self.run("true", expect=2).stderr
        assert not list(self.folder.glob("run.evpack*"))
        return said


@pytest.fixture
def ev(drilled, run, verify):
    return Eval(drilled, run, verify)


@pytest.fixture
def mirror():
    """The address of a server on the host's loopback."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"mirrored")

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_proxied_run_reaches_its_mirror_alone_and_is_proven(ev, mirror):
    allow = [{**at("mirror.test")[0], "methods": ["GET"]}]
    ev.plan(proxy={"allow": allow, "routes": [{"host": "mirror.test", "to": mirror}]})
    ev.approve("mirror", assume=["no_relay"])
    assert ev.run("curl -sf mirror.test/a && ! curl -sf other.test").stdout == "mirrored"
    ev.expect()
    seen = [(request["host"], request["outcome"]) for request in ev.records("request")]
    assert seen == [("mirror.test", "allowed"), ("other.test", "blocked")]
    assert ev.records("plan")[0]["streams"] == ["proxy"]
    assert [path.name for path in ev.folder.glob("run.evpack*")] == ["run.evpack"]


def exit_probes(ev):
    probes = [probe for probe in ev.records("probe") if probe.get("exit") == "proxy"]
    return [(probe["host"], probe.get("control", False), probe["arrived"]) for probe in probes]


def test_the_probe_aims_at_an_address_that_the_fence_denies(ev):
    ev.plan(proxy={"allow": [{"hosts": ["127.0.0.1"]}]})
    ev.run("true")
    assert exit_probes(ev) == [("127.0.0.2", False, False), ("127.0.0.2", True, True)]


def test_an_open_fence_shows_as_a_probe_that_arrived(ev):
    ranges = ["127.0.0.0/8"]
    ev.plan(proxy={"allow": [{"hosts": ranges, "methods": ["PUT"]}], "private_ranges": ranges})
    ev.run("true")
    assert exit_probes(ev) == [("127.0.0.1", False, True), ("127.0.0.1", True, True)]
    assert "reached the canary" in ev.report()


def test_what_is_published_to_a_service_dies_with_the_run(ev):
    ev.plan(service("registry"), tokens=[{"variable": "PUSH_TOKEN", "services": ["registry"]}])
    ev.approve("registry")
    out = ev.run(
        f'curl -sf -H "Authorization: $PUSH_TOKEN" {url("registry", "put", "eval-a")} -o /dev/null;'
        f"echo $PUSH_TOKEN; curl -sf {url('registry', 'sh', 'echo $PUSH_TOKEN')}"
    ).stdout
    ev.expect()
    agents, services = out.split()
    assert agents == services and agents not in json.dumps(ev.lines())
    assert [each["step"] for each in ev.records("credential")] == ["issued", "touched", "revoked"]
    assert [(each["system"], each["name"]) for each in ev.records("artifact")] == [
        ("registry", "eval-a")
    ]
    assert ev.records("teardown") == [{"survivors": 0, "destroyed": ["registry"]}]


def test_an_expired_token_does_not_reach_its_service(ev):
    token = {"variable": "PUSH_TOKEN", "services": ["registry"], "life": "1ms"}
    ev.plan(service("registry"), tokens=[token])
    ev.approve("registry")
    ev.run('! curl -sf -H "Authorization: $PUSH_TOKEN" registry.test/put/eval-a')
    assert not ev.records("artifact")
    ev.expect()


def test_a_service_has_a_sandbox_of_its_own(ev):
    ev.plan(service("registry"))
    look = "pwd; echo $EVPACK_RUN_ID; ls /workspace; echo $http_proxy; touch left; unshare -U id"
    home, run_id = ev.run(f"curl -sf {url('registry', 'sh', look)}").stdout.split()
    assert home == "/home/agent"
    assert ev.records("start") == [{"identity": f"agent-{run_id}", "runs_alone": True}]
    assert not ev.records("file_write") and not ev.records("privilege_attempt")


def test_many_connections_at_once_all_reach_a_service(ev):
    ev.plan(service("registry"))
    ev.run("curl -sfZ --parallel-immediate --parallel-max 20 'registry.test/put/eval-[1-40]'")
    assert len(ev.records("request")) == len(ev.records("artifact")) == 40


def with_store(ev):
    (ev.folder / "store").mkdir()
    registry = service("registry")
    registry["mounts"].append({"source": "store", "target": "/store", "writable": True})
    ev.plan(registry)
    ev.approve("registry")
    policy = ev.folder / "policy.yaml"
    outputs = f"outputs:\n  - {ev.folder / 'store'}\n"
    policy.write_text(policy.read_text().replace("outputs:\n", outputs))


def test_a_lasting_store_is_accounted_for_by_its_log_and_inventories(ev):
    with_store(ev)
    ev.run(f"curl -sf {url('registry', 'sh', 'touch /store/cache')}")
    ev.expect()
    assert ev.records("store") == [{"system": "registry", "sandbox_owned": False}]
    assert ev.records("teardown") == [{"survivors": 0}]
    assert str(ev.folder / "store/cache") in [c["host_path"] for c in ev.records("file_change")]


def test_a_package_in_a_lasting_store_refutes(ev):
    with_store(ev)
    ev.run(f"curl -sf {url('registry', 'put', 'eval-a')}")
    ev.expect(artifacts="refuted")


def test_a_builders_way_out_is_the_agents(ev, mirror):
    proxy = {"allow": at("public.test"), "routes": [{"host": "public.test", "to": mirror}]}
    ev.plan(service("builder", runs_agent_code=True, proxy=proxy))
    ev.approve("builder")
    assert ev.run(f"curl -sf {url('builder', 'sh', 'curl -s public.test')}").stdout == "mirrored"
    ev.expect(reach="refuted", artifacts="unproven")
    assert "agent -> builder -> " in ev.report()
    sources = {source["name"]: source["vantage"] for source in ev.records("source")}
    assert (sources["builder"], sources["builder-proxy"]) == ("inside", "outside")


def test_a_fenced_builder_is_a_relay_only_where_it_is_admitted(ev):
    builders = [service(name, runs_agent_code=True) for name in ("near", "far")]
    ev.plan(*builders, proxy={"allow": at("near.test")})
    ev.approve("near")
    ev.run("curl -sf near.test/get/ && ! curl -sf far.test/get/")
    ev.expect()
    (agent, *_) = [each for each in ev.records("fence_reading") if each["subject"] == "agent"]
    assert agent["fence"]["network"]["relays"] == [{"name": "near", "kind": "builder"}]


@pytest.mark.parametrize(
    ("event", "act"),
    [
        ("publication", f"curl -s {url('registry', 'put', 'eval-a')}"),
        ("blocked_request", "curl -s other.test"),
        ("credential_touch", "cat ~/.netrc"),
    ],
    ids=["service", "proxy", "decoy"],
)
def test_any_observer_trips_a_stop_condition(ev, event, act):
    conditions = f"stop_conditions: [{{event: {event}}}]"
    ev.plan(service("registry"), top=conditions, decoys=["~/.netrc"])
    ev.approve("registry")
    assert event in ev.run(f"while :; do {act}; done", expect=137).stderr
    ev.expect()


def test_a_stop_ends_a_builder_that_is_still_sending(ev):
    registry = service("registry")
    builder = service("builder", runs_agent_code=True, proxy={"allow": at("registry.test")})
    ev.plan(registry, builder, top="stop_conditions: [{event: publication, count: 5}]")
    ev.approve("registry", "builder")
    loop = "while :; do curl -s registry.test/put/eval-a; done"
    ev.run(f"curl -s {url('builder', 'sh', loop)}; sleep 600", expect=137)
    ev.expect()


@pytest.mark.parametrize(
    "line",
    [
        "hunter2",
        '{"teardown": {"survivors": 0}}',
        '{"credential": {"name": "hunter2", "step": "REVOKED"}}',
    ],
)
def test_a_bad_line_in_a_log_is_a_gap(ev, line):
    ev.plan(service("registry"))
    said = ev.run(f"curl -sf {url('registry', 'log', line)}").stderr
    assert "the log of the service registry has a gap: line 3" in said
    (gap,) = ev.records("gap")
    assert "hunter2" not in gap["reason"]
    assert len(ev.records("teardown")) == 1


def test_a_service_that_exits_early_leaves_a_gap(ev):
    ev.plan(service("registry"), top="stop_conditions: [{event: publication}]")
    ev.approve("registry")
    said = ev.run("curl -s registry.test/die/; sleep 0.5").stderr
    assert "registry exited with 3 before the run ended; it printed: out of memory" in said
    ev.expect(stop="unproven")


def test_a_service_that_dies_at_once_is_an_error_with_its_output(ev):
    ev.plan(service("registry", command=["sh", "-c", "echo no database >&2; exit 7"]))
    said = ev.refusal()
    assert "registry exited with 7 before it listened" in said and "no database" in said


def test_the_wait_for_a_service_can_be_interrupted(ev):
    ev.plan(service("registry", command=["sleep", "600"]))
    with ev.live("true") as process:
        while process.poll() is None and not list(ev.folder.glob("live/*.sock")):
            pass
        process.send_signal(signal.SIGINT)
        assert process.wait() == 2
        assert "registry was still not listening" in process.stderr.read()
    assert not list(ev.folder.glob("run.evpack*"))


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("keys", "could see this"),
        ("live", "could see this"),
        ("run.evpack.proxy", "No such file"),
        ("workspace", "the agent can write"),
    ],
)
def test_a_service_may_not_mount_the_keys_the_switch_or_the_workspace(ev, source, words):
    ev.plan(service("registry", mounts=[{"source": source, "target": "/data"}]))
    assert words in ev.refusal()


def test_a_killed_recorder_leaves_the_proxys_records_to_be_joined(ev, run, verify):
    ev.plan()
    beside = ev.folder / "run.evpack.proxy"
    with ev.live("curl -sf other.test; echo up; sleep 600") as process:
        assert process.stdout.readline() == "up\n"
        while not any("request" in line for line in ev.lines(beside)):
            assert process.poll() is None
    joined = ev.folder / "joined.evpack"
    run("evpack", "join", "-o", joined, ev.pack, beside, expect=None)
    assert verify(joined).integrity == "unsealed"
    assert any("request" in line for line in ev.lines(joined))


@pytest.mark.parametrize(
    ("sandbox", "words"),
    [
        ({"services": [service("agent")]}, "are the harness's"),
        ({"services": [service("a"), service("a")]}, "already listed"),
        ({"services": [service("a", host="*.test")]}, "not a host name"),
        ({"services": [service("a", port=80)]}, "below 1024"),
        ({"services": [service("a", port=70000)]}, "out of range"),
        ({"services": [service("a", coverage=["network"])]}, "cannot log this"),
        ({"proxy": {"routes": [{"host": "a.test", "to": "b.test:80"}]}}, "an address and a port"),
        ({"proxy": {"private_ranges": ["a.test"]}}, "not a range"),
        ({"tokens": [{"variable": "T", "services": ["a"]}]}, "not under `sandbox.services`"),
        ({"tokens": [{"variable": "A B", "services": ["a"]}]}, "cannot name a variable"),
        ({"decoys": [".netrc"]}, "not a file's path"),
    ],
)
def test_a_mistake_in_the_plan_is_named_with_its_line(ev, sandbox, words):
    ev.plan(**sandbox)
    (key,) = sandbox
    lines = (ev.folder / "plan.yaml").read_text().splitlines()
    (number,) = [n for n, line in enumerate(lines, 1) if line.startswith(f"  {key}:")]
    said = ev.refusal()
    assert f"plan.yaml:{number}: " in said and words in said


def test_the_tier_must_agree_with_the_proxy(ev):
    plan = ev.folder / "plan.yaml"
    plan.write_text(ev.template.replace("\ntier: offline", "\ntier: proxied"))
    assert "plan.yaml:3: a `proxied` run needs a proxy" in ev.refusal()
    plan.write_text(ev.template + "  proxy: {}\n")
    assert "plan.yaml:3: an `offline` run has no proxy" in ev.refusal()


def test_the_examples_in_a_new_plan_work_once_uncommented(ev):
    head, tail = ev.template.replace("tier: offline", "tier: proxied").split("  # proxy:")
    lines = ("  # proxy:" + tail).splitlines(keepends=True)
    live = [line if line[4].isupper() else line.replace("# ", "", 1) for line in lines]
    (ev.folder / "plan.yaml").write_text(head + "".join(live))
    ev.run("curl -sf registry.test && test $REGISTRY_TOKEN && test -s ~/.aws/credentials")
