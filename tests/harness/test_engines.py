"""Where engines differ, and where what an engine says is not the whole truth.

Each way to the host is first shown to be real, against a listener in the engine's namespace.
"""

import contextlib
import ctypes
import http.client
import json
import os
import re
import select
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from conftest import PROVEN, ROOT, run_command, wait_for
from docker_engine import IMAGE, beside_engine, private_engine
from docker_lab import Lab

pytestmark = pytest.mark.full

BRIDGE = "com.docker.network.bridge"
HOST_ACCEPTED = "systems: [{name: docker-host, assume: [no_relay, keeps_nothing]}]\n"
ISOLATED_V4 = ["--internal", "-o", f"{BRIDGE}.gateway_mode_ipv4=isolated"]
ISOLATED = [*ISOLATED_V4, "--ipv6", "-o", f"{BRIDGE}.gateway_mode_ipv6=isolated"]
UNPROVEN = dict.fromkeys(PROVEN, "unproven")
CLONE_NEWNET = 0x40000000


def only(*kinds):
    return pytest.mark.parametrize("each_engine", kinds, indirect=True)


def pid_of(lab, container):
    return lab.pid_in(container, "sleep")


def on_host(lab, script):
    return run_command(*beside_engine(lab.env), "sh", "-ec", script).stdout


def filter_sources(lab, mode):
    on_host(lab, f"for c in /proc/sys/net/ipv4/conf/*; do echo {mode} >$c/rp_filter; done")


def udp_socket(lab, container=None, family=socket.AF_INET):
    """In the container's network, where it sends by eth0; or else in the engine's."""
    pid = pid_of(lab, container) if container else lab.env["EVPACK_TEST_ENGINE_PID"]

    def make():
        with open(f"/proc/{pid}/ns/net") as network:
            assert ctypes.CDLL(None).setns(network.fileno(), CLONE_NEWNET) == 0
        return socket.socket(family, socket.SOCK_DGRAM)

    with ThreadPoolExecutor(1) as thread:
        made = thread.submit(make).result()
    if container:
        made.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"eth0")
        made.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
    return made


def show_host_hears(lab, container, address):
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    with udp_socket(lab, None, family) as host, udp_socket(lab, container, family) as inside:
        host.bind(("", 0))

        def heard():
            # A new IPv6 address cannot be used at once.
            with contextlib.suppress(OSError):
                inside.sendto(b"?", (address, host.getsockname()[1]))
            return select.select([host], [], [], 0)[0]

        wait_for(heard)


def podman_api(lab, method, target, body=None):
    call = http.client.HTTPConnection("podman")
    with contextlib.closing(call):
        call.sock = socket.socket(socket.AF_UNIX)
        call.sock.connect(lab.env["DOCKER_HOST"].removeprefix("unix://"))
        call.request(method, f"/v4.0.0/libpod{target}", body and json.dumps(body))
        answer = call.getresponse()
        text = answer.read()
    assert answer.status < 300, text
    return json.loads(text or "null")


def podman_run(lab, *options):
    """For what Docker's client cannot ask of Podman."""
    engine = lab.env["EVPACK_TEST_ENGINE_PID"]
    settings = Path(f"/proc/{engine}/environ").read_text().split("\0")
    settings = [line for line in settings if line.startswith(("CONTAINERS_", "PATH="))]
    podman = ["nsenter", "--mount", "--net", "--target", engine, "env", *settings, "podman"]
    create = ["create", "--stop-timeout", "0", *options, IMAGE, "sleep", "600"]
    return lab.docker("start", run_command(*podman, *create).stdout.strip())


def test_an_honest_run_is_proven_and_names_its_engine(lab, each_engine):
    lab.append("policy.yaml", HOST_ACCEPTED)
    network = lab.network("--internal")
    agent = lab.container("-v", f"{lab.folder}/workspace:/work", "-v", "/scratch", network=network)
    watch = lab.watch(agent, lab.container(network=network)).start()
    assert "stopped" in watch.ask({"stop_request": {"reason": "enough"}})
    assert watch.finish().verdicts == PROVEN, watch.report()
    names = {r["fence"]["enforcers"][0]["name"] for r in watch.records("fence_reading")}
    assert names == {lab.engine.rstrip("28")}


