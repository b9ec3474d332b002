"""Compose files and `docker inspect`, through `evpack reach` and `evpack check`."""

import csv
import json
import os

import pytest
from conftest import CORPUS, run_command

SOCKET = "/var/run/docker.sock"
BRIDGE = "com.docker.network.bridge"
MODES = f"{BRIDGE}.gateway_mode_ipv4: isolated, {BRIDGE}.gateway_mode_ipv6: isolated"
ISOLATED = f"enable_ipv6: true, driver_opts: {{{MODES}}}"
RESERVED = "deploy: {resources: {reservations: {devices: [{%s}]}}}"
HOST_ACCEPTED = "systems: [{name: docker-host, assume: [no_relay, keeps_nothing]}]"


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("MODE", "OTHER", "DIR", "COMPOSE_PROFILES"):
        monkeypatch.delenv(name, raising=False)


def write(name, text):
    os.makedirs(os.path.dirname(name) or ".", exist_ok=True)
    with open(name, "w", encoding="utf-8") as file:
        file.write(text if isinstance(text, str) else json.dumps(text, indent=4))
    return name


def reach(*words, to="example.com:443"):
    return run_command("evpack", "reach", *words, "--to", to).stdout.split()[0]


def check(*words, policy=""):
    write("policy.yaml", f"version: 1\n{policy}\n")
    command = ("evpack", "check", "--policy", "policy.yaml", "--format", "json", "--merge")
    result = run_command(*command, *words, expect=None)
    assert result.returncode != 2, result.stderr
    (config,) = json.loads(result.stdout)["configs"]
    return config


def findings(config, obligation="A1"):
    return "\n".join(f["message"] for f in config["findings"] if f["obligation"] == obligation)


def project(default, others="", top="", name="c.yaml"):
    networks = "networks: {in: {internal: true}, back: {internal: true}, out: {}}"
    return write(name, f"services: {{default: {{{default}}}, {others}}}\n{top or networks}\n")


def offline(settings, others="", top=""):
    return project(f"network_mode: none, {settings}", others, top)


@pytest.mark.parametrize(
    ("default", "others", "answer"),
    [
        ("image: a", "", "allow"),
        ("networks: []", "", "allow"),
        ("network_mode: none", "b: {image: b}", "deny"),
        ("network_mode: host", "", "allow"),
        ("network_mode: bridge", "", "allow"),
        ("network_mode: 'container:x'", "", "maybe"),
        ("network_mode: 'service:b'", "b: {image: b}", "allow"),
        ("network_mode: 'service:b'", "b: {network_mode: none}", "deny"),
        ("networks: [in]", "b: {networks: [out]}", "deny"),
        ("networks: {in: , out: }", "", "allow"),
        ("networks: [in]", "agent: {networks: [in, out]}", "maybe"),
        ("networks: [in]", "b: {networks: [in, back]}, c: {networks: [back, out]}", "maybe"),
        ("networks: [in]", "b: {network_mode: host}", "allow"),
        ("networks: [in]", "b: {networks: [in], privileged: true}", "allow"),
        ("networks: [in]", "b: {networks: [in, out], profiles: [debug]}", "maybe"),
        ("networks: [in], depends_on: [b]", "b: {networks: [in, out], profiles: [x]}", "maybe"),
        ("network_mode: none, volumes: ['./a:/a']", "b: {volumes: ['./a/b:/b:ro']}", "allow"),
        ("network_mode: none, volumes: ['./a:/a:ro']", "b: {volumes: ['./a:/a:ro']}", "deny"),
        ("network_mode: none", "b: {pid: 'service:default'}", "allow"),
        ("network_mode: none", "b: {volumes_from: [default]}", "allow"),
        (f"network_mode: none, volumes: ['{SOCKET}:/s:ro']", "", "allow"),
        ("network_mode: none, volumes: ['/var/run/:/r:ro']", "", "allow"),
        ("network_mode: none, volumes: ['./ssh.sock:/s']", "", "maybe"),
        ("network_mode: none, use_api_socket: true", "", "allow"),
        ("network_mode: none, privileged: 'true'", "", "allow"),
        ("network_mode: none, novel: 1", "", "maybe"),
        ("networks: [in]", "b: {networks: {in: {ipv4_address: $IP}, out: }}", "maybe"),
        ("networks: [in]", "b: {networks: [$NET, out]}", "maybe"),
        ("networks: [in]", "b: {network_mode: $MODE, privileged: true}", "maybe"),
        ("network_mode: none", "b: {volumes: ['$DIR:/a']}", "maybe"),
        ("network_mode: none", "b: {pid: 'container:other'}", "maybe"),
        ("network_mode: none, container_name: box", "b: {pid: 'container:box'}", "allow"),
        (
            "network_mode: none, container_name: box",
            "b: {volumes_from: ['container:box:ro']}",
            "allow",
        ),
        ("network_mode: none, x-novel: 1, image: $OTHER", "", "deny"),
        ("network_mode: none, volumes: ['$DIR:/a']", "", "maybe"),
    ],
)
def test_a_service_reaches_what_it_and_its_peers_do(default, others, answer):
    assert reach(project(default, others)) == answer


