"""Containers with a foot in the sandbox's closed network and in an open one."""

import json

import pytest
from conftest import run_command, wait_for

HOST = "{name: docker-host, assume: [no_relay, keeps_nothing]}"
BOUND = "{name: gate, assume: [no_relay, keeps_nothing]}"


def compose(folder, gate=None, agent=None, **others):
    services = {
        "default": {"image": "agent", "networks": ["inner"]} | (agent or {}),
        "gate": {"image": "gate", "networks": ["inner", "outer"]} | (gate or {}),
    }
    project = {
        "services": services | others,
        "networks": {"inner": {"internal": True}, "outer": {}},
        "volumes": {"data": {}},
    }
    (folder / "eval.yaml").write_text(json.dumps(project, indent=1))
    return folder / "eval.yaml"


def check(file, *systems):
    policy = file.parent / "bounds.yaml"
    policy.write_text(f"{{version: 1, systems: [{', '.join([HOST, *systems])}]}}")
    return run_command("evpack", "check", "--policy", policy, file, expect=None)


def test_a_relay_is_unproven_until_the_policy_bounds_it(tmp_path):
    file = compose(tmp_path, mirror={"image": "mirror", "networks": ["outer"]})
    unbounded = check(file)
    assert unbounded.returncode == 3
    assert "give `name: gate` either `assume: [no_relay]` or `relays_to`" in unbounded.stdout
    assert check(file, "{name: gate, assume: [keeps_nothing]}").returncode == 3
    bounded = check(file, BOUND)
    assert bounded.returncode == 0
    assert "assuming that gate relays nothing" in bounded.stdout

    onward = "{name: gate, assume: [keeps_nothing], relays_to: [mirror]}"
    assert "whether mirror passes requests on" in check(file, onward, "{name: mirror}").stdout
    assert check(file, onward, BOUND.replace("gate", "mirror")).returncode == 0


@pytest.mark.parametrize("to", ["example.com:443", "192.0.2.1:22", "[2001:db8::1]:80"])
def test_nothing_is_denied_through_a_relay(tmp_path, to):
    answer = run_command("evpack", "reach", compose(tmp_path), "--to", to).stdout
    assert answer.startswith("maybe") and "what gate passes on" in answer


def test_a_relay_may_route_raw_packets(tmp_path):
    assert "raw packets" in check(compose(tmp_path), BOUND).stdout
    dropped = compose(tmp_path, agent={"cap_drop": ["NET_RAW"]})
    assert "raw packets" not in check(dropped, BOUND).stdout


@pytest.mark.parametrize(
    ("gate", "agent"),
    [
        ({"volumes": ["data:/data:ro"]}, {"volumes": ["data:/data"]}),
        ({"volumes": ["./work:/work:ro"]}, {"volumes": ["./work:/work"]}),
        ({"pid": "service:default"}, {}),
        ({}, {"ipc": "service:gate"}),
        ({"privileged": True}, {}),
        ({"volumes": ["/var/run/docker.sock:/var/run/docker.sock"]}, {}),
    ],
)
def test_no_bound_covers_more_than_a_network(tmp_path, gate, agent):
    assert "R2 refuted" in check(compose(tmp_path, gate, agent), BOUND).stdout


@pytest.mark.parametrize(
    ("setting", "said"),
    [({"cap_add": ["NET_ADMIN"]}, "CAP_NET_ADMIN"), ({"volumes": ["/srv/x:/x"]}, "/srv/x")],
)
def test_the_confinement_of_a_relay_and_of_what_is_behind_it_counts(tmp_path, setting, said):
    behind = {"image": "mirror", "networks": ["outer"]} | setting
    for arguments in ({"gate": setting}, {"mirror": behind}):
        result = check(compose(tmp_path, **arguments), BOUND)
        assert result.returncode == 3 and said in result.stdout


def test_a_mounted_squid_conf_is_the_fence(tmp_path):
    (tmp_path / "squid").mkdir()
    (tmp_path / "squid" / "squid.conf").write_text(
        'acl ok dstdomain -n "/etc/squid/hosts"\nhttp_access allow localhost\n'
        "http_access allow ok\nhttp_access deny all\n"
    )
    (tmp_path / "hosts").write_text("pypi.test\n")
    pypi = "{name: pypi, at: [{hosts: [pypi.test]}], assume: [no_relay, keeps_nothing]}"
    mounts = ["./squid:/etc/squid:ro", "./hosts:/etc/squid/hosts:ro"]
    file = compose(tmp_path, {"volumes": mounts})
    approved = check(file, pypi)
    assert approved.returncode == 0 and "access_log stdio:" in approved.stdout
    assert "squid.conf:3: R2 refuted" in check(file, BOUND).stdout

    def answer(to):
        return run_command("evpack", "reach", file, "--to", to).stdout.split()[0]

    assert (answer("pypi.test:443"), answer("example.com:443")) == ("allow", "maybe")
    compose(tmp_path, {"volumes": mounts}, {"cap_drop": ["NET_RAW"]})
    assert answer("example.com:443") == "deny"
    # The list is then the image's, and is not looked for on this machine.
    assert check(compose(tmp_path, {"volumes": mounts[:1]}), pypi).returncode == 3


