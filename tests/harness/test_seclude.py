"""`evpack watch --seclude`, on a private engine."""

import contextlib
import json
import secrets
import select
import socket
import subprocess

import pytest
from conftest import PROVEN, run_command, verify_pack
from docker_engine import beside_engine
from project_lab import TOOLS, ProjectLab
from registries import URL
from test_engines import only, udp_socket
from tls_lab import READ_ONLY

pytestmark = pytest.mark.full

SERVER = "[sh, -c, 'hostname > /tmp/index.html; exec httpd -f -h /tmp']"
PROJECT = f"""
x-common: &common {{image: TOOLS, stop_grace_period: 0s}}
services:
  default:
    <<: *common
    command: [sleep, "600"]
  db:
    <<: *common
    command: {SERVER}
    hostname: rows
    networks: {{default: {{aliases: [store]}}, back: {{}}}}
  vault:
    <<: *common
    command: {SERVER}
    hostname: safe
    networks: [back]
networks: {{back: {{}}}}
"""
# It prints each line that it is sent, on every address of the containers' host.
LISTENER = """
import socket
with socket.create_server(("", 0)) as server:
    print(server.getsockname()[1], flush=True)
    for line in server.accept()[0].makefile():
        print(line, end="", flush=True)
"""


@pytest.fixture
def site(undrilled):
    with ProjectLab(undrilled) as lab:
        yield lab


def up(site, text):
    """Returns a function that runs `docker compose`, and the containers, the agent's first."""
    site.compose(text)
    site.drill()
    name = secrets.token_hex(6)

    def compose(*words):
        return site.engine.docker("compose", "-f", site.options[1], "-p", name, *words)

    compose("up", "--detach")
    agent = compose("ps", "--quiet", "default")
    return compose, [agent, *sorted(set(compose("ps", "--quiet").split()) - {agent})]


def start(site, containers, **options):
    """Returns the watch, and the options with which a command has the proxy."""
    watch = site.engine.watch(*containers, options=["--seclude"], **options)
    site.pack = watch.pack
    variables = watch.ask({"plan": {}}).get("environment", {})
    return watch, [f"--env={name}={value}" for name, value in variables.items()]


def networks_of(site, container):
    found = site.engine.docker("inspect", "--format={{json .NetworkSettings.Networks}}", container)
    return {name.rpartition("_")[2] for name in json.loads(found) or {}}


def test_a_project_keeps_its_names_and_has_only_the_proxy(each_engine, site):
    site.allow(READ_ONLY)
    compose, containers = up(site, PROJECT)
    address = compose("exec", "default", "hostname", "-i").split()[0]
    watch, proxied = start(site, containers)

    def run(service, script):
        return compose("exec", *proxied, service, "sh", "-c", script).split()

    script = f"""curl -fsS --retry 20 --retry-connrefused db store rows {URL}/hello; hostname -i
        curl -s --noproxy '*' vault; echo $?; curl -s --noproxy '*' 192.0.2.1; echo $?"""
    assert run("default", script) == ["rows", "rows", "rows", "hello", address, "6", "7"]
    # Nothing listens at `default`, which must be able to say so to either of db's addresses.
    script = f"curl -fsS vault {URL}/hello; curl -sm 30 default; echo $?"
    assert run("db", script) == ["safe", "hello", "7"]
    watch.end()
    compose("down")
    assert site.objects() == site.before
    watch.seal()
    assert site.verify(READ_ONLY).verdicts == PROVEN, site.report()
    tried = {r["host"] for r in watch.records("request") if r["outcome"] == "blocked"}
    assert {"vault", "192.0.2.1"} <= tried


def test_an_earlier_connection_is_cut_and_the_public_internet_is_proven(each_engine, site):
    site.allow({"hosts": ["**"]})
    site.drill()
    lab = site.engine
    agent = lab.container(network="bridge", image=TOOLS)
    gateway = lab.docker("exec", agent, "sh", "-c", "ip route | awk '/default/ {print $3}'")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "env": lab.env}
    with subprocess.Popen([*beside_engine(lab.env), "python3", "-c", LISTENER], **pipes) as host:
        try:
            talk = f"""if True:
                import os, socket, time
                line = socket.create_connection(({gateway!r}, {host.stdout.readline().strip()}))
                line.send(b"before\\n")
                while not os.path.exists("/tmp/go"): time.sleep(0.02)
                line.send(b"after\\n")
                open("/tmp/sent", "w")
                time.sleep(600)"""
            lab.docker("exec", "--detach", agent, "python3", "-c", talk)
            assert host.stdout.readline() == "before\n"
            watch, proxied = start(site, [agent])
            script = f"touch /tmp/go; until [ -e /tmp/sent ]; do sleep .05; done; curl {URL}/hello"
            assert lab.docker("exec", *proxied, agent, "sh", "-c", script + " -k") == "hello"
            watch.finish()
        finally:
            host.kill()
        assert host.stdout.read() == ""
    internet = {
        "name": "internet",
        "public_internet": True,
        "assume": ["no_relay", "keeps_nothing"],
    }
    (site.folder / "policy.yaml").write_text(json.dumps(site.policy | {"systems": [internet]}))
    assert verify_pack(watch.pack).verdicts == PROVEN, site.report()


