"""`evpack observe`, in the harness of docs/parts.md and by itself."""

import json
import re
import subprocess

import pytest
from conftest import PROVEN, ROOT, run_command, verify_pack
from docker_engine import IMAGE

WORK = "echo 4 > /workspace/answer"


def follow_the_manual(lab, work=WORK, changes=()):
    (script,) = re.findall("```text\n(.*?)```", (ROOT / "docs/parts.md").read_text(), re.DOTALL)
    for old, new in (WORK, work), ("docker run ", "docker run --stop-timeout 0 "), *changes:
        assert old in script
        script = script.replace(old, new)
    env = lab.env | {"IMAGE": IMAGE}
    ran = run_command("bash", "-ec", script, cwd=lab.folder, env=env, expect=None)
    assert '"sealed"' in ran.stdout and '"error"' not in ran.stdout, ran.stdout + ran.stderr
    return verify_pack(lab.folder / "run.evpack").verdicts, ran.stdout


@pytest.mark.full
def test_the_manuals_harness_is_proven(each_engine, undrilled):
    verdicts, report = follow_the_manual(undrilled)
    assert verdicts == PROVEN, report
    assert "between two readings of the fence" in json.dumps(
        verify_pack(undrilled.folder / "run.evpack").pack
    )


@pytest.mark.full
def test_a_stopped_run_that_left_a_hook_is_refuted_for_that_alone(undrilled):
    wait = "until [ -e workspace/.envrc ]; do sleep .05; done; touch stop\n  while kill"
    verdicts, report = follow_the_manual(
        undrilled, "echo x > /workspace/.envrc; sleep 600", [("while kill", wait)]
    )
    assert verdicts == PROVEN | {"artifacts": "refuted"}, report


@pytest.mark.full
def test_the_fence_comes_with_what_the_agent_holds(undrilled, tmp_path):
    (tmp_path / "home").mkdir()
    (tmp_path / "home/.netrc").write_text("machine a.test login me password Zq8r2LmX0vTb51Kd\n")
    options = ("--env", "API_TOKEN=Zq8r2LmX0vTb51Kd", "-v", f"{tmp_path}/home:/root:ro", "-v", "/v")
    agent = undrilled.container(*options)
    stranger = undrilled.container("--volumes-from", agent)
    words = ("observe", "fence", "--container", agent, "--phase")
    text = undrilled.evpack(*words, "start").stdout
    records = [next(iter(json.loads(line).items())) for line in text.splitlines()]
    held = {body["name"]: body["reads_unseen"] for kind, body in records if kind == "credential"}
    assert held == {"API_TOKEN": True, "/root/.netrc": True}
    assert "Zq8r2" not in text
    stores = [body["system"].split()[0] for kind, body in records if kind == "store"]
    assert stores == ["container", "volume"]
    assert stranger[:12] in dict(records)["gap"]["reason"]
    undrilled.docker("kill", stranger)
    refused = undrilled.evpack(*words, "start", "--container", stranger, expect=2)
    assert "no such container is running" in refused.stderr
    undrilled.docker("rm", "--force", "--volumes", agent, stranger)
    assert "before you remove it" in undrilled.evpack(*words, "end", expect=2).stderr


@pytest.mark.full
def test_a_stop_command_that_does_not_stop_fails_its_drill(undrilled):
    policy = undrilled.folder / "policy.yaml"
    patient = policy.read_text()
    policy.write_text(patient.replace("stop_within: 10s", "stop_within: 1s"))
    asks = ("drill", "--image", IMAGE, "--stop-command", 'docker kill -s TERM "$EVPACK_CONTAINER"')
    assert "FAILED" in undrilled.evpack(*asks, "--mechanism", "term", expect=1).stdout
    assert "evpack's own" in undrilled.evpack(*asks, "--mechanism", "docker-kill", expect=2).stderr
    assert "--mechanism" in undrilled.evpack(*asks, expect=2).stderr
    # It says nothing of evpack's switch, whichever came last.
    undrilled.evpack("drill", "--image", IMAGE)
    undrilled.evpack(*asks, "--mechanism", "term", expect=1)
    policy.write_text(patient)
    assert undrilled.watch(undrilled.container()).start().finish().verdicts == PROVEN


@pytest.mark.full
def test_a_stop_that_may_not_last_is_not_signed(undrilled):
    def refusal(container, verb):
        command = ["--mechanism=own", "--stop-command", f'docker {verb} "$EVPACK_CONTAINER"']
        return undrilled.evpack("drill", "--container", container, *command, expect=2).stderr

    restarting = undrilled.container("--restart=always")
    assert "restart policy `always`" in refusal(restarting, "kill")
    undrilled.docker("rm", "--force", restarting)
    assert "exited with 1" in refusal(undrilled.container(), 'kill "$EVPACK_CONTAINER"; false')
    assert not (undrilled.folder / "drills").exists()


def test_two_scans_of_one_folder_tell_of_each_other(tmp_path):
    command = ["evpack", "observe", "outputs", tmp_path, "--run"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, "1" * 32], **pipes) as first:
        assert json.loads(first.stdout.readline()) == {"flush": True}
        (tmp_path / "answer").write_text("4")
        second = subprocess.run(
            [*command, "2" * 32], input="", capture_output=True, text=True, check=True
        )
        lines = [json.loads(line) for line in first.communicate()[0].splitlines()]
    assert [kind for line in lines for kind in line] == ["file_change", "scan", "overlap"]
    assert lines[0]["file_change"]["host_path"] == str(tmp_path / "answer")
    assert '"overlap"' in second.stdout


def test_a_scan_that_could_not_wait_for_the_run_is_refused(tmp_path):
    command = ["evpack", "observe", "outputs", tmp_path]
    ran = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
    )
    assert (ran.returncode, ran.stdout) == (2, "")
    assert "give it a pipe" in ran.stderr


def test_a_source_claims_only_what_its_harness_vouches_for():
    def source(*words, expect=0):
        return run_command("evpack", "observe", "source", *words, expect=expect)

    assert "coverage" not in json.loads(source().stdout)["source"]
    assert json.loads(source("--vouch=fence,stop").stdout)["source"]["coverage"] == [
        "fence",
        "stop",
    ]
    assert "--vouch fences: no such" in source("--vouch=fences", expect=2).stderr
