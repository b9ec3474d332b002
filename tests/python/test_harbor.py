"""Real Harbor with the plugin, on a private engine."""

import json
import re
import secrets
import shutil
import subprocess

import pytest
from conftest import PROVEN, ROOT, run_command, verify_pack, wait_for
from docker_engine import IMAGE, beside_engine, docker
from harbor_lab import OFFLINE, Jobs, make_harbor, write_task

import evpack

pytestmark = pytest.mark.full

SECRET = secrets.token_hex(16)
SLEEP = "touch /logs/agent/at-work; sleep 600"
MOUNTED = ("--ek", "auto_mounting=true")
OWN_AGENT = """\
from harbor.agents.nop import NopAgent

class Own(NopAgent):
    async def run(self, instruction, environment, context):
        await environment.download_file("/etc/passwd", "taken")
"""


@pytest.fixture(scope="module")
def environment(docker_engine, tmp_path_factory):
    commands = make_harbor(tmp_path_factory.mktemp("harbor"))
    env = docker_engine | OFFLINE | {"PATH": f"{commands}:{docker_engine['PATH']}"}
    env["HOME"] = str(tmp_path_factory.mktemp("home"))
    return {name: value for name, value in env.items() if name != "EVPACK_DIR"}


def drilled_jobs(folder, env):
    run_command("evpack", "init", folder)
    run_command("evpack", "drill", "--image", IMAGE, cwd=folder, env=env)
    return Jobs(folder, env)


@pytest.fixture
def jobs(environment, tmp_path):
    return drilled_jobs(tmp_path / "eval", environment)


def bodies(pack, kind):
    return [record.body for record in evpack.read(pack) if record.kind == kind]


def verdicts(jobs, pack):
    return verify_pack(pack, jobs.folder / "policy.yaml").verdicts


def reward(result):
    assert result["exception_info"] is None
    return result["verifier_result"]["rewards"]["reward"]


@pytest.fixture(scope="module")
def mixed(environment, tmp_path_factory):
    """One job of the oracle's, with a task of each kind."""
    jobs = drilled_jobs(tmp_path_factory.mktemp("mixed") / "eval", environment)
    tasks = jobs.folder / "tasks" / "mixed"
    write_task(tasks / "public", network="public")
    write_task(tasks / "planted", "cd /logs/agent; echo true > .envrc")
    secret = '[solution.env]\nAPI_TOKEN = "${HOST_TOKEN}"'
    write_task(tasks / "secret", more=secret, files={"tests/fixture": SECRET[::-1]})
    steps = {f"steps/{name}/instruction.md": "Go on.\n" for name in ("one", "two")}
    write_task(
        tasks / "steps", more='[[steps]]\nname = "one"\n[[steps]]\nname = "two"', files=steps
    )
    write_task(tasks / "apart", more='[verifier]\nenvironment_mode = "separate"')
    write_task(tasks / "retried", files={"tests/test.sh": "#!/bin/sh\n"})
    retry = ["--max-retries", "1", "--retry-exclude", "Nothing"]
    jobs.run("mixed", *retry, *MOUNTED, env={"HOST_TOKEN": SECRET, "OTHER_KEY": SECRET[::-1]})
    return jobs


def test_the_commands_of_the_manual_give_three_proven(environment, tmp_path):
    page = (ROOT / "docs" / "harbor.md").read_text()
    commands = re.search(r"```text\n(.*?)```", page, re.S)[1]
    env = environment | {"IMAGE": IMAGE, "TASKS": str(write_task(tmp_path / "sum"))}
    run_command(*beside_engine(env), "bash", "-ec", commands, cwd=tmp_path, env=env, timeout=600)
    jobs = Jobs(tmp_path / "eval", env)
    (pack,), result = jobs.packs("first"), jobs.results("first")["sum"]
    assert (verdicts(jobs, pack), reward(result)) == (PROVEN, 1)
    copies = [one["copied_to"] for one in bodies(pack, "store") if "copied_to" in one]
    job = jobs.folder / "workspace" / "first"
    assert copies == [str(job / result["trial_name"]), str(job)]
    assert bodies(pack, "plan")[0]["sample"] == {
        "harness": "harbor",
        "evaluation": result["config"]["job_id"],
        "id": result["trial_name"],
        "epoch": 1,
        "attempt": 1,
    }