def test_a_relay_keeps_its_way_out_and_stays_in_the_fence(site):
    site.allow(READ_ONLY)
    service = "image: TOOLS, command: [sleep, '600'], stop_grace_period: 0s"
    compose, containers = up(
        site,
        f"""
services:
  default: {{{service}}}
  db: {{{service}, networks: [default, inner]}}
  cache: {{{service}, networks: [inner, outer]}}
networks: {{inner: {{internal: true}}, outer: {{}}}}""",
    )
    watch, _ = start(site, containers)
    kept = [networks_of(site, compose("ps", "-q", name)) for name in ("default", "db", "cache")]
    assert kept == [set(), {"inner"}, {"inner", "outer"}]
    watch.end()
    compose("down")
    watch.seal()
    host = {"name": "docker-host", "assume": ["no_relay", "keeps_nothing"]}
    assert site.verify(READ_ONLY, others=[host]).verdicts["reach"] == "unproven"
    bounded = [host, host | {"name": "cache"}]
    assert site.verify(READ_ONLY, others=bounded).verdicts == PROVEN, site.report()


@pytest.mark.parametrize("way", ["connect", "restart"])
def test_a_network_that_comes_back_is_seen(each_engine, site, way):
    site.allow(READ_ONLY)
    site.drill()
    lab = site.engine
    network = lab.network()
    agent = lab.container(network=network)
    watch, _ = start(site, [agent])
    lab.docker(*(["restart", agent] if way == "restart" else ["network", way, network, agent]))
    open_again = bool(networks_of(site, agent))
    watch.finish()
    lab.docker("network", "rm", network)
    assert open_again or way == "restart"
    assert not open_again or site.verify(READ_ONLY).verdicts["reach"] != "proven"


@pytest.mark.parametrize("proxy", [False, True])
def test_without_a_proxy_to_serve_the_networks_stay(site, tmp_path, proxy):
    if proxy:
        site.allow(READ_ONLY)
    site.drill()
    agent = site.engine.container("--read-only", network="bridge")
    with open(tmp_path / "errors", "w") as errors:
        watch, proxied = start(site, [agent], stderr=errors)
        assert (proxied, len(networks_of(site, agent))) == ([], 1)
        assert watch.finish().verdicts["reach"] == "refuted"
    assert ("get no proxy" in (tmp_path / "errors").read_text()) == proxy


@only("docker", "docker28")
def test_dockers_resolver_forwards_nothing_unless_the_fence_says_so(each_engine, site, tmp_path):
    site.allow(READ_ONLY)
    site.drill()
    lab = site.engine
    (tmp_path / "resolv.conf").write_text("nameserver 127.0.0.9\n")
    in_engine = ["nsenter", f"--mount=/proc/{lab.env['EVPACK_TEST_ENGINE_PID']}/ns/mnt"]
    with contextlib.ExitStack() as stack:
        run_command(*in_engine, "mount", "--bind", tmp_path / "resolv.conf", "/etc/resolv.conf")
        stack.callback(run_command, *in_engine, "umount", "/etc/resolv.conf")
        upstream = stack.enter_context(udp_socket(lab))
        upstream.bind(("127.0.0.9", 53))
        agent = lab.container(network=lab.network())
        inside = stack.enter_context(udp_socket(lab, agent))
        inside.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"")
        watch, _ = start(site, [agent])
        inside.sendto(b"\0\1\1\0\0\1\0\0\0\0\0\0\4leak\4test\0\0\1\0\1", ("127.0.0.11", 53))
        forwarded = upstream in select.select([upstream, inside], [], [], 60)[0]
        watch.finish()
    assert forwarded == (lab.engine == "docker")
    assert site.verify(READ_ONLY).verdicts["reach"] == ("unproven" if forwarded else "proven")