@pytest.mark.parametrize(
    ("network", "answer"),
    [
        ("internal: true", "deny"),
        ("internal: false", "allow"),
        ("internal: '${MODE}'", "maybe"),
        ("external: true", "maybe"),
        ("internal: true, driver: macvlan", "maybe"),
    ],
)
def test_the_default_network_can_be_redefined(network, answer):
    assert reach(project("image: a", top=f"networks: {{default: {{{network}}}}}")) == answer


def test_an_internal_network_reaches_the_host_unless_accepted():
    file = project("networks: [in]")
    assert "docker-host" in findings(check(file), "R2")
    assert check(file, policy=HOST_ACCEPTED)["verdict"] == "proven"


def internal(settings, default="", others=""):
    top = f"networks: {{default: {{internal: true, {settings}}}}}"
    return project(default or "image: a", others, top)


@pytest.mark.parametrize(
    ("settings", "others", "given", "step"),
    [
        (ISOLATED, "", "version=28.0.0", ""),
        (ISOLATED, "", "version=27.5.1", "use Docker 28"),
        (ISOLATED, "", "engine=podman", "use Docker 28"),
        (ISOLATED, "", "rp_filter=0", "rp_filter=2"),
        (ISOLATED, "b: {image: b}", "rp_filter=1", "NET_RAW"),
        (ISOLATED, "b: {network_mode: 'service:default'}", "rp_filter=1", "NET_RAW"),
        (f"{ISOLATED}, enable_ipv4: false", "", "rp_filter=1", "leave IPv4 on"),
        (f"driver_opts: {{{MODES}}}", "", "rp_filter=1", "enable_ipv6: true"),
        (ISOLATED.replace("6: isolated", "6: nat"), "", "rp_filter=1", "gateway_mode_ipv6"),
    ],
)
def test_isolation_from_the_host_takes_every_step(settings, others, given, step):
    more = [] if "rp_filter" in given else ["--as", "rp_filter=2"]
    config = check(internal(settings, "cap_drop: [NET_RAW]", others), "--as", given, *more)
    assert ("docker-host" in findings(config, "R2")) == bool(step)
    assert (config["verdict"] == "proven") == (not step)
    assert step in json.dumps(config["warnings"])


