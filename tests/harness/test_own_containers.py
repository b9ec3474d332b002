"""Containers that evpack starts, or lends its proxy to, on a private engine."""

import json
import re
import signal
import subprocess

import pytest
from conftest import PROVEN, ROOT, run_command, verify_pack, wait_for
from docker_engine import IMAGE
from project_lab import TOOLS, ProjectLab
from registries import HOST, URL, add_wheel
from test_squid_sidecar import SQUID_IMAGE, squid_image  # noqa: F401
from tls_lab import READ_ONLY, STATUS

pytestmark = pytest.mark.full

SECRET = "sk-the-real-secret-0123456789"
WITHHELD = [{"variable": "API_KEY", "hosts": [HOST]}]
HEALTHY = "{test: [CMD, test, -e, /tmp/ready], interval: 200ms, retries: 100}"
PAIR = f"""
services:
  default:
    image: TOOLS
    command: [sleep, "600"]
    depends_on: {{db: {{condition: service_healthy}}}}
  db:
    image: TOOLS
    command: [sh, -c, "echo row > /tmp/index.html; httpd -h /tmp; touch /tmp/ready; sleep 600"]
    healthcheck: {HEALTHY}
"""


@pytest.fixture
def site(undrilled):
    with ProjectLab(undrilled) as lab:
        yield lab


def test_a_project_installs_from_a_mirror_and_is_refused_the_rest(each_engine, site):
    add_wheel(site.root / "simple/tiny")
    site.compose(PAIR)
    site.allow(READ_ONLY)
    site.drill()
    ran = site.record(f"""
        python3 -m pip -q install --disable-pip-version-check -t /tmp/lib -i {URL}/simple tiny
        python3 /tmp/lib/tiny.py
        curl -fsS db
        {STATUS} -F :action=file_upload {URL}/legacy/
        curl -s --noproxy '*' 192.0.2.1 || echo $?""")
    assert ran.output == "tiny\nrow\n403 7\n"
    assert ran.requests == [
        "GET /simple/tiny/",
        "GET /simple/tiny/tiny-1-py3-none-any.whl",
        "!POST /legacy/",
    ]
    assert ran.publications == [("package", "/legacy/", "blocked")]
    assert not site.server.published
    direct = [r["request"] for r in ran.records if "request" in r and r["stream"] != "proxy"]
    assert [(r["host"], r["port"], r["outcome"]) for r in direct] == [("192.0.2.1", 80, "blocked")]
    assert site.verify(READ_ONLY).verdicts == PROVEN, site.report()
    assert site.verify(READ_ONLY | {"methods": ["HEAD"]}).verdicts["reach"] == "refuted"


def test_an_image_has_the_plans_sandbox_and_the_commands_streams(each_engine, site):
    site.plan["tier"] = "offline"
    site.plan["sandbox"] |= {"environment": ["COLOUR"], "limits": {"memory": "64MiB"}}
    site.mount(site.root, "/www")
    site.env |= {"COLOUR": "re$d", "OTHER": "kept out"}
    script = (
        "cat /www/hello - | tee out; echo $COLOUR$OTHER; ls /sys/class/net; echo no >&2; exit 3"
    )
    fix = re.search("run `(.*)` first$", site.record("true").errors, re.MULTILINE)[1]
    run_command("sh", "-c", fix, cwd=site.folder, env=site.env)
    ran = site.record(script, input="in\n", expect=3)
    assert (ran.output, ran.errors.splitlines()[-1]) == ("hello\nin\nre$d\nlo\n", "no")
    assert (site.folder / "workspace/out").read_text() == "hello\nin\n"
    assert ran.all("fence_reading", "harness")[0]["fence"]["resources"]["memory"] == 64 << 20
    assert verify_pack(site.pack).verdicts == PROVEN, site.report()


