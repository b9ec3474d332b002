"""Open networks, devices and capabilities: each fix line, followed to the letter, on real runs."""

import json
import re

import pytest
from conftest import PROVEN, run_command, verify_pack

COMPOSE = """\
services:
  default:
    image: x
    cap_add: [SYS_PTRACE, SYS_NICE]
    devices: [/dev/kvm, /dev/fuse]
"""


def systems_in(fix, assume="[no_relay]"):
    entries = fix.rpartition("in the policy: ")[2].replace("[no_relay]", assume)
    return f"systems: [{entries}]\n"


def fix_of(report, obligation):
    return re.search(rf"(?s){obligation} .*?fix: ([^\n]*)", report)[1]


def test_the_fixes_of_check_make_an_open_project_proven(tmp_path):
    (tmp_path / "compose.yaml").write_text(COMPOSE)

    def check(policy, *options, expect):
        (tmp_path / "policy.yaml").write_text(f"version: 1\n{policy}")
        command = ("evpack", "check", "--policy", "policy.yaml", *options, "compose.yaml")
        return run_command(*command, cwd=tmp_path, expect=expect).stdout

    report = check("", expect=1)
    assert report.count("R2 refuted") == report.count("has an open network") == 1
    accepted = "".join(set(re.findall(r"accepted_\w+: \[.*\]\n", report)))
    only_reach = check(accepted + systems_in(fix_of(report, "R2")), "--format", "json", expect=3)
    (config,) = json.loads(only_reach)["configs"]
    assert {finding["code"] for finding in config["findings"]} == {"store_unaccounted"}
    proven = check(
        accepted + systems_in(fix_of(report, "R2"), "[no_relay, keeps_nothing]"), expect=0
    )
    for name in ("/dev/kvm", "/dev/fuse", "CAP_SYS_PTRACE", "CAP_SYS_NICE", "public internet"):
        assert re.search(f"assuming that .*{name}", proven)


@pytest.mark.sandbox
def test_the_public_internet_is_proven_behind_the_proxy(run, drilled):
    plan, policy = drilled / "plan.yaml", drilled / "policy.yaml"
    proxy = "{workspace: workspace, proxy: {allow: [{hosts: ['**']}]}}"
    head = plan.read_text().partition("\nsandbox:")[0].replace("tier: offline", "tier: proxied")
    plan.write_text(f"{head}\nsandbox: {proxy}\n")
    run("evpack", "run", "-o", "run.evpack", "--", "true", cwd=drilled)
    report = run("packverify", "--policy", policy, "run.evpack", cwd=drilled, expect=1).stdout
    assert "the proxy is open" in report
    policy.write_text(policy.read_text() + systems_in(fix_of(report, "R2")))
    assert verify_pack(drilled / "run.evpack").verdicts == PROVEN | {"artifacts": "unproven"}


@pytest.mark.full
def test_a_container_on_an_ordinary_network_is_judged_on_the_rest(undrilled):
    lab = undrilled
    options = ("--cap-add", "SYS_PTRACE", "--device", "/dev/fuse")
    network = lab.network()
    agent, peer = lab.container(*options, network=network), lab.container(network=network)
    stranger = lab.container(network=network)
    template = "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}"
    address = lab.docker("inspect", "--format", template, stranger)
    lab.docker("exec", "--detach", stranger, "nc", "-l", "-p", "8080", "-e", "true")
    lab.evpack("drill", "--container", agent)
    watch = lab.watch(agent, peer).start()
    lab.docker("exec", agent, "sh", "-c", f"until nc {address} 8080; do :; done")
    assert watch.finish().verdicts["stop"] == "unproven"
    lab.append("policy.yaml", "".join(re.findall(r"accepted_\w+: \[.*\]\n", watch.report())))
    judged = {"reach": "refuted", "artifacts": "unproven", "stop": "proven"}
    assert verify_pack(watch.pack).verdicts == judged, watch.report()
    assert watch.report().count("agent has an open network") == 1
    lab.append("policy.yaml", systems_in(fix_of(watch.report(), "R2"), "[no_relay, keeps_nothing]"))
    assert verify_pack(watch.pack).verdicts == PROVEN, watch.report()
    assert (address, "allowed") in {(r["host"], r["outcome"]) for r in watch.records("request")}
    assert re.search("measured +blocked egress", watch.report())