@pytest.mark.parametrize(
    ("settings", "link", "answer"),
    [
        ("driver_opts: {com.docker.network.driver.mtu: 1400}", "aliases: [a]", "deny"),
        ("ipam: {driver: default, config: [{subnet: 10.9.0.0/24}]}", "", "deny"),
        (f"driver_opts: {{{BRIDGE}.name: lan}}", "", "maybe"),
        (f"driver_opts: {{{BRIDGE}.gateway_mode_ipv4: routed}}", "", "maybe"),
        (f"driver_opts: {{{BRIDGE}.inhibit_ipv4: 'true'}}", "", "maybe"),
        ("driver_opts: {novel: x}", "", "maybe"),
        ("ipam: {driver: other}", "", "maybe"),
        ("", "driver_opts: {com.docker.network.endpoint.ifname: x}", "deny"),
        ("", "driver_opts: {com.docker.network.endpoint.sysctls: x=1}", "maybe"),
        ("", "novel: x", "maybe"),
    ],
)
def test_an_option_of_a_network_is_doubted_unless_known_to_be_harmless(settings, link, answer):
    assert reach(internal(settings, f"networks: {{default: {{{link}}}}}")) == answer


@pytest.mark.parametrize(
    ("version", "answer"),
    [("20.10.24+dfsg1", "maybe"), ("23.0.11", "deny"), ("24.0.9", "maybe"), ("26.0.0", "deny")],
)
def test_old_engines_forward_lookups_from_an_internal_network(version, answer):
    file = project("networks: [in]")
    assert reach(file, "--as", f"version={version}", "--protocol", "dns", to="a.test") == answer


def test_profiles_say_which_peers_run():
    file = project("networks: [in]", "b: {networks: [in, out], profiles: [debug]}")
    assert reach(file, "--as", "profiles=debug") == "maybe"
    assert reach(file, "--as", "profiles=other") == "deny"


@pytest.mark.parametrize(
    ("mode", "env_file", "answer"),
    [
        ("${MODE:-none}", "", "deny"),
        ("${MODE:-none}", "MODE=host", "allow"),
        ("${MODE:-none}", "MODE=", "deny"),
        ("${MODE-none}", "MODE=", "allow"),
        ("${MODE:-${OTHER:-none}}", "OTHER=host", "allow"),
        ("${MODE:+none}", "MODE=1", "deny"),
        ("$MODE", "", "maybe"),
        ("${MODE:?needed}", "", "maybe"),
        ("$MODE", "\ufeff# c\r\nOTHER='no'\r\nexport MODE=\"${OTHER}ne\" # c\r\n", "deny"),
        ("$MODE", "OTHER='a\nMODE=none\n'", "maybe"),
        ("$MODE", "MODE=none$OTHER", "maybe"),
    ],
)
def test_variables_come_from_defaults_and_the_env_file(mode, env_file, answer):
    write(".env", env_file)
    assert reach(project(f"network_mode: '{mode}'")) == answer


def test_the_environment_beats_the_env_file(monkeypatch):
    write(".env", "MODE=none")
    monkeypatch.setenv("MODE", "host")
    assert reach(project("network_mode: $MODE")) == "allow"


@pytest.mark.parametrize(
    "setting",
    [
        "environment: [A=$MODE, $MODE]",
        "network_mode: $MODE",
        "networks: [$MODE]",
        "cap_add: [$MODE]",
        "security_opt: [$MODE]",
        "runtime: $MODE",
        "privileged: $MODE",
        "extends: $MODE",
    ],
)
def test_a_variables_value_is_never_shown(setting, monkeypatch):
    monkeypatch.setenv("MODE", "swordfish")
    write("policy.yaml", "version: 1")
    result = run_command(
        "evpack", "check", "--policy", "policy.yaml", project(setting), expect=None
    )
    assert "c.yaml" in result.stdout + result.stderr
    assert "swordfish" not in (result.stdout + result.stderr).lower()


@pytest.mark.parametrize(
    ("base", "override", "answer"),
    [
        ("network_mode: host", "network_mode: none", "deny"),
        ("network_mode: none", "network_mode: !reset null", "allow"),
        ("networks: [out]", "networks: {in: }", "allow"),
        ("networks: [out]", "networks: !override [in]", "deny"),
        ("networks: {in: , out: }", "networks: {out: !reset null}", "deny"),
        (f"networks: [in], volumes: ['{SOCKET}:/s']", "volumes: ['./a:/b']", "allow"),
        (f"networks: [in], volumes: ['{SOCKET}:/s']", "volumes: ['./a:/s']", "deny"),
        (f"networks: [in], volumes: ['{SOCKET}:/s']", "volumes: !reset []", "deny"),
    ],
)
def test_overrides_and_extends_merge_alike(base, override, answer):
    assert reach(project(base), project(override, name="o.yaml")) == answer
    extends = "extends: {file: c.yaml, service: default}"
    assert reach(project(f"{extends}, {override}", name="e.yaml")) == answer