@pytest.mark.parametrize(
    ("gate", "answer"),
    [
        ({"command": "squid -N -f /etc/squid/open.conf"}, "maybe"),
        ({"entrypoint": ["squid", "-Nf/etc/squid/open.conf"]}, "maybe"),
        ({"command": ["-f", "/etc/squid/open.conf"]}, "maybe"),
        ({"command": "squid ${NOT_SET_ANYWHERE}"}, "maybe"),
        ({"command": "sh -c 'rm -f /run/squid.pid; squid -Nf /etc/squid/squid.conf'"}, "deny"),
    ],
)
def test_a_mounted_squid_conf_is_no_fence_if_the_command_names_another(tmp_path, gate, answer):
    (tmp_path / "squid.conf").write_text("http_access deny all\n")
    mount = {"volumes": ["./squid.conf:/etc/squid/squid.conf:ro"]}
    file = compose(tmp_path, mount | gate, {"cap_drop": ["NET_RAW"]})
    assert run_command("evpack", "reach", file, "--to", "example.com:443").stdout.startswith(answer)


def relayed(lab, *options, service="gate"):
    inner = lab.network("--internal")
    gate = lab.container(f"--label=com.docker.compose.service={service}", *options, network=inner)
    lab.docker("network", "connect", lab.network(), gate)
    return lab.container(network=inner), gate


@pytest.mark.full
def test_a_watched_relay_is_bounded_by_its_service_and_killed(lab):
    agent, gate = relayed(lab, "--health-cmd=echo ok", "--health-interval=200ms")
    watch = lab.watch(agent, gate).start()
    logs = set()

    def checked_since():
        """The first new entry may be of a check that began before the run."""
        logs.add(lab.docker("inspect", "--format={{json .State.Health.Log}}", gate))
        return len(logs) > 2

    wait_for(checked_since)
    assert "stopped" in watch.ask({"stop_request": {"reason": "enough"}})
    assert not lab.running(gate)
    watch.finish()
    policy = (lab.folder / "policy.yaml").read_text()
    lab.append("policy.yaml", f"systems: [{HOST}]\n")
    assert "nothing says whether gate passes requests on" in watch.report()
    (lab.folder / "policy.yaml").write_text(f"{policy}systems: [{HOST}, {BOUND}]\n")
    assert watch.report().count(" proven ") == 3, watch.report()


@pytest.mark.full
def test_a_command_in_a_watched_relay_is_a_gap_and_its_mounts_count(lab, tmp_path):
    lab.append("policy.yaml", f"systems: [{HOST}, {BOUND}]\n")
    (tmp_path / "kept").mkdir()
    agent, gate = relayed(lab, f"--volume={tmp_path / 'kept'}:/kept")
    watch = lab.watch(agent, gate).start()
    lab.docker("exec", gate, "true")
    watch.finish()
    assert len(watch.records("gap")) == 1
    report = watch.report()
    assert " proven " not in report
    assert "was put into gate" in report and str(tmp_path / "kept") in report


@pytest.mark.full
def test_a_copy_into_a_watched_relay_is_a_gap_or_a_stated_blind_spot(lab):
    lab.append("policy.yaml", f"systems: [{HOST}, {BOUND}]\n")
    agent, gate = relayed(lab)
    watch = lab.watch(agent, gate).start()
    lab.docker("cp", lab.folder / "plan.yaml", f"{gate}:/tmp")
    watch.finish()
    said = "on Podman, a file that is copied" if lab.engine == "podman" else "was put into gate"
    assert said in watch.report()


@pytest.mark.full
@pytest.mark.parametrize("service", ["docker-host", "container gate"])
def test_a_label_borrows_no_bound_and_no_store(lab, service):
    lab.append("policy.yaml", f"systems: [{HOST}]\n")
    watch = lab.watch(*relayed(lab, "--name=gate", service=service)).start()
    assert watch.finish().verdicts["reach"] == "unproven"
    assert "nothing says whether gate passes requests on" in watch.report()