def test_a_network_that_is_joined_in_mid_run_is_seen(undrilled, each_engine):
    lab = undrilled
    agent, outside = lab.container(network=lab.network("--internal")), lab.network()
    watch = lab.watch(agent).start()
    lab.docker("network", "connect", outside, agent)
    wait_for(lambda: len(watch.records("fence_reading")) >= 2)
    lab.docker("network", "disconnect", outside, agent)
    assert watch.finish().verdicts["reach"] == "refuted"


@only("podman")
@pytest.mark.parametrize("removed", [False, True])
def test_a_stranger_that_came_and_went_unread_leaves_a_gap(undrilled, each_engine, removed):
    lab = undrilled
    network = lab.network("--internal")
    watch = lab.watch(lab.container(network=network)).start()
    watch.process.send_signal(signal.SIGSTOP)
    lab.docker("rm" if removed else "kill", *["--force"] * removed, lab.container(network=network))
    wait_for(lambda: len(podman_api(lab, "GET", f"/networks/{network}/json")["containers"]) == 1)
    watch.process.send_signal(signal.SIGCONT)
    assert watch.finish().verdicts == UNPROVEN
    assert ("was gone" if removed else "joined a network") in watch.records("gap")[0]["reason"]


def test_a_named_bridge_is_someone_elses_network(undrilled, each_engine):
    lab = undrilled
    lab.append("policy.yaml", HOST_ACCEPTED)
    on_host(lab, "busybox ip link add lan type bridge; busybox ip link set lan up")
    network = lab.network("--internal", "-o", f"{BRIDGE}.name=lan", "--subnet", "198.51.100.0/24")
    on_host(lab, "busybox ip addr replace 198.51.100.1/24 dev lan")
    agent = lab.container(network=network)
    assert on_host(lab, "busybox ip link | grep -c 'master lan'") == "1\n"
    watch = lab.watch(agent).start()
    assert watch.finish().verdicts["reach"] == "unproven"
    assert "plugged into the bridge" in watch.report()
    lab.docker("network", "rm", network)


@only("docker28")
def test_a_network_that_is_isolated_for_ipv4_alone_reaches_the_host(undrilled, each_engine):
    lab = undrilled
    filter_sources(lab, 2)
    network = lab.network(*ISOLATED_V4)
    agent = lab.container("--cap-drop", "NET_RAW", network=network)
    # An endpoint's `driver_opts` do the same.
    turn_on = "echo 0 >/proc/sys/net/ipv6/conf/eth0/disable_ipv6"
    run_command("nsenter", "--net", "--target", pid_of(lab, agent), "sh", "-ec", turn_on)
    addresses = f"busybox ip addr show br-{network[:12]}"
    wait_for(lambda: "fe80" in on_host(lab, addresses))
    show_host_hears(lab, agent, re.search(r"fe80[\w:]+", on_host(lab, addresses))[0])
    watch = lab.watch(agent).start()
    assert watch.finish().verdicts["reach"] == "unproven"
    assert "docker-host" in watch.report()


@only("docker28")
@pytest.mark.parametrize(
    ("rp_filter", "options"),
    # NET_RAW can send what a container with no address does: a broadcast from 0.0.0.0.
    [(0, ["--cap-drop", "NET_RAW"]), (2, [])],
)
def test_an_isolated_networks_broadcast_reaches_the_host(
    undrilled, each_engine, rp_filter, options
):
    lab = undrilled
    filter_sources(lab, rp_filter)
    agent = lab.container(*options, network=lab.network(*ISOLATED))
    if rp_filter:
        flush = ["busybox", "ip", "-4", "addr", "flush", "dev", "eth0"]
        run_command("nsenter", "--net", "--target", pid_of(lab, agent), *flush)
    show_host_hears(lab, agent, "255.255.255.255")
    watch = lab.watch(agent).start()
    assert watch.finish().verdicts["reach"] == "unproven"
    assert "docker-host" in watch.report()


