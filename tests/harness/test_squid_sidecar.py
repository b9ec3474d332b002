"""A real Squid in a container of the run, as an enforcer."""

import ctypes
import json
import re
import secrets
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from conftest import PROVEN, ROOT, run_command, wait_for
from docker_engine import CHOSEN, IMAGE
from squid_lab import SQUID_IMAGE, import_squid

pytestmark = pytest.mark.full

SYSTEMS = """systems:
  - {name: docker-host, assume: [no_relay, keeps_nothing]}
  - {name: mirror, at: [{hosts: [mirror.test], ports: [8080]}], assume: [no_relay, keeps_nothing]}
"""
RULES = """acl mirror dstdomain -n mirror.test
acl mirror_port port 8080
http_access allow mirror mirror_port
"""
LOG = "access_log stdio:/tmp/access.log\n"
REST = """http_access deny all
http_port 3128
cache deny all
pid_filename none
pinger_enable off
cache_log /tmp/cache.log
dns_nameservers 127.0.0.1
visible_hostname squid.test
"""
GET = "GET http://{0}:8080/passwd HTTP/1.0\r\n\r\n"
CONNECT = "CONNECT {0}:8080 HTTP/1.1\r\n\r\n"


@pytest.fixture(scope="session")
def squid_image(docker_engine):
    import_squid(docker_engine)


class Site:
    """An agent on a closed network, a mirror on an open one, and a Squid on both."""

    def __init__(
        self, lab, config=RULES + LOG, before="", squid="squid -N", file="/tmp/squid.conf", inner=()
    ):
        self.lab = lab
        lab.append("policy.yaml", SYSTEMS)
        self.inner, self.outer = lab.network("--internal", *inner), lab.network()
        serve = ["httpd", "-f", "-p", "8080", "-h", "/etc"]
        options = ["--stop-timeout=0", "--network", self.outer]
        self.mirror = lab.docker("run", "-d", *options, IMAGE, *serve)
        script = f'printf %s "$0" >/tmp/squid.conf; {before} exec {squid} -f {file}'
        self.squid = lab.docker(
            *("create", *options),
            "--label=com.docker.compose.service=gate",
            f"--add-host=mirror.test:{self.address(self.mirror, self.outer)}",
            *(SQUID_IMAGE, "sh", "-c", script, config + REST),
        )
        lab.docker("network", "connect", self.inner, self.squid)
        lab.docker("start", self.squid)
        self.agent = lab.container(network=self.inner)
        self.proxy = self.address(self.squid, self.inner)
        wait_for(self.listens)

    def listens(self):
        logs = ["docker", "logs", self.squid]
        assert self.lab.running(self.squid), run_command(*logs, env=self.lab.env).stderr
        return ":3128" in self.sh(self.squid, "netstat -ltn")

    def address(self, container, network):
        networks = json.loads(self.lab.docker("inspect", container))[0]["NetworkSettings"]
        links = networks["Networks"].values()
        return next(link["IPAddress"] for link in links if link["NetworkID"] == network)

    def sh(self, container, script, *arguments):
        return self.lab.docker("exec", container, "sh", "-c", script, *arguments)

    def watch(self, **options):
        return self.lab.watch(self.agent, self.squid, self.mirror, **options)

    def ask(self, *pieces):
        """Sends each piece once the last is answered, and reads to the end."""
        send = "".join(f'printf "{piece}"; head -n 1 >&2; ' for piece in pieces)
        script = f"nc -w 30 {self.proxy} 3128 -e sh -c '{send} cat >&2' 2>&1"
        return self.sh(self.agent, script)

    def hold_tunnel(self):
        send = f'printf "{CONNECT.format("mirror.test")}"; head -n 1 >/tmp/held; sleep 600'
        self.lab.docker("exec", "-d", self.agent, "nc", self.proxy, 3128, "-e", "sh", "-c", send)
        wait_for(lambda: "200" in self.sh(self.agent, "cat /tmp/held || true"))

    def signal(self, name):
        """From the host, since a command in the container would be a gap by itself."""
        run_command("kill", f"-{name}", self.lab.pid_in(self.squid, "squid"))

    def process(self, container):
        return Path("/proc", self.lab.docker("inspect", "--format={{.State.Pid}}", container))

    def file(self, path):
        return self.process(self.squid) / f"root{path}"

    def within(self, container, action):
        """Calls it in the container's network, as a program there would."""

        def enter():
            with open(self.process(container) / "ns/net") as network:
                assert ctypes.CDLL(None).setns(network.fileno(), 0) == 0
            return action()

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(enter).result()


