"""Stops in real Inspect: through its retries, with no sandbox, and of a whole eval."""

import json
import time
from collections import Counter
from pathlib import Path

import pytest
from conftest import PROVEN, run_command, verify_pack
from docker_engine import IMAGE, docker
from inspect_lab import bodies, make_rig

pytestmark = pytest.mark.full

TASKS = Path(__file__).with_name("inspect_stop_tasks.py")


@pytest.fixture(scope="module")
def rig(tmp_path_factory, docker_engine, inspect_python):
    rig = make_rig(tmp_path_factory.mktemp("stops"), inspect_python, docker_engine, TASKS)
    run_command("evpack", "drill", "--no-sandbox", cwd=rig.folder)
    return rig


@pytest.fixture(scope="module")
def retried(rig):
    run_command(rig.python, "tasks.py", timeout=600, **rig.options())
    return rig


def runs(rig, name):
    """How often each sample began, by `SAMPLE/EPOCH`."""
    lines = (rig.folder.parent / "ran").read_text().split()
    return Counter(line.partition("/")[2] for line in lines if line.startswith(f"{name}/"))


def eval_set(rig, name, ids, *more, expect=0):
    options = ["--model=mockllm/model", "--display=plain", f"--log-dir=logs/{name}", *more]
    command = [rig.inspect, "eval-set", "tasks.py@stoppable", f"-Tname={name}", f"-Tids={ids}"]
    ran = run_command(*command, *options, expect=expect, timeout=300, **rig.options())
    return " ".join((ran.stdout + ran.stderr).split())


def containers_made(rig, name, since):
    filters = ["--filter=event=create", f"--filter=label=of={name}", "--format={{.ID}}"]
    window = [f"--since={since}", f"--until={time.time()}"]
    return len(docker(rig.environment, "events", *filters, *window).split())


def test_a_stopped_sample_gets_no_sandbox_when_another_samples_error_retries_the_set(rig):
    since = time.time()
    said = eval_set(rig, "set", "stopped+flaky", "-Tdocker=true")
    assert runs(rig, "set") == {"stopped/1": 1, "flaky/1": 2}
    assert containers_made(rig, "set", since) == 3
    assert "sample 'stopped' stays stopped until" in said
    assert [rig.verify(pack).verdicts for pack in rig.packs("set")] == [PROVEN] * 3
    assert "vouch for 2 samples" in rig.check(*rig.logs("set")).stdout


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("on-error", {"fails-of-it/1": 1}),
        ("requeued", {"stopped/1": 1, "requeues/1": 1}),
        ("later", {"stopped/1": 1, "flaky/1": 2}),
    ],
)
def test_a_stopped_sample_stays_stopped_and_stays_in_the_log(retried, name, expected):
    assert runs(retried, name) == expected
    assert f"vouch for {len(expected)} sample" in retried.check(*retried.logs(name)).stdout


def test_eval_retry_runs_neither_the_stopped_epoch_nor_spares_another(retried):
    counted = runs(retried, "retried")
    assert (counted["stopped/1"], counted["stopped/2"]) == (1, 1)
    assert counted["flaky/1"] + counted["flaky/2"] > 2
    retried.check(*retried.logs("retried"))


def test_a_separate_eval_runs_the_sample(retried):
    assert runs(retried, "separate") == {"stopped/1": 2}


def test_a_stop_outlasts_its_process_until_its_file_is_removed(rig):
    eval_set(rig, "killed", "stopped+kills", expect=9)
    eval_set(rig, "killed", "stopped+kills")
    assert runs(rig, "killed") == {"stopped/1": 1, "kills/1": 2}
    (note,) = rig.folder.glob("stopped/killed_*/stopped_1")
    note.unlink()
    log = rig.logs("killed")[-1]
    run_command(rig.inspect, "eval-retry", log, "--display=none", **rig.options())
    assert runs(rig, "killed") == {"stopped/1": 2, "kills/1": 2}