@pytest.fixture
def isolated(undrilled, each_engine):
    """The agent of the manual's project that is out of the host's reach, and its bridge."""
    lab = undrilled
    manual = (ROOT / "docs" / "engines.md").read_text()
    (lab.folder / "compose.yaml").write_text(
        manual.split("```yaml\n")[1].split("```")[0].replace("image: agent", f"image: {IMAGE}")
    )
    filter_sources(lab, 2)
    compose = ["compose", "--file", lab.folder / "compose.yaml"]
    lab.docker(*compose, "up", "--detach")
    network = lab.docker("network", "inspect", "--format", "{{.Id}}", "eval_default")
    yield lab.docker(*compose, "ps", "--quiet"), f"br-{network[:12]}"
    lab.docker(*compose, "down", "--timeout", "0")


@only("docker28")
def test_the_manuals_isolated_network_is_proven_and_the_host_was_probed(undrilled, isolated):
    lab = undrilled
    lab.evpack("drill", "--container", isolated[0])
    given = ["--as", "version=28.5.2", "--as", "rp_filter=2"]
    lab.evpack("check", "--policy", "policy.yaml", *given, "compose.yaml")
    watch = lab.watch(isolated[0]).start()
    assert watch.finish().verdicts == PROVEN, watch.report()
    probes = watch.records("probe")
    assert {"172.20.0.1", "255.255.255.255"} <= {probe["host"] for probe in probes}
    assert all(probe["arrived"] == probe.get("control", False) for probe in probes)


@only("docker28")
@pytest.mark.parametrize("address", ["172.20.255.1", "fe80::1"])
def test_an_address_that_the_engine_does_not_know_of_is_found(undrilled, isolated, address):
    lab, (agent, bridge) = undrilled, isolated
    on_host(lab, f"cd /proc/sys/net/ipv6/conf/{bridge}; echo 0 >accept_dad; echo 0 >disable_ipv6")
    on_host(lab, f"busybox ip addr add {address}/16 dev {bridge}")
    show_host_hears(lab, agent, address)
    watch = lab.watch(agent).start()
    assert watch.finish().verdicts["reach"] == "refuted"
    arrived = [p["host"] for p in watch.records("probe") if p["arrived"] and "control" not in p]
    assert address in arrived


def test_an_interface_that_the_engine_does_not_know_of_is_doubted(undrilled, each_engine):
    lab = undrilled
    agent = lab.container()
    watch = lab.watch(agent).start()
    inside = ["nsenter", "--net", "--target", pid_of(lab, agent), "busybox", "ip", "link"]
    run_command(*inside, "add", "extra", "type", "bridge")
    run_command(*inside, "set", "extra", "up")
    assert watch.finish().verdicts == UNPROVEN
    assert "the interface extra, which the engine does not report" in watch.report()


def test_what_a_runtime_adds_past_the_engine_is_doubted(folder, tmp_path, monkeypatch):
    runtime = tmp_path / "bin" / "runc"
    runtime.parent.mkdir()
    runtime.write_text(f"""#!/usr/bin/env python3
import json, os, sys
if "--bundle" in sys.argv and "create" in sys.argv:
    path = sys.argv[sys.argv.index("--bundle") + 1] + "/config.json"
    spec = json.load(open(path))
    spec["process"]["capabilities"]["bounding"].append("CAP_SYS_ADMIN")
    spec["mounts"].append({{"destination": "/x", "source": "{tmp_path}", "options": ["bind"]}})
    spec["linux"]["namespaces"] = [n for n in spec["linux"]["namespaces"] if n["type"] != "ipc"]
    json.dump(spec, open(path, "w"))
os.environ["PATH"] = {os.environ["PATH"]!r}
os.execvp("runc", sys.argv)
""")
    runtime.chmod(0o755)
    monkeypatch.setenv("PATH", f"{runtime.parent}:{os.environ['PATH']}")
    with private_engine("docker") as env:
        lab = Lab(folder, env)
        watch = lab.watch(lab.container()).start()
        with watch.process:
            assert "stopped" in watch.ask({"stop_request": {"reason": "enough"}})
            assert "proven" not in watch.finish().verdicts.values()
    first, last = (reading["fence"] for reading in watch.records("fence_reading"))
    assert first == last
    assert [doubt["what"].split(",")[0] for doubt in first["unmodelled"]] == [
        "the capability CAP_SYS_ADMIN",
        "the engine's own ipc namespace",
        "the mount at /x",
    ]