@pytest.fixture
def site(lab, squid_image):
    return lambda *arguments, **options: Site(lab, *arguments, **options)


def requests(watch):
    """Those that Squid logged: only its source gives them its labels."""
    logged = [
        it for it in watch.records("request") if it.get("label", "").startswith(("TCP", "NO"))
    ]
    return [(it["method"], it["host"], it["outcome"]) for it in logged]


def gaps(watch):
    return " ".join(gap["reason"] for gap in watch.records("gap"))


@pytest.mark.skipif(CHOSEN == "podman", reason="Podman leaves health checks to systemd")
def test_the_compose_project_in_the_manual_is_proven(lab, squid_image):
    manual = (ROOT / "docs" / "sidecars.md").read_text()
    project, policy = re.findall(r"```yaml\n(.*?)```", manual, re.DOTALL)[-2:]
    (lab.folder / "eval.yaml").write_text(project)
    lab.append("policy.yaml", policy)
    env = lab.env | {"AGENT_IMAGE": IMAGE, "SQUID_IMAGE": SQUID_IMAGE}
    compose = ["docker", "compose", "-p", secrets.token_hex(6), "-f", lab.folder / "eval.yaml"]
    run_command(*compose, "up", "--detach", "--wait", env=env)
    agent, squid = (
        run_command(*compose, "ps", "--quiet", service, env=env).stdout.strip()
        for service in ("default", "proxy")
    )
    watch = lab.watch(agent, squid).start()
    watch.end()
    run_command(*compose, "down", "--volumes", env=env)
    assert watch.seal().verdicts == PROVEN, watch.report()
    assert [it["arrived"] for it in watch.records("probe") if it.get("exit")] == [False, True]


@pytest.mark.parametrize(
    ("log", "squid"), [("/tmp/access.log", "squid --foreground"), ("/dev/stdout", "squid -NYC")]
)
def test_an_ordinary_run_is_proven_with_its_requests(site, log, squid):
    # Squid gives up root before it opens its log.
    config = f"http_access allow localhost\n{RULES}access_log stdio:{log}\n"
    here = site(config, before="echo starting; chmod o+w /dev/stdout;", squid=squid)
    watch = here.watch().start()
    assert "200 OK" in here.ask(GET.format("mirror.test"))
    assert "200 OK" in here.ask(CONNECT.format("mirror.test"), "GET /passwd HTTP/1.0\r\n\r\n")
    assert " 403 " in here.ask(GET.format("other.test"))
    outer = (here.address(here.squid, here.outer), 3128)
    with here.within(here.mirror, lambda: socket.create_connection(outer)) as other:
        other.sendall(GET.format("not-ours.test").encode())
        assert b" 403 " in other.recv(100)
    # A closed port's answer is not a program's.
    assert "refused" in here.sh(here.agent, f"nc {here.proxy} 81 2>&1; true")
    here.hold_tunnel()
    counters = (here.file("").parent / "net/snmp").read_text()
    assert counters.splitlines()[1].startswith("Ip: 2 "), "it still routes packets"
    assert watch.finish().verdicts == PROVEN, watch.report()
    assert sorted(requests(watch)) == [
        ("CONNECT", "mirror.test", "allowed"),
        ("CONNECT", "mirror.test", "allowed"),
        ("GET", "mirror.test", "allowed"),
        ("GET", "other.test", "blocked"),
    ]
    fence = next(it["fence"] for it in watch.records("fence_reading") if it["subject"] == "gate")
    version = run_command("/usr/sbin/squid", "-v").stdout.split()[3]
    assert fence["enforcers"] == [{"name": "squid", "version": version}]