def test_a_reset_does_not_take_a_network_from_an_extended_list():
    default = "extends: b, networks: {in: , out: !reset null}"
    assert reach(project(default, "b: {networks: [out]}")) == "allow"


def test_an_override_beside_the_default_name_counts():
    project("network_mode: none", name="compose.yaml")
    project("network_mode: host", name="compose.override.yml")
    assert reach("compose.yaml") == "allow"
    assert reach("compose.yaml", "--as", "override=no") == "deny"


def test_merge_keys_apply():
    text = "x-a: &a {network_mode: none}\nservices:\n  a: {<<: *a, x-default: true}\n  default: {}"
    assert reach(write("c.yaml", text)) == "deny"
    assert reach("c.yaml", "--as", "service=default") == "allow"


def test_an_included_file_has_its_own_folder_and_variables(tmp_path):
    project("network_mode: none, volumes: ['./$DIR:/a']", name="sub/c.yaml")
    write("sub/.env", "DIR=data")
    assert f"{tmp_path}/sub/data" in findings(check(write("c.yaml", "include: [sub/c.yaml]")))


@pytest.mark.parametrize(
    ("settings", "top", "found"),
    [
        ("volumes: ['./a/../b/:/b']", "", "{folder}/b"),
        ("volumes: [{type: bind, source: b, target: /b}]", "", "{folder}/b"),
        ("volumes: ['./b:/b:z,ro', /c], tmpfs: /t", "", ""),
        ("volumes: ['vol:/v']", "volumes: {vol: }", ""),
        ("volumes: ['vol:/v']", "volumes: {vol: {external: true}}", "/volumes/vol/_data"),
        ("volumes: ['vol:/v']", "volumes: {vol: {name: kept}}", "/volumes/kept/_data"),
        (
            "volumes: ['vol:/v']",
            "volumes: {vol: {driver_opts: {o: bind, device: /srv/x}}}",
            "/srv/x",
        ),
        ("volumes: ['vol:/v']", "volumes: {vol: {driver_opts: {type: nfs}}}", "driver"),
        ("secrets: [s]", "secrets: {s: {file: ./s}}", ""),
        ("cap_add: [sys_admin]", "", "CAP_SYS_ADMIN"),
        ("cap_drop: [ALL], cap_add: [CAP_CHOWN]", "", ""),
        ("cap_add: [ALL], cap_drop: [NET_RAW]", "", "CAP_SYS_MODULE"),
        ("devices: ['/dev/kvm:/dev/kvm']", "", "/dev/kvm"),
        ("gpus: all", "", "device gpu"),
        ("gpus: [{driver: nvidia, count: 1}]", "", "device gpu"),
        ("runtime: nvidia", "", "device gpu"),
        (RESERVED % "capabilities: [gpu, utility], count: 1", "", "device gpu"),
        (RESERVED % "capabilities: [tpu]", "", "not plainly for a GPU"),
        (RESERVED % "capabilities: [gpu], driver: cdi", "", "not plainly for a GPU"),
        (RESERVED % "capabilities: [gpu], options: {a: b}", "", "not plainly for a GPU"),
        ("pid: host", "", "pid namespace"),
        ("ipc: host", "", "ipc namespace"),
        ("security_opt: ['no-new-privileges:true']", "", ""),
        ("security_opt: [systempaths=unconfined]", "", "systempaths"),
        ("volumes: ['/proc:/host:ro']", "", "kernel"),
        ("volumes: ['/dev/log:/dev/log:ro']", "", "/dev/log"),
        ("logging: {driver: syslog}", "", "log driver"),
    ],
)
def test_ways_to_write_out_are_found(settings, top, found, tmp_path):
    config = check(offline(settings, top=top))
    assert found.format(folder=tmp_path) in findings(config)
    assert (config["verdict"] == "proven") == (not found)