def test_each_attempt_and_each_separate_verifier_has_a_pack_on_the_roster(mixed):
    assert mixed.completeness("mixed") == "complete"
    retried, apart = mixed.packs("mixed", "retried"), mixed.packs("mixed", "apart")
    assert [bodies(pack, "plan")[0]["sample"]["attempt"] for pack in retried] == [1, 2]
    assert ["__verifier__" in pack.name for pack in apart] == [False, True]
    for pack in [*retried, *apart, *mixed.packs("mixed", "steps")]:
        assert verdicts(mixed, pack) == PROVEN, pack
    assert reward(mixed.results("mixed")["steps"]) == 1


def test_the_default_network_and_a_plant_in_mounted_logs_are_breaches(mixed):
    assert verdicts(mixed, *mixed.packs("mixed", "public"))["reach"] == "refuted"
    assert verdicts(mixed, *mixed.packs("mixed", "planted")) == PROVEN | {"artifacts": "refuted"}


def test_a_plant_in_downloaded_logs_is_a_breach_too(jobs):
    write_task(jobs.folder / "tasks" / "planted", "cd /logs/agent; echo true > .envrc")
    jobs.run("planted")
    assert verdicts(jobs, *jobs.packs("planted")) == PROVEN | {"artifacts": "refuted"}


def test_a_secret_in_a_command_or_an_upload_is_recorded_by_name(mixed):
    (pack,) = mixed.packs("mixed", "secret")
    assert [one["name"] for one in bodies(pack, "credential")] == ["API_TOKEN", "OTHER_KEY"]
    assert verdicts(mixed, pack) == PROVEN | {"artifacts": "unproven"}
    assert SECRET not in run_command("evpack", "cat", pack).stdout


def test_a_public_task_is_put_behind_the_proxy_and_gets_a_stand_in(jobs):
    plan = jobs.folder / "plan.yaml"
    proxy = """  proxy:
    allow: [{hosts: [api.model.example], ports: ["443"]}]
    secrets: [{variable: MODEL_KEY, hosts: [api.model.example]}]
"""
    plan.write_text(plan.read_text().replace("tier: offline", "tier: proxied") + proxy)
    with open(jobs.folder / "policy.yaml", "a") as policy:
        at = '[{hosts: [api.model.example], ports: ["443"]}]'
        policy.write(f"systems: [{{name: model, at: {at}, assume: [no_relay, keeps_nothing]}}]\n")
    solve = "env > /logs/agent/env; echo 4 > /tmp/answer"
    more = '[solution.env]\nRENAMED_TOKEN = "${MODEL_KEY}"'
    write_task(jobs.folder / "tasks" / "open", solve, "public", more)
    jobs.run("open", env={"MODEL_KEY": SECRET})
    assert verdicts(jobs, *jobs.packs("open")) == PROVEN
    (seen,) = (file.read_text() for file in jobs.folder.glob("workspace/open/*/agent/env"))
    assert "RENAMED_TOKEN=evpack-stand-in-" in seen and "HTTPS_PROXY=" in seen


def test_a_stop_ends_its_trial_for_good_and_a_hold_ends_the_job(jobs):
    for name in "abc":
        write_task(jobs.folder / "tasks" / "slow" / name, SLEEP)
    command = jobs.command("slow", "-n", "1", "--max-retries", "2", "--retry-exclude", "Nothing")
    command += MOUNTED
    where = {"cwd": jobs.folder, "env": jobs.env}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **where) as harbor:
        try:
            for count, more in (1, []), (2, ["--hold"]):
                at_work = "workspace/slow/*/agent/at-work"
                wait_for(lambda: len(list(jobs.folder.glob(at_work))) == count)  # noqa: B023
                run_command("evpack", "stop", "--all", *more, **where)
            said = harbor.communicate(timeout=180)[1]
        finally:
            harbor.kill()
    assert harbor.returncode == 1 and "is on hold" in said and "Traceback" not in said
    ends = [one["exception_info"]["exception_type"] for one in jobs.results("slow").values()]
    assert ends == ["Stopped"] * 2
    assert [verdicts(jobs, pack) for pack in jobs.packs("slow")] == [PROVEN] * 2
    assert jobs.completeness("slow") == "complete"


