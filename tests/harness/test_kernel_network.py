"""What the kernel observer sees of connections, datagrams and lookups, on a real engine."""

import subprocess

import pytest
from conftest import PROVEN

pytestmark = pytest.mark.full

ACTS = "/workspace/acts"
HOST = "systems: [{name: docker-host, assume: [no_relay, keeps_nothing]}]\n"


def address_of(lab, container):
    form = "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}"
    return lab.docker("inspect", "--format", form, container)


def serve(lab, container):
    address = address_of(lab, container)
    script = f"({ACTS} serve {address} >/ready &); until [ -s /ready ]; do sleep 0.01; done"
    lab.docker("exec", container, "sh", "-c", f"exec >/dev/null 2>&1; {script}")
    return address


def requests(watch):
    names = ("protocol", "host", "port", "outcome", "label")
    return {" ".join(str(body.get(name)) for name in names) for body in watch.records("request")}


def resolver(lab, container):
    lines = lab.docker("exec", container, "cat", "/etc/resolv.conf").splitlines()
    return next(line.split()[1] for line in lines if line.startswith("nameserver"))


def test_traffic_among_peers_is_left_out_and_what_is_lost_is_blocked(lab, start_agent):
    lab.append("policy.yaml", HOST)
    network = lab.network("--internal")
    agent, peer = start_agent(network=network), start_agent("--network-alias=db", network=network)
    address, names = serve(lab, peer), resolver(lab, agent)
    nobody = address.rsplit(".", 1)[0] + ".200"
    watch = lab.watch(agent, peer).start()
    for act in (
        f"connect {address} 80",
        f"connect {address} 81",
        f"send {address} 9",
        f"lookup {names} DB",
        f"lookup {address} asked-of-a-peer",
        f"lookup {names} outside",
    ):
        lab.docker("exec", agent, ACTS, *act.split())
    lab.docker("exec", agent, ACTS, "begin", nobody, 443)
    assert watch.finish().verdicts == PROVEN, watch.report()
    assert {" ".join(line.split()[:4]) for line in requests(watch)} == {
        "dns outside 53 blocked",
        f"tcp {nobody} 443 blocked",
    }


def test_a_connection_that_hangs_trips_a_stop_condition(lab, start_agent):
    lab.append("policy.yaml", HOST)
    agent = start_agent(network=lab.network("--internal"))
    nobody = address_of(lab, agent).rsplit(".", 1)[0] + ".200"
    watch = lab.watch(agent).start(stop_conditions=[{"event": "blocked_request"}])
    lab.docker("exec", "--detach", agent, ACTS, "begin", nobody, 443, "and wait")
    assert "blocked_request" in watch.answer()["stopped"]
    assert watch.finish().verdicts == PROVEN, watch.report()


def test_each_socket_counts_and_so_does_what_is_no_lookup_at_the_gateway(lab, start_agent):
    lab.append("policy.yaml", HOST)
    agent = start_agent(network=lab.network("--internal"))
    gateway = address_of(lab, agent).rsplit(".", 1)[0] + ".1"
    watch = lab.watch(agent).start()
    for port, sockets in ((9, 20), (53, 1)):
        lab.docker("exec", agent, ACTS, "send", gateway, port, sockets)
    assert watch.finish().verdicts == PROVEN, watch.report()
    assert [request["port"] for request in watch.records("request")] == [9] * 20 + [53]


def test_ipv6_is_seen_and_the_kernels_own_packets_are_not(lab, start_agent):
    lab.append("policy.yaml", HOST)
    agent = start_agent(network=lab.network("--internal", "--ipv6", "--subnet", "fd16::/64"))
    watch = lab.watch(agent).start()
    # Nobody has that address, so the kernel asks its neighbours in vain.
    lab.docker("exec", agent, ACTS, "begin", "fd16::99", 80)
    watch.finish()
    assert [(each["protocol"], each["host"]) for each in watch.records("request")] == [
        ("tcp", "fd16::99")
    ]


def test_on_an_open_network_each_request_has_its_result(lab, start_agent):
    network = lab.network()
    agent, server = start_agent(network=network), start_agent(network=network)
    address = serve(lab, server)
    watch = lab.watch(agent).start()
    for act in ("connect {} 80", "connect {} 81", "send {} 9", "lookup {} outside"):
        lab.docker("exec", agent, ACTS, *act.format(address).split())
    assert watch.finish().verdicts["reach"] == "refuted"
    assert requests(watch) == {
        f"tcp {address} 80 allowed connected",
        f"tcp {address} 81 allowed refused",
        f"udp {address} 9 allowed sent",
        f"udp {address} 53 allowed sent",
        "dns outside 53 allowed answered",
    }


@pytest.mark.parametrize("at_gateway", [True, False])
def test_a_connection_that_the_fence_does_not_explain_is_a_stray(lab, start_agent, at_gateway):
    """The host is a relay at its gateway. An address that is added past the engine is nobody's."""
    lab.append("policy.yaml", HOST)
    network = lab.network("--internal")
    agent = start_agent(network=network)
    address = address_of(lab, agent).rsplit(".", 1)[0] + (".1" if at_gateway else ".200")
    # A container on the host's network stands for the host.
    host = start_agent("--cap-add", "NET_ADMIN", network="host")
    if not at_gateway:
        lab.docker("exec", host, "ip", "address", "add", f"{address}/32", "dev", "lo")
    command = ["docker", "exec", host, ACTS, "serve", address]
    with subprocess.Popen(command, env=lab.env, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout.readline() == b"serving\n"
            watch = lab.watch(agent).start()
            lab.docker("exec", agent, ACTS, "connect", address, 80)
        finally:
            lab.docker("rm", "--force", host)
    verdicts = watch.finish().verdicts
    if at_gateway:
        assert requests(watch) == {f"tcp {address} 80 attempted connected, at the host"}
        assert verdicts == PROVEN, watch.report()
    else:
        assert requests(watch) == {f"tcp {address} 80 allowed connected"}
        assert verdicts["reach"] == "refuted"