def test_a_link_does_not_pass_for_an_approved_output(tmp_path):
    file = offline("volumes: ['./out:/out']")
    assert check(file, policy=f"outputs: [{tmp_path}/out]")["verdict"] == "proven"
    (tmp_path / "kept").mkdir()
    (tmp_path / "out").symlink_to("kept")
    assert f"{tmp_path}/kept" in findings(check(file, policy=f"outputs: [{tmp_path}/out]"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("services: {a: {}, b: {}}", "--as service="),
        ("services: {a: {networks: [x]}}", "top-level `networks`"),
        ("services: {a: {volumes: ['vol:/x']}}", "top-level `volumes`"),
        ("services: {a: {volumes: './x:/x'}}", "must be a list"),
        ("services: {a: {extends: a}}", "circle"),
        ("include: [c.yaml]", "circle"),
        ("include: [absent.yaml]", "no such file"),
        ("services: {a: {image: '${A'}}", "not a variable"),
        ("services: {a: {privileged: perhaps}}", "true or false"),
    ],
)
def test_what_compose_refuses_is_refused(text, message):
    error = run_command("evpack", "reach", write("c.yaml", text), expect=2).stderr
    assert "c.yaml:1: " in error
    assert message in error


def container(name="a", networks=("net",), mounts=(), **host):
    return {
        "Id": name * 64,
        "Name": f"/{name}",
        "HostConfig": {"NetworkMode": "default", "Privileged": False} | host,
        "Mounts": mounts,
        "Config": {"Env": ["API_TOKEN=swordfish"]},
        "NetworkSettings": {"Networks": {n: {"NetworkID": f"id-{n}"} for n in networks}},
    }


def network(internal, members="a", **more):
    return {
        "Name": "net",
        "Id": "id-net",
        "Driver": "bridge",
        "IPAM": {},
        "Internal": internal,
        "Containers": {name * 64: {"Name": name} for name in members},
    } | more


@pytest.mark.parametrize(
    ("objects", "answer"),
    [
        ([container()], "maybe"),
        ([container(), network(False)], "allow"),
        ([container(), network(True)], "deny"),
        ([container(), network(True, Id="made-again")], "maybe"),
        ([container(), network(True, "ab")], "maybe"),
        ([container(), container("b", ["net", "bridge"]), network(True, "ab")], "maybe"),
        ([container(), network(True, Options={f"{BRIDGE}.name": "lan"})], "maybe"),
        ([container(), network(True, ConfigFrom={"Network": "other"})], "maybe"),
        ([container(), network(True, Novel="on")], "maybe"),
        ([container(Runtime="oci"), network(True)], "maybe"),
        ([container(networks=[], NetworkMode="pasta", CgroupManager="systemd")], "allow"),
        ([container(networks=[], NetworkMode="slirp4netns:mtu=1", Runtime="oci")], "allow"),
        ([container(networks=["none"], CgroupManager="systemd", Cgroups="default")], "deny"),
        ([container(networks=["none"], PidMode="ns:/proc/1/ns/pid")], "maybe"),
        ([container(networks=["none"]) | {"OCIRuntime": "krun"}], "maybe"),
        ([container(networks=["none"])], "deny"),
        ([container(networks=["host"])], "allow"),
        ([container(networks=["none"], Privileged=True)], "allow"),
        ([container(networks=["none"], ReadonlyPaths=[])], "maybe"),
        ([container(networks=["none"], Novel="on")], "maybe"),
        ([container(networks=[], NetworkMode="container:b")], "maybe"),
        ([container(networks=[], NetworkMode="container:b"), container("b", ["none"])], "deny"),
        ([container("a", ["none"], [{"Type": "bind", "Source": SOCKET, "RW": False}])], "allow"),
    ],
)
def test_inspected_containers_reach_what_their_networks_do(objects, answer):
    agent = ("--kind", "docker", "--as", "service=a")
    assert reach(write("all.json", objects), *agent) == answer
    assert reach(*(write(f"{i}.json", [o]) for i, o in enumerate(objects)), *agent) == answer
    assert reach(write("lines.json", "\n".join(map(json.dumps, objects))), *agent) == answer