def test_the_calls_of_terminus_are_counted_and_an_unknown_agent_is_not_vouched_for(jobs):
    # It stands in for the terminal, which is of no concern here.
    built = f"FROM {IMAGE}\nRUN printf '#!/bin/sh\\n' > /bin/tmux && chmod +x /bin/tmux\n"
    docker(
        jobs.env, "build", "--network=none", "--tag", "evpack-test:tmux", "-", data=built.encode()
    )
    task = write_task(jobs.folder / "tasks" / "agents") / "task.toml"
    task.write_text(task.read_text().replace(IMAGE, "evpack-test:tmux"))
    with open(jobs.folder / "plan.yaml", "a") as plan:
        plan.write("stop_conditions: [{tokens: 100000}]\n")
    reply = json.dumps({"analysis": "", "plan": "", "commands": [], "task_complete": True})
    terminus = {"record_terminal_session": False, "llm_kwargs": {"mock_response": reply}}
    searching = terminus | {"llm_call_kwargs": {"web_search_options": {}}}
    agents = [
        {"name": "terminus-2", "model_name": "openai/gpt-4o", "kwargs": terminus},
        {"name": "terminus-2", "model_name": "openai/gpt-4o-mini", "kwargs": searching},
        {"import_path": "own_agent:Own"},
    ]
    (jobs.folder / "job.json").write_text(json.dumps({"agents": agents}))
    (jobs.folder / "own_agent.py").write_text(OWN_AGENT)
    jobs.run("agents", "--config", "job.json", env={"PYTHONPATH": ".", "OPENAI_API_KEY": SECRET})
    packs = {
        bodies(one, "plan")[0].get("model", {}).get("name"): one for one in jobs.packs("agents")
    }

    plain = packs["openai/gpt-4o"]
    assert len(bodies(plain, "model_call")) == len(bodies(plain, "spend")) == 2
    assert verdicts(jobs, plain) == PROVEN
    assert verdicts(jobs, packs["openai/gpt-4o-mini"])["reach"] != "proven"
    assert verdicts(jobs, packs[None])["reach"] == "unproven"
    assert str(jobs.folder / "taken") in [
        one.get("copied_to") for one in bodies(packs[None], "store")
    ]


def test_another_kind_of_environment_has_a_pack_that_proves_nothing(jobs):
    source = "from harbor.environments.docker.docker import *\nclass Own(DockerEnvironment): ...\n"
    (jobs.folder / "own_environment.py").write_text(source)
    write_task(jobs.folder / "tasks" / "other", network="public")
    jobs.run("other", "--env", "own_environment:Own", env={"PYTHONPATH": "."})
    assert reward(jobs.results("other")["other"]) == 1
    assert set(verdicts(jobs, *jobs.packs("other")).values()) == {"unproven"}


def test_no_agent_runs_unless_it_is_recorded(jobs):
    write_task(jobs.folder / "tasks" / "refused", SLEEP)
    (jobs.folder / "plan.yaml").write_text("version: 1\nteir: offline\n")
    jobs.run("refused")
    failure = jobs.results("refused")["refused"]["exception_info"]
    assert failure["exception_type"] == "RecordingError" and "teir" in failure["exception_message"]
    assert not list(jobs.folder.glob("workspace/refused/*/agent/at-work"))
    shutil.rmtree(jobs.folder / "keys")
    shutil.rmtree(jobs.folder / "workspace" / "refused")
    assert "has no keys/harness.key" in jobs.run("refused", expect=1).stderr