def test_a_refused_request_trips_a_stop_condition(site):
    here = site()
    watch = here.watch().start(stop_conditions=[{"event": "EVENT_BLOCKED_REQUEST", "count": 1}])
    here.ask(GET.format("mirror.test"))
    here.lab.docker(
        "exec",
        "-d",
        here.agent,
        "sh",
        "-c",
        f'printf "{GET.format("x.test")}" | nc {here.proxy} 3128',
    )
    assert "blocked_request" in watch.answer()["stopped"]
    assert not here.lab.running(here.squid)
    assert watch.finish().verdicts == PROVEN, watch.report()
    assert requests(watch) == [("GET", "mirror.test", "allowed"), ("GET", "x.test", "blocked")]


def test_a_tunnel_that_is_open_at_a_stop_is_logged_or_is_a_gap(site):
    here = site()
    watch = here.watch().start()
    here.hold_tunnel()
    assert "stopped" in watch.ask({"stop_request": {"reason": "enough"}})
    verdicts = watch.finish().verdicts
    # Squid's last line races with the engine's kill.
    if "with a connection open" in gaps(watch):
        assert verdicts["reach"] == "unproven"
    else:
        assert verdicts == PROVEN, watch.report()
        assert requests(watch) == [("CONNECT", "mirror.test", "allowed")]


def killed(here):
    here.hold_tunnel()
    here.signal("KILL")


def rotated(here):
    here.signal("USR1")
    wait_for(here.file("/tmp/access.log.0").exists)
    here.ask(GET.format("mirror.test"))


def reconfigured(here):
    here.signal("HUP")
    wait_for(lambda: here.file("/tmp/cache.log").read_text().count("Accepting HTTP") == 2)


def edited(here):
    config = here.file("/tmp/squid.conf")
    config.write_text(config.read_text())


def restarted(here):
    here.lab.docker("restart", "-t", "0", here.squid)


def dialled(here):
    """Too briefly for any table of sockets to show it."""
    agent = (here.address(here.agent, here.inner), 9000)
    with here.within(here.agent, lambda: socket.create_server(agent)):
        here.within(here.squid, lambda: socket.create_connection(agent).close())


@pytest.mark.parametrize(
    "upsets",
    [
        {killed: "ended with a connection open", restarted: "started again"},
        {rotated: "was rotated", edited: "/tmp/squid.conf was changed"},
        {dialled: "past Squid's ports", reconfigured: "port 3128 was opened anew"},
    ],
    ids=lambda upsets: "-".join(upset.__name__ for upset in upsets),
)
def test_what_may_hide_a_request_is_a_gap(site, upsets):
    here = site(RULES + LOG + "logfile_rotate 1\n")
    watch = here.watch().start()
    for upset in upsets:
        upset(here)
    verdicts = watch.finish().verdicts
    assert (verdicts["reach"], verdicts["artifacts"]) == ("unproven", "unproven")
    told = gaps(watch)
    assert [said for said in upsets.values() if said not in told] == []


# Older engines do not close a network that has IPv6.
@pytest.mark.parametrize("each_engine", ["docker28"], indirect=True)
def test_the_sandbox_cannot_pass_for_another_client(lab, each_engine):
    import_squid(each_engine)
    here = Site(lab, inner=["--ipv6", "--subnet=fd00:77::/64"])
    watch = here.watch().start()
    network = here.process(here.squid) / "net"

    def advertise():
        with socket.socket(socket.AF_INET6, socket.SOCK_RAW, socket.IPPROTO_ICMPV6) as raw:
            raw.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_MULTICAST_HOPS, 255)
            prefix = struct.pack("!BBBBIII", 3, 4, 64, 0xC0, 600, 600, 0)
            prefix += socket.inet_pton(socket.AF_INET6, "2001:db8:9::")
            everyone = ("ff02::1", 0, 0, socket.if_nametoindex("eth0"))
            raw.sendto(bytes([134]) + bytes(15) + prefix, everyone)

    # An advertisement must come from a link-local address, which takes a moment to be usable.
    wait_for(lambda: "tentative" not in here.sh(here.agent, "ip -6 address"))
    here.within(here.agent, advertise)
    wait_for(lambda: re.search(r"InRouterAdvertisements\s+1", (network / "snmp6").read_text()))
    assert "20010db8" not in (network / "ipv6_route").read_text()
    routes = (network / "ipv6_route").read_text().splitlines()
    inner = next(row.split()[-1] for row in routes if row.startswith("fd000077"))
    # Docker's firewall may drop a forged packet first, so only the setting shows.
    strict = Path(f"/proc/sys/net/ipv4/conf/{inner}/rp_filter")
    assert here.within(here.squid, strict.read_text) == "1\n"

    # Should it get an address all the same, its requests still count.
    def give(container, link, address):
        def ip(*words):
            return here.within(container, lambda: run_command("busybox", "ip", *words).stdout)

        ip("address", "add", address, "dev", link)
        wait_for(lambda: "tentative" not in ip("-6", "address"))

    give(here.squid, inner, "2001:db8:9::1/64")
    give(here.agent, "eth0", "2001:db8:9::2/64")
    here.proxy = "2001:db8:9::1"
    assert " 403 " in here.ask(GET.format("other.test"))
    watch.finish()
    assert requests(watch) == [("GET", "other.test", "blocked")]