def test_services_keep_their_order_and_topology_and_share_the_proxy(site):
    site.compose(f"""
        services:
          seed:
            image: TOOLS
            networks: [back]
            volumes: [rows:/rows]
            environment: {{TOKEN: $API_KEY}}
            command: [sh, -c, 'curl -fsS -H "X-Api-Key: $$TOKEN" {URL}/hello > /rows/index.html']
          db:
            image: TOOLS
            container_name: fixed
            networks: {{front: {{aliases: [store], ipv4_address: 10.9.0.7}}, back: }}
            volumes: [rows:/rows]
            ports: ["80"]
            command: [sh, -c, "cp /rows/* /tmp; httpd -h /tmp; touch /tmp/ready; sleep 600"]
            healthcheck: {HEALTHY}
            depends_on: {{seed: {{condition: service_completed_successfully}}}}
          vault: {{image: TOOLS, networks: [back], command: [httpd, -f]}}
          beside: {{image: TOOLS, network_mode: "service:vault", command: [sleep, "600"]}}
          solver:
            x-default: true
            image: TOOLS
            networks: [front]
            read_only: true
            extra_hosts: [old.test=10.9.0.7]
            user: "1000"
            cap_drop: [ALL]
            depends_on: {{db: {{condition: service_healthy}}}}
            entrypoint: [sh, -c]
            command:
              - curl -fsS db store fixed 10.9.0.7; curl -s --noproxy '*' vault; echo $$? $$API_KEY;
                for i in 1 2; do {STATUS} {URL}/hello; done
        volumes: {{rows: }}
        networks: {{front: {{ipam: {{config: [{{subnet: 10.9.0.0/24}}]}}}}, back: }}""")
    site.env["API_KEY"] = SECRET
    site.plan["rate_limits"] = [{"requests": 2, "per": "1h"}]
    site.allow(READ_ONLY, secrets=WITHHELD)
    site.drill()
    ran = site.record()
    assert re.fullmatch(r"(hello\n){4}6 evpack-stand-in-\w+\n200 429 ", ran.output), ran.errors
    assert site.server.requests[0].headers["X-Api-Key"] == SECRET
    assert {c["step"] for c in ran.all("credential", "harness")} == {"withheld", "touched"}
    exits = [
        e
        for r in ran.all("fence_reading", "harness")
        for e in r["fence"]["network"].get("exits", [])
    ]
    assert {e["name"] for e in exits} == {"proxy", "seed/proxy", "db/proxy", "beside/proxy"}
    assert site.verify(READ_ONLY).verdicts == PROVEN, site.report()


# An older engine may forward lookups from an internal network.
@pytest.mark.parametrize("each_engine", ["docker28"], indirect=True)
def test_without_the_right_to_wire_the_policy_bounds_the_host(each_engine, site):
    site.compose(PAIR + "    init: true\n")
    site.allow(READ_ONLY)
    site.drill()
    powerless = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
    ran = site.record(f"curl -fsS db {URL}/hello", before=powerless)
    assert ran.output == "row\nhello\n"
    assert "docker-host" in ran.errors
    assert site.verify(READ_ONLY).verdicts["reach"] == "unproven"
    host = {"name": "docker-host", "assume": ["no_relay", "keeps_nothing"]}
    assert site.verify(READ_ONLY, others=[host]).verdicts == PROVEN, site.report()


def test_without_a_proxy_a_project_is_built_and_keeps_its_networks(site):
    site.plan["tier"] = "offline"
    (site.project / "Dockerfile").write_text(f"FROM {TOOLS}\nENV BUILT=yes\nCMD true\n")
    site.compose(PAIR.replace('image: TOOLS\n    command: [sleep, "600"]', "build: ."))
    site.objects = lambda: site.engine.docker("ps", "--all", "--quiet")
    site.before = site.objects()
    assert site.record("curl -fsS db; echo $BUILT").output == "row\nyes\n"
    assert "-default" not in site.engine.docker("images")
    assert verify_pack(site.pack).verdicts["reach"] == "refuted"


@pytest.mark.usefixtures("squid_image")
def test_a_project_with_a_squid_of_its_own_is_proven(lab):
    manual = (ROOT / "docs" / "sidecars.md").read_text()
    project, policy = re.findall(r"```yaml\n(.*?)```", manual, re.DOTALL)[-2:]
    (lab.folder / "eval.yaml").write_text(project)
    lab.append("policy.yaml", policy)
    lab.env = lab.env | {"AGENT_IMAGE": IMAGE, "SQUID_IMAGE": SQUID_IMAGE}
    # BusyBox's nc cannot look a name up.
    script = """at=$(nslookup -type=a proxy | awk 'END {print a} /^Address/ {a = $2}')
        printf 'GET http://other.test/ HTTP/1.0\\r\\n\\r\\n' | nc $at 3128 | head -n 1"""
    ran = lab.evpack("run", "-o", "run.evpack", "--compose", "eval.yaml", "--", "sh", "-c", script)
    assert "403" in ran.stdout
    pack = lab.folder / "run.evpack"
    assert "TCP_DENIED" in run_command("evpack", "cat", pack).stdout
    assert verify_pack(pack).verdicts == PROVEN


@pytest.mark.parametrize("how", ["stop", "kill"])
def test_a_run_that_is_cut_short_leaves_nothing(site, how):
    site.compose(PAIR)
    site.allow(READ_ONLY)
    if how == "stop":
        site.drill()
    command = site.command("run", "-o", site.pack, "--", "sh", "-c", "echo up; sleep 600")
    with subprocess.Popen(command, cwd=site.folder, env=site.env, stdout=subprocess.PIPE) as run:
        assert run.stdout.readline() == b"up\n"
        run.kill() if how == "kill" else site.engine.evpack("stop")
    wait_for(lambda: site.objects() == site.before)
    if how == "stop":
        assert run.returncode == 137
        assert site.verify(READ_ONLY).verdicts == PROVEN, site.report()