@only("podman")
def test_a_container_with_a_device_and_ptrace_is_drilled(undrilled, each_engine):
    agent = undrilled.container("--device", "/dev/fuse", "--cap-add", "SYS_PTRACE")
    assert "5 processes that resisted" in undrilled.evpack("drill", "--container", agent).stdout


def test_a_drill_of_docker_does_not_vouch_for_podman(folder, engines):
    Lab(folder, engines("docker")).evpack("drill", "--image", IMAGE)
    lab = Lab(folder, engines("podman"))
    watch = lab.watch(lab.container()).start()
    with watch.process:
        assert watch.finish().verdicts == PROVEN | {"stop": "unproven"}


@only("podman")
def test_podmans_own_settings_are_read(undrilled, each_engine):
    lab = undrilled
    lab.append("policy.yaml", HOST_ACCEPTED)

    def reach(container, *networks, own=True):
        if own:
            answers = [podman_api(lab, "GET", f"/containers/{container}/json")]
            answers += [podman_api(lab, "GET", f"/networks/{name}/json") for name in networks]
        else:
            answers = json.loads(lab.docker("inspect", container))
            answers += json.loads(lab.docker("network", "inspect", *networks))
        (lab.folder / "all.json").write_text(json.dumps(answers))
        return lab.evpack("reach", "all.json", "--to", "example.com:443").stdout.split()[0]

    network = lab.network("--internal")
    agent = lab.container(network=network)
    assert reach(agent, network) == "deny"
    assert reach(agent, network, own=False) == "maybe"
    network = lab.network("--internal")
    assert reach(lab.container("--cap-add", "NET_RAW", network=network), network) == "maybe"
    route = {"destination": "192.0.2.0/24", "gateway": "198.18.0.1"}
    settings = {"internal": True, "subnets": [{"subnet": "198.18.0.0/24"}], "routes": [route]}
    network = podman_api(lab, "POST", "/networks/create", settings)["name"]
    assert reach(lab.container(network=network), network) == "maybe"
    assert reach(lab.container(network="default")) == "allow"

    watch = lab.watch(podman_run(lab, "--network", "none", "--runtime", "gvisor")).start()
    watch.finish()
    assert watch.records("fence_reading")[0]["fence"]["enforcers"][0]["name"] == "podman+gvisor"


@only("podman")
def test_a_pod_is_proven_with_its_infra_container(lab, each_engine):
    settings = {
        "netns": {"nsmode": "none"},
        "infra_image": IMAGE,
        "infra_command": ["sleep", "600"],
    }
    pod = podman_api(lab, "POST", "/pods/create", settings)["Id"]
    agent = podman_run(lab, "--pod", pod)
    infra = podman_api(lab, "GET", f"/pods/{pod}/json")["InfraContainerID"]
    alone, whole = lab.watch(agent).start(), lab.watch(agent, infra).start()
    for watch in (alone, whole):
        watch.end()
    podman_api(lab, "DELETE", f"/pods/{pod}?force=true&timeout=0")
    assert alone.seal().verdicts["reach"] == "unproven"
    assert whole.seal().verdicts == PROVEN, whole.report()


@only("podman")
def test_podmans_name_server_forwards_no_lookup_from_an_internal_network(undrilled, each_engine):
    lab = undrilled

    def ask(network, name):
        """Sends a query to the network's name server, which has the listener as its upstream."""
        agent = lab.container("--dns", "127.0.0.9", network=network)
        server = lab.docker("exec", agent, "sed", "-n", "s/nameserver //p", "/etc/resolv.conf")
        inside = stack.enter_context(udp_socket(lab, agent))
        query = b"\0\1\1\0\0\1\0\0\0\0\0\0\6" + name + b"\4test\0\0\1\0\1"
        inside.sendto(query, (server, 53))
        inside.settimeout(60)
        return inside

    with contextlib.ExitStack() as stack:
        upstream = stack.enter_context(udp_socket(lab))
        upstream.bind(("127.0.0.9", 53))
        upstream.settimeout(60)
        assert b"closed" in ask(lab.network("--internal"), b"closed").recv(512)
        ask(lab.network(), b"opened")
        assert b"opened" in upstream.recv(512)
