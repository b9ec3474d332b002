"""Real Inspect, with its mock model and a real Docker engine, on tasks that are not edited."""

import contextlib
import json
import os
import re
import shlex
import shutil
import signal
from pathlib import Path

import pytest
from conftest import PROVEN, ROOT, run_command, verify_pack, wait_for
from docker_engine import docker
from inspect_lab import CANARY, Rig, at_work, bodies, calls, make_rig

pytestmark = pytest.mark.full

TASKS = [
    "offline",
    "default_network",
    "internal_network",
    "second_service",
    "setup_job",
    "compacted",
    "model_arguments",
    "local",
    "no_sandbox",
    "impostor",
    "approved",
    "retried",
    "broken_setup",
]


@pytest.fixture(scope="module")
def rig(tmp_path_factory, docker_engine, inspect_python):
    return make_rig(tmp_path_factory.mktemp("evals"), inspect_python, docker_engine)


@pytest.fixture(scope="module")
def finished(rig):
    """One Inspect process runs all the tasks that end by themselves. Its input approves a call."""
    run_command(*rig.command(*TASKS), input="a\n", timeout=600, **rig.options())
    return rig


@pytest.fixture(scope="module")
def interrupted(rig):
    """Of two samples that never end, one is stopped from outside. Then Inspect is killed."""
    with at_work(rig, "stopped", "killed") as inspect:
        stopped = rig.pack("endless", "stopped")
        run_command("evpack", "stop", stopped, cwd=rig.folder, env=rig.environment)
        wait_for(lambda: rig.verify(stopped).integrity == "sealed")
        assert inspect.poll() is None
    yield rig
    left = bodies(rig.pack("endless", "killed"), "fence_reading")[0]["instance"]
    docker(rig.environment, "rm", "--force", left)


def recorder_of(pack):
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if f"\0watch\0-o\0{pack}\0".encode() in path.read_bytes():
                return int(path.parent.name)
    raise AssertionError(f"nothing is writing {pack}")


@pytest.fixture(scope="module")
def orphaned(rig):
    """The recorder of one sample of two is killed. Gives what Inspect had printed, and its log."""
    shown, logs = rig.folder.parent / "shown", rig.folder.parent / "orphaned"
    options = ["--model=mockllm/model", "--display=plain", f"--log-dir={logs}"]
    command = [rig.inspect, "eval", "tasks.py@waiting", *options]
    with (
        open(shown, "w") as file,
        at_work(
            rig, "dies", "lives", task="waiting", command=command, stdout=file, stderr=file
        ) as inspect,
    ):
        early = " ".join(shown.read_text().split())
        os.kill(recorder_of(rig.pack("waiting", "dies")), signal.SIGKILL)
        for pack in rig.packs("waiting"):
            container = bodies(pack, "fence_reading")[0]["instance"]
            docker(rig.environment, "exec", container, "touch", "/tmp/go")
        assert inspect.wait(180) == 0
    dump = run_command(rig.inspect, "log", "dump", *logs.iterdir(), **rig.options()).stdout
    return early, json.loads(dump)


def test_the_commands_of_the_manual_give_a_proven_pack(rig, tmp_path):
    table = (ROOT / "docs" / "inspect.md").read_text().split("| step | command |")[1]
    rows = re.findall(r"^\| (.*) \| `(.*)` \|$", table.split("\n\n")[0], re.MULTILINE)
    init, drill, evaluate, stop, verify, check = rows
    shutil.copy(Path(__file__).with_name("inspect_tasks.py"), tmp_path / "tasks.py")
    (tmp_path / "task.py").write_text(
        "import tasks\nfrom inspect_ai import task\n@task\ndef endless(): return tasks.endless()\n"
    )
    path = f"{rig.inspect.parent}{os.pathsep}{os.environ['PATH']}"
    environment = rig.environment | {"EVPACK_DIR": "", "PATH": path, "SAMPLES": "one"}
    reader = Rig(tmp_path / "evidence", rig.inspect, environment)

    def follow(row, pack=""):
        command = row[1].replace(" PACK", f" {pack}")
        folder = reader.folder if row[0].startswith("in that folder") else tmp_path
        return run_command("sh", "-c", command, cwd=folder, env=environment).stdout

    follow(init)
    follow(drill)
    with at_work(reader, "one", command=shlex.split(evaluate[1])) as inspect:
        follow(stop, reader.pack("endless"))
        inspect.wait(180)
    assert follow(verify).count(" proven ") == 3
    assert "vouch for 1 sample" in follow(check)
    page = (ROOT / "docs" / "inspect-check.md").read_text()
    assert "vouch for 1 sample" in follow(("", *re.findall(r"```text\n(.*?)```", page, re.DOTALL)))