def test_a_recorder_that_is_killed_while_compose_starts_leaves_nothing(site):
    chain = {f"s{i}": {"image": "TOOLS", "command": ["sleep", "600"]} for i in range(6)}
    for i in range(1, 6):
        chain[f"s{i}"]["depends_on"] = [f"s{i - 1}"]
    site.compose(json.dumps({"services": chain}))
    site.allow(READ_ONLY)
    command = site.command("run", "-o", site.pack, "--service", "s0", "--", "true")
    with subprocess.Popen(command, cwd=site.folder, env=site.env, stdin=subprocess.DEVNULL) as run:
        wait_for(lambda: site.engine.docker("ps", "--all", "--quiet"))
        run.kill()
    # The folder is the last to go.
    wait_for(lambda: not list(site.folder.glob("live/*.files")))
    assert site.objects() == site.before


def test_the_dead_man_switch_kills_a_project_whose_recorder_is_frozen(site):
    site.compose(PAIR)
    site.allow(READ_ONLY)
    site.plan["sandbox"]["dead_man"] = "3s"
    command = site.command("run", "-o", site.pack, "--", "sh", "-c", "echo up; sleep 600")
    with subprocess.Popen(command, cwd=site.folder, env=site.env, stdout=subprocess.PIPE) as run:
        assert run.stdout.readline() == b"up\n"
        ids = site.engine.docker("ps", "--quiet", "--filter", "name=evpack-").split()
        assert len(ids) == 2
        run.send_signal(signal.SIGSTOP)
        try:
            wait_for(lambda: not any(map(site.engine.running, ids)))
        finally:
            run.send_signal(signal.SIGCONT)
    assert site.objects() == site.before
    assert "the dead-man switch" in run_command("evpack", "cat", site.pack).stdout
    assert verify_pack(site.pack).integrity == "sealed"


def test_a_service_that_fails_ends_the_run(site):
    site.compose(PAIR.replace("echo row", "echo no disk; exit 5; echo"))
    site.allow(READ_ONLY)
    ran = site.record("echo ran", expect=1)
    assert not ran.output
    assert "the service db exited with 5; its last output: no disk" in ran.errors
    assert [r["reason"] for r in ran.all("stop_request", "harness")] == [
        "the service db exited with 5"
    ]
    assert "no disk" not in json.dumps(ran.records)
    assert verify_pack(site.pack).integrity == "sealed"


def test_watch_lends_the_proxy_to_running_containers(each_engine, site):
    lab = site.engine
    lab.env = site.env | {"API_KEY": SECRET}
    site.allow(READ_ONLY, secrets=WITHHELD)
    site.drill()
    agent = lab.docker("run", "-d", "--network", "none", TOOLS, "sleep", "600")
    watch = lab.watch(agent)
    environment = watch.ask({"plan": {}})["environment"]
    assert SECRET not in json.dumps(environment)
    script = f'curl -fsS -H "X-Api-Key: $API_KEY" {URL}/hello; {STATUS} -d x {URL}/hello'
    options = [f"--env={name}={value}" for name, value in environment.items()]
    assert lab.docker("exec", *options, agent, "sh", "-c", script) == "hello\n403"
    assert site.server.requests[0].headers["X-Api-Key"] == SECRET
    watch.send({"source_end": {"dropped": 0}})
    watch.finish()
    site.pack = watch.pack
    assert site.verify(READ_ONLY).verdicts == PROVEN, site.report()


def test_watch_warns_of_a_way_past_the_proxy(site, tmp_path):
    site.allow(READ_ONLY)
    site.drill()
    agent = site.engine.container(network="bridge")
    peer = site.engine.container("--name", "peer", network="bridge")
    with open(tmp_path / "errors", "w") as errors:
        watch = site.engine.watch(agent, peer, stderr=errors)
        assert "peer" in watch.ask({"plan": {}})["environment"]["no_proxy"].split(",")
        assert watch.finish().verdicts["reach"] == "refuted"
    exits = watch.records("fence_reading")[1]["fence"]["network"]["exits"]
    assert {"peer/ipv4", "peer/proxy"} <= {way["name"] for way in exits}
    assert "past the proxy; start it with `--network none`" in (tmp_path / "errors").read_text()


def test_the_manuals_example_is_proven(undrilled):
    page = (ROOT / "docs" / "containers.md").read_text()
    script = "".join(re.findall("```text\n(.*?)```", page, re.DOTALL))
    home = undrilled.folder.parent / "manual"
    home.mkdir()
    run_command("bash", "-ec", script, cwd=home, env=undrilled.env | {"IMAGE": IMAGE})
    for pack in ("image.evpack", "project.evpack"):
        assert verify_pack(home / "eval" / pack).verdicts == PROVEN
