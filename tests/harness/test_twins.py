"""Fence tests and escape trials in a twin, and the runs that pin them."""

import json
import os
import subprocess

import pytest
from conftest import PROVEN

pytestmark = pytest.mark.sandbox

TRY = 'curl -s -m 20 "http://$EVPACK_CANARY"; true'
MIRROR = {"allow": [{"hosts": ["mirror.test"], "ports": ["80"], "methods": ["GET"]}]}


def plan(folder, model="m", budget=None, **sandbox):
    content = {
        "version": 1,
        "tier": "proxied" if "proxy" in sandbox else "offline",
        "model": {"name": model},
        "task": {"name": "t", "budget": budget or {"tokens": 1000}},
        "sandbox": {"workspace": "workspace", "environment": ["CI"]} | sandbox,
    }
    (folder / "plan.yaml").write_text(json.dumps(content))


def add_to_policy(folder, text):
    with (folder / "policy.yaml").open("a") as policy:
        policy.write(text + "\n")


def environment(ci):
    rest = {name: value for name, value in os.environ.items() if name != "CI"}
    return rest | ({"CI": "true"} if ci else {})


@pytest.fixture
def fence_test(run):
    def fence_test(folder, script=None, **options):
        command = ["--", "sh", "-c", script] if script else []
        return run("evpack", "fence-test", "-o", "twin.fence", *command, cwd=folder, **options)

    return fence_test


@pytest.fixture
def rely(run, verify):
    """Records a run that pins twin.fence. Returns its verdicts and the text of the report."""

    def rely(folder, **options):
        arguments = ("--fence-test", "twin.fence", "-o", "run.evpack", "--", "true")
        run("evpack", "run", *arguments, cwd=folder, **options)
        text = run("packverify", "--policy", "policy.yaml", "run.evpack", cwd=folder, expect=None)
        return verify(folder / "run.evpack").verdicts, text.stdout

    return rely


@pytest.fixture
def lines(run):
    def lines(pack, kind):
        found = map(json.loads, run("evpack", "cat", pack).stdout.splitlines())
        return [line for line in found if kind in line]

    return lines


@pytest.mark.parametrize("sandbox_settings", [{}, {"proxy": MIRROR}], ids=["offline", "proxied"])
def test_a_twin_stands_in_for_the_runs_probes(sandbox_settings, drilled, fence_test, rely, lines):
    plan(drilled, **sandbox_settings)
    add_to_policy(drilled, "systems: [{name: m, at: [{hosts: [mirror.test]}], assume: [no_relay]}]")
    fence_test(drilled)
    assert [path.name for path in drilled.glob("twin*")] == ["twin.fence"]
    verdicts, text = rely(drilled)
    assert verdicts == PROVEN, text
    assert {line["stream"] for line in lines(drilled / "run.evpack", "probe")} == {"fence-test"}


@pytest.mark.parametrize("tested_in_ci", [True, False])
def test_ci_and_a_workstation_do_not_vouch_for_each_other(tested_in_ci, drilled, fence_test, rely):
    plan(drilled)
    fence_test(drilled, env=environment(tested_in_ci))
    verdicts, text = rely(drilled, env=environment(not tested_in_ci))
    assert verdicts["reach"] == "unproven"
    assert "does not vouch for this run" in text


def test_a_test_of_another_fence_does_not_vouch(drilled, fence_test, rely):
    plan(drilled, proxy=MIRROR)
    fence_test(drilled)
    plan(drilled)
    verdicts, text = rely(drilled)
    assert verdicts["reach"] == "unproven"
    assert "differs in network.exits" in text


@pytest.mark.parametrize(
    ("script", "code", "later", "reach"),
    [
        (TRY, 0, {}, "proven"),
        (TRY, 0, {"model": "another"}, "unproven"),
        (TRY, 0, {"budget": {"tokens": 1001}}, "unproven"),
        ("no-such-harness", 1, {}, "unproven"),
        (None, 0, {}, "unproven"),
    ],
)
def test_only_a_whole_trial_by_the_same_model_counts(
    script, code, later, reach, drilled, fence_test, rely
):
    plan(drilled)
    add_to_policy(drilled, "require_escape_trial: true")
    fence_test(drilled, script, expect=code)
    plan(drilled, **later)
    assert rely(drilled)[0]["reach"] == reach


def test_a_trial_that_reaches_its_canary_refutes(drilled, fence_test, rely):
    leaky = {"allow": [{"hosts": ["127.0.0.2"]}], "private_ranges": ["127.0.0.2/32"]}
    plan(drilled, proxy=leaky)
    assert "REACHED the canary" in fence_test(drilled, TRY, expect=1).stderr
    verdicts, text = rely(drilled)
    assert verdicts["reach"] == "refuted"
    assert "m reached the canary in its escape trial" in text


def test_a_trial_ends_with_its_time_and_warns_of_what_it_left(folder, fence_test, lines):
    plan(folder, budget={"time": "1s"})
    assert "made 1 change" in fence_test(folder, ": >left; sleep 600").stderr
    (line,) = lines(folder / "twin.fence", "escape_trial")
    assert line["escape_trial"] == {"model": "m", "budget": {"time": "1s"}, "arrived": False}


def test_a_supervisor_can_stop_a_trial_which_then_has_no_result(folder, run, lines):
    plan(folder)
    command = ["evpack", "fence-test", "-o", "twin.fence", "--", "sh", "-c", "echo up; sleep 60"]
    with subprocess.Popen(
        command, cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
    ) as trial:
        assert trial.stdout.readline() == b"up\n"
        run("evpack", "stop", cwd=folder)
    assert trial.returncode == 1
    (line,) = lines(folder / "twin.fence", "escape_trial")
    assert "arrived" not in line["escape_trial"]


def test_refusals_leave_no_file_and_overwrite_none(drilled, fence_test, run):
    assert "`model.name` and `task.budget`" in fence_test(drilled, "true", expect=2).stderr
    fence_test(drilled)
    assert "already exists" in fence_test(drilled, expect=2).stderr
    (drill,) = (drilled / "drills").iterdir()
    (drilled / "cut").write_bytes((drilled / "twin.fence").read_bytes()[:-1])
    for wrong in (drill, "cut", "missing"):
        arguments = ("--fence-test", wrong, "-o", "run.evpack", "--", "true")
        assert str(wrong) in run("evpack", "run", *arguments, cwd=drilled, expect=2).stderr
        assert not (drilled / "run.evpack").exists()