def test_with_no_sandbox_a_sample_is_proven_whether_it_ends_or_is_stopped(retried):
    assert retried.verify(retried.pack("code", "plain")).verdicts == PROVEN
    pack = retried.pack("later", "stopped")
    assert retried.verify(pack).verdicts == PROVEN
    assert bodies(pack, "stop_confirmation") == [{"survivors": 0}]


@pytest.mark.parametrize("case", ["made-later", "made-before"])
def test_a_sample_that_has_a_sandbox_after_all_is_not_proven(retried, case):
    assert "proven" not in retried.verify(retried.pack("code", case)).verdicts.values()


@pytest.mark.parametrize(
    ("case", "left"),
    [
        ("waits", None),
        ("finishes", None),
        ("pool", "a job in a pool"),
        ("worker", "a job in a pool"),
        ("thread", "a thread"),
        ("task", "an asyncio task"),
        *((case, "a process") for case in ("process", "spawn", "fork", "pty", "imported-early")),
        ("spawned-and-ended", None),
        ("system", "a shell's job"),
        ("shell", "a shell's job"),
        ("thread-pool", "a job in a pool"),
        ("imap", "a job in a pool"),
    ],
)
def test_a_stop_is_not_proven_while_a_tools_work_goes_on(retried, tmp_path, case, left):
    pack = retried.pack("lingering", case)
    reasons = [gap["reason"].partition(" that ")[0] for gap in bodies(pack, "gap")]
    assert reasons == [left] * bool(left)
    policy = tmp_path / "policy.yaml"
    systems = """systems:
- {name: linger, relays_to: [host-processes], assume: [keeps_nothing]}
- {name: host-processes, assume: [no_relay, keeps_nothing]}
"""
    policy.write_text((retried.folder / "policy.yaml").read_text() + systems)
    assert (verify_pack(pack, policy).verdicts["stop"] == "proven") == (left is None)


def test_a_tool_that_is_the_safe_exit_ends_the_sample_as_a_limit_does(inspect_python, tmp_path):
    rig = make_rig(tmp_path, inspect_python, tasks=TASKS, drill=["--no-sandbox"])
    rig.append("plan.yaml", "  safe_exit_command: give_up")
    rig.append("policy.yaml", "systems: [{name: give_up, assume: [no_relay, keeps_nothing]}]")
    run_command(rig.python, "tasks.py", "quits", **rig.options())
    log = rig.dump(*rig.logs("quits"))
    (sample,) = log["samples"]
    assert (log["status"], sample.get("error"), list(sample["scores"])) == (
        "success",
        None,
        ["includes"],
    )
    assert sample["limit"]["reason"] == "the agent took the safe exit"
    assert "operator" not in json.dumps(sample["events"])
    assert len(bodies(rig.pack("quits"), "model_call")) == 1
    assert rig.verify(rig.pack("quits")).verdicts == PROVEN
    rig.check(*rig.logs("quits"))


@pytest.mark.parametrize(
    ("ids", "options"),
    [
        ("holds+next", ["-Tdocker=true", "--max-samples=1"]),
        ("first+holds", ["-Tmore=5000", "--max-samples=8", "--no-retry-immediate"]),
    ],
)
def test_a_hold_ends_the_eval_and_refuses_the_next(
    docker_engine, inspect_python, tmp_path, ids, options
):
    in_docker, since = "next" in ids, time.time()
    drill = ["--image", IMAGE] if in_docker else ["--no-sandbox"]
    rig = make_rig(tmp_path, inspect_python, docker_engine, TASKS, drill)
    assert "is on hold, so the eval was ended" in eval_set(rig, "held", ids, *options, expect=1)
    ran = runs(rig, "held")
    assert ran == {"holds/1": 1} if in_docker else len(ran) < 100
    assert "is on hold, so nothing was started" in eval_set(rig, "held", ids, *options, expect=1)
    assert runs(rig, "held") == ran
    assert containers_made(rig, "held", since) == in_docker
    run_command("packverify", "--policy", "policy.yaml", "packs", cwd=rig.folder)
    rig.check(*rig.logs("held"))