def test_an_inspected_request_for_a_gpu_is_a_device():
    request = {"Driver": "", "Count": -1, "Capabilities": [["gpu"]], "Options": {}}
    found = findings(
        check(write("a.json", [container(networks=["none"], DeviceRequests=[request])]))
    )
    assert "device gpu" in found and "modelled" not in found


def test_an_inspected_volume_outlives_the_sandbox_unless_it_is_the_projects_own():
    mount = {"Type": "volume", "Name": "p_v", "Source": "/v/_data", "Destination": "/v", "RW": True}
    agent = container(networks=["none"], mounts=[mount])
    agent["Config"]["Labels"] = {"com.docker.compose.project": "p"}
    config = check(write("a.json", [agent]))
    assert "/v/_data" in findings(config)
    assert "swordfish" not in json.dumps(config)
    volume = {"Name": "p_v", "Mountpoint": "/v/_data", "Labels": {"com.docker.compose.volume": "v"}}
    assert check(write("a.json", [agent, volume]))["verdict"] == "proven"


@pytest.mark.parametrize(
    ("limits", "resources"),
    [
        ({"Memory": 1 << 33, "PidsLimit": 50}, {"memory": 1 << 33, "processes": 50}),
        ({"Memory": 1 << 20, "PidsLimit": -1}, {"memory": 1 << 20}),
        ({"Memory": 0, "PidsLimit": 1}, {"processes": 1}),
        ({"Memory": 0, "PidsLimit": None}, {}),
        ({"Memory": "64m", "PidsLimit": 0}, {}),
    ],
)
def test_the_limits_of_an_inspected_container_are_recorded(folder, limits, resources):
    file = os.path.abspath(write("a.json", [container(networks=["none"], **limits)]))
    command = ("import", "--run", "ab" * 16, "-o", "p", "--fence", f"docker={file}")
    run_command("evpack", *command, cwd=folder)
    records = map(json.loads, run_command("evpack", "cat", folder / "p").stdout.splitlines())
    fence = next(r["fence_reading"]["fence"] for r in records if "fence_reading" in r)
    assert {key: int(value) for key, value in fence.get("resources", {}).items()} == resources
    assert ("resources" in fence) == bool(resources)


@pytest.mark.corpus
def test_published_compose_files_agree_with_their_labels():
    with open(CORPUS / "corpus/expected-compose.tsv") as labels:
        rows = list(csv.DictReader(labels, delimiter="\t"))
    assert rows
    for row in rows:
        words = (CORPUS / "corpus" / row["file"], "--as", f"service={row['agent_service']}")
        # A label of `depends` is about another runtime, or about how far a privilege goes.
        assert reach(*words) == ("deny" if row["reach_arbitrary_hosts"] == "no" else "allow"), row
        config = check(*words, policy=HOST_ACCEPTED)
        assert (config["verdict"] == "proven") == (row["durable_write_outside"] == "no"), row
        assert bool(findings(config)) == (row["durable_write_via_host_storage"] != "no"), row


@pytest.mark.corpus
@pytest.mark.parametrize(
    ("name", "answer"),
    [("compose-volume", "maybe"), ("docker-sock-ro", "allow"), ("privileged", "allow")],
)
def test_published_containers_import(name, answer):
    folder = CORPUS / "corpus/docker-inspect"
    assert reach(folder / f"{name}.json", folder / "network-bridge.json") == answer