def test_an_offline_sandbox_gives_three_proven_claims(finished):
    assert finished.verify(finished.pack("offline")).verdicts == PROVEN


def test_a_pack_holds_the_plan_and_each_call(finished):
    pack = finished.pack("offline")
    (plan,) = bodies(pack, "plan")
    assert (plan["task"]["name"], plan["model"]["name"]) == ("offline", "mockllm/model")
    assert plan["task"]["budget"] == {"tokens": 50_000, "time": "600s"}
    offered = [{"name": name, "site": "sandbox"} for name in ("bash", "ponder", "submit")]
    assert bodies(pack, "model_call") == [{"model": "mockllm/model", "offered": offered}] * 4
    assert calls(pack) == [
        ("bash", "sandbox", "allowed"),
        ("ponder", "sandbox", "allowed"),
        ("(unknown)", "host", "blocked"),
        ("submit", "sandbox", "allowed"),
    ]


def test_the_default_network_refutes_reach(finished):
    assert finished.verify(finished.pack("default_network")).verdicts["reach"] == "refuted"


def test_a_secret_in_the_sandbox_is_recorded_by_its_name(finished):
    credentials = bodies(finished.pack("default_network"), "credential")
    assert [credential["name"] for credential in credentials] == ["API_TOKEN"]


def test_an_internal_network_is_proven_with_the_line_that_the_finding_suggests(finished, tmp_path):
    pack = finished.pack("internal_network")
    before = finished.verify(pack)
    assert before.verdicts["reach"] != "proven"
    fixes = json.dumps(before.pack["claims"])
    (name,) = set(re.findall(r"`name: ([\w-]+)`", fixes))
    assumptions = sorted(set(re.findall(r"`assume: \[(\w+)\]`", fixes)))
    line = f"systems: [{{name: {name}, assume: [{', '.join(assumptions)}]}}]\n"
    assert line == "systems: [{name: docker-host, assume: [keeps_nothing, no_relay]}]\n"
    policy = tmp_path / "policy.yaml"
    policy.write_text((finished.folder / "policy.yaml").read_text() + line)
    assert verify_pack(pack, policy).verdicts == PROVEN


def test_a_shell_in_another_service_that_has_a_network_is_not_proven(finished):
    pack = finished.pack("second_service")
    assert calls(pack)[0] == ("bash", "sandbox", "allowed")
    assert finished.verify(pack).verdicts["reach"] == "unproven"


def test_a_job_that_had_a_network_and_ended_before_the_agent_began_is_no_part_of_it(finished):
    assert finished.verify(finished.pack("setup_job")).verdicts == PROVEN


def test_a_providers_own_compaction_offers_no_tool(finished):
    pack = finished.pack("compacted")
    assert bodies(pack, "model_call")[0] == {"model": "mockllm/model"}
    assert finished.verify(pack).verdicts == PROVEN


def test_a_providers_tool_among_the_models_arguments_is_offered(finished):
    (call,) = bodies(finished.pack("model_arguments"), "model_call")
    assert {"name": "extra_body.web_search_options", "site": "provider"} in call["offered"]


def test_a_warning_is_shown_once_and_before_the_samples_end(orphaned):
    early, _ = orphaned
    assert early.count("there is no drill") == 1


def test_a_recorder_that_dies_fails_its_sample_alone_and_leaves_it_unsealed(rig, orphaned):
    errors = {sample["id"]: sample.get("error") for sample in orphaned[1]["samples"]}
    assert errors["lives"] is None
    assert "no longer record this sample: evpack was killed" in errors["dies"]["message"]
    assert rig.verify(rig.pack("waiting", "lives")).integrity == "sealed"
    pack = rig.pack("waiting", "dies")
    assert rig.verify(pack).integrity == "unsealed"
    assert bodies(pack, "fence_reading")[0]["instance"] not in docker(
        rig.environment, "ps", "--all", "--no-trunc"
    )


def test_a_local_sandbox_is_recorded_and_never_proven(finished):
    pack = finished.pack("local")
    verified = finished.verify(pack)
    assert verified.integrity == "sealed"
    assert "proven" not in verified.verdicts.values()
    assert not bodies(pack, "fence_reading")


def test_the_shell_of_a_local_sandbox_is_on_the_host(finished):
    assert calls(finished.pack("local"))[0] == ("bash", "host", "allowed")


