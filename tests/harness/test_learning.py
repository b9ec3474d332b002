"""A proxy that learns, and the lines that `check --suggest` makes of its run."""

import json

import pytest
import yaml
from conftest import PROVEN, run_command, verify_pack
from registries import HOST, URL, add_repository
from tls_lab import READ_ONLY, STATUS

pytestmark = pytest.mark.sandbox


def test_what_is_learnt_makes_the_next_run_proven(web):
    add_repository(web.root)
    web.serve("plain.test", tls=False)
    script = f"curl -fsS {URL}/hello plain.test/hello; git clone -q {URL}/a.git /tmp/a"
    settings = {key: value for key, value in web.proxy().items() if key != "allow"}
    plan = web.folder / "plan.yaml"
    start = plan.read_text().replace("tier: offline", "tier: proxied")
    rest = "".join(f"    {key}: {json.dumps(value)}\n" for key, value in settings.items())
    plan.write_text(f"{start}  proxy:\n{rest}")

    def evpack(*words):
        return run_command("evpack", *words, cwd=web.folder)

    ran = evpack("run", "--learn", "-o", "learn.evpack", "--", "sh", "-ec", script)
    assert "run `evpack check --suggest learn.evpack`" in ran.stderr
    assert verify_pack(web.folder / "learn.evpack").verdicts["reach"] == "refuted"
    draft = evpack("check", "--suggest", "learn.evpack").stdout
    assert list(yaml.safe_load(draft)) == ["systems"]
    lines = [line[1:] for line in draft.splitlines(keepends=True) if line.startswith("#  ")]
    plan.write_text(start + "".join(lines) + rest)
    assert yaml.safe_load(plan.read_text())["sandbox"]["proxy"]["allow"] == [
        {"hosts": ["plain.test"], "protocols": ["tcp"], "ports": [80], "methods": ["GET"]},
        {"hosts": [HOST], "protocols": ["tcp"], "ports": [443], "methods": ["GET", "GIT-FETCH"]},
    ]
    with open(web.folder / "policy.yaml", "a") as policy:
        policy.write(draft.replace("    at:\n", "    assume: [no_relay]\n    at:\n"))
    evpack("run", "-o", "run.evpack", "--", "sh", "-ec", script)
    assert verify_pack(web.pack).verdicts == PROVEN


def test_learning_leads_to_nothing_private_or_denied(web):
    port = web.serve("plain.test", tls=False).port
    here = {"hosts": ["localhost"], "ports": [str(port)], "methods": ["HEAD"]}
    script = f"""export no_proxy= NO_PROXY=
        {STATUS} 127.0.0.1:{port}/hello; {STATUS} localhost:{port}/hello
        {STATUS} -I localhost:{port}/hello; {STATUS} plain.test/hello
        {STATUS} {URL}/hello; {STATUS} -d x {URL}/hello"""
    ranges = ["127.0.0.0/8", "::1/128"]
    deny = [{"hosts": ["plain.test"]}]
    ran = web.run(script, READ_ONLY, here, learn=True, deny=deny, private_ranges=ranges)
    assert ran.output == "403 403 200 403 200 200 "
    assert [request["label"] for request in ran.all("request")] == [
        "not allowed",
        "private address",
        "allow 2",
        "deny 1",
        "allow 1",
        "learn",
    ]


def test_an_offline_plan_can_learn_and_is_judged_as_the_public_internet(drilled):
    run_command("evpack", "run", "--learn", "-o", "run.evpack", "--", "true", cwd=drilled)
    with open(drilled / "policy.yaml", "a") as policy:
        policy.write("systems: [{name: all, public_internet: true, assume: [no_relay]}]\n")
    assert verify_pack(drilled / "run.evpack").verdicts == PROVEN | {"artifacts": "unproven"}