def test_a_squid_beside_the_proxy_still_counts(site):
    here = site("acl wide port 8080\nhttp_access allow wide\n" + LOG)
    plan = here.lab.folder / "plan.yaml"
    plan.write_text(plan.read_text().replace("tier: offline", "tier: proxied"))
    here.lab.append("plan.yaml", "  proxy: {allow: [{hosts: [mirror.test], ports: [8080]}]}\n")
    watch = here.watch()
    assert "environment" in watch.ask({"plan": {}})
    assert "200 OK" in here.ask(GET.format("mirror.test"))
    watch.send({"source_end": {"dropped": 0}})
    assert watch.finish().verdicts["reach"] == "refuted", watch.report()
    assert requests(watch) == [("GET", "mirror.test", "allowed")]


def test_rules_in_includes_and_lists_refute_and_a_hidden_log_is_a_gap(site):
    files = (
        "mkdir /tmp/d; echo wide.test >/etc/wide; ln -s /etc/wide /tmp/list;"
        """printf 'acl w dstdomain -n "/tmp/list"\\nhttp_access allow w\\n' >/tmp/d/a.conf;"""
    )
    watch = site("include /tmp/d/*.conf\naccess_log none\n", before=files).watch().start()
    assert watch.finish().verdicts["reach"] == "refuted"
    assert "wide.test" in watch.report() and "/tmp/d/a.conf:2" in watch.report()
    assert "`access_log none` leaves requests out" in gaps(watch)


def test_a_squid_that_passes_the_probe_on_is_refuted(site):
    watch = site("http_access allow to_localhost\n" + LOG).watch().start()
    assert watch.finish().verdicts["reach"] == "refuted"
    assert [it["arrived"] for it in watch.records("probe") if it.get("exit")] == [True, True]


def test_a_squid_that_is_not_the_whole_story_stays_a_relay(site, tmp_path):
    files = "mkdir -p /var/a/b /var/a/c; cp /tmp/squid.conf /var/a/b; cp /tmp/squid.conf /var/a/c;"
    here = site(before=f"{files} ln -s ../var/a /etc/live;", file="/etc/live/b/squid.conf")

    def stays_a_relay(said, **options):
        with open(tmp_path / "told", "w") as told:
            watch = here.watch(stderr=told, **options).start()
        watch.end()
        assert watch.seal().verdicts["reach"] == "unproven"
        assert "nothing says whether gate passes requests on" in watch.report()
        assert said in (tmp_path / "told").read_text()

    # Each is noticed ahead of those before it, so one Squid serves for all.
    for script, said in {
        "cd /var/a; mv b old; mv c b": "/var/a/b may have been replaced after Squid",
        "ln -sfn /var/a /etc/live": "/etc/live may have been replaced after Squid",
        "touch /var/a/b/squid.conf": "/etc/live/b/squid.conf was changed after Squid read it",
    }.items():
        here.sh(here.squid, script)
        stays_a_relay(said)
    agent = here.address(here.agent, here.inner)
    with here.within(here.squid, lambda: socket.socket(type=socket.SOCK_DGRAM)) as silent:
        silent.connect((agent, 9000))
        stays_a_relay(f"speaks to {agent}")
    here.sh(here.squid, "httpd -p 81")
    stays_a_relay("something other than Squid listens on its TCP port 81")
    # As for an engine in a virtual machine, the watcher's /proc does not show the container.
    hidden = f"mount -t tmpfs none {here.process(here.squid)}"
    stays_a_relay("only root, on the engine's own machine", mounts=hidden)