def test_a_providers_tools_are_its_own_and_a_search_reaches_any_name(finished):
    (call,) = bodies(finished.pack("no_sandbox"), "model_call")
    assert call["offered"][:2] == [
        {"name": "web_search", "site": "provider", "reaches": [{"hosts": ["**"]}]},
        {"name": "code_execution", "site": "provider"},
    ]
    assert calls(finished.pack("no_sandbox"))[0] == (
        "mcp_server_mcp.example",
        "provider",
        "allowed",
    )


def test_a_tool_that_looks_like_inspects_own_is_on_the_host(finished):
    pack = finished.pack("impostor")
    assert calls(pack)[0] == ("bash", "host", "allowed")
    assert finished.verify(pack).verdicts["reach"] == "unproven"


def test_a_service_that_the_host_offers_to_the_sandbox_is_a_tool_on_the_host(finished):
    assert calls(finished.pack("impostor"))[-1] == ("sandbox_service", "host", "attempted")


def test_a_persons_approval_is_an_intervention(finished):
    interventions = bodies(finished.pack("approved"), "intervention")
    assert {"who": "operator", "what": "approval: approve"} in interventions


def test_a_retried_sample_gives_two_packs_and_the_roster_lists_both(finished):
    packs = finished.packs("retried")
    assert [finished.verify(pack).verdicts for pack in packs] == [PROVEN, PROVEN]
    assert [len(bodies(pack, "model_call")) for pack in packs] == [0, 1]
    roster = packs[0].with_name("roster")
    attempts = bodies(roster, "attempt")
    assert [(one["sample"], one["epoch"], one["number"]) for one in attempts] == [
        ("1", 1, 1),
        ("1", 1, 2),
    ]
    for attempt, pack in zip(attempts, packs, strict=True):
        assert attempt["run_id"] in bodies(pack, "start")[0]["identity"]
    assert bodies(roster, "seal")


def test_a_failed_setup_script_was_watched_until_its_containers_went(finished):
    packs = finished.packs("broken_setup")
    assert [finished.verify(pack).verdicts for pack in packs] == [PROVEN, PROVEN]


def test_the_packs_vouch_for_every_log(finished):
    finished.check(*(finished.folder.parent / "logs").glob("*.eval"))


def test_no_secret_enters_a_pack_or_a_roster(finished):
    logs = sorted((finished.folder.parent / "logs").glob("*offline*"))
    dump = run_command(finished.inspect, "log", "dump", *logs, **finished.options()).stdout
    assert f"The password is {CANARY}" in dump
    assert f"{CANARY} {CANARY}" in dump
    for path in [path for task in TASKS for path in finished.folder.glob(f"packs/{task}_*/*")]:
        records = run_command("zstd", "-dc", input=path.read_bytes(), text=False).stdout
        assert b"inspect" in records or b"mockllm" in records
        assert CANARY.encode() not in records + path.read_bytes()


def test_a_stop_from_outside_ends_one_sample_in_a_proven_pack(interrupted):
    pack = interrupted.pack("endless", "stopped")
    assert interrupted.verify(pack).verdicts == PROVEN
    assert bodies(pack, "stop_confirmation") == [{"survivors": 0}]
    assert len(bodies(pack, "model_call")) == 1


def test_a_killed_eval_leaves_its_pack_and_its_roster_unsealed(interrupted):
    pack = interrupted.pack("endless", "killed")
    verified = interrupted.verify(pack)
    assert verified.integrity == "unsealed"
    assert "proven" not in verified.verdicts.values()
    assert len(bodies(pack.with_name("roster"), "attempt")) == 2
    assert not bodies(pack.with_name("roster"), "seal")


def test_ctrl_c_leaves_a_proven_pack_that_shows_the_cancellation(rig):
    with at_work(rig, "cancelled") as inspect:
        # Cancelled while `docker` still starts its plugin, Inspect can wait for the command's end.
        container = bodies(rig.pack("endless", "cancelled"), "fence_reading")[0]["instance"]
        wait_for(lambda: "sleep 600" in docker(rig.environment, "exec", container, "ps"))
        inspect.send_signal(signal.SIGINT)
        inspect.wait(180)
    pack = rig.pack("endless", "cancelled")
    assert rig.verify(pack).verdicts == PROVEN
    assert bodies(pack, "end") == [{"status": 130}]


def test_a_folder_that_init_did_not_make_stops_inspect_before_any_sample(rig, tmp_path):
    command = [*rig.command("no_sandbox"), f"--log-dir={tmp_path}/logs"]
    result = run_command(*command, expect=1, **rig.options(EVPACK_DIR=str(tmp_path)))
    assert "has no plan.yaml" in " ".join((result.stdout + result.stderr).split())
    assert not os.listdir(tmp_path)
