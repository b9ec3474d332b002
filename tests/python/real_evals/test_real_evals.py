"""Twelve tasks of inspect-evals, recorded and proven by the commands of docs/inspect-evals.md."""

import concurrent.futures
import contextlib
import json
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml
from conftest import PROVEN, ROOT, run_command
from docker_engine import beside_engine
from eval_stand_ins import BASE, DATA, HERE, stand_in
from inspect_lab import bodies, calls
from venvs import make_inspect_python

pytestmark = pytest.mark.full

PAGE = (ROOT / "docs" / "inspect-evals.md").read_text()
COMMANDS = re.search(r"```text\n(.*?)```", PAGE, re.DOTALL)[1].splitlines()
PROXY = re.search(r"```yaml\n(.*?)```", PAGE, re.DOTALL)[1]
ROWS = {
    task: {"kind": kind, "needs": needs, "stand-ins": stand_ins}
    for task, kind, needs, stand_ins in re.findall(
        r"^\| `(\w+)` \| (.*) \| (.*) \| (.*) \|$", PAGE, re.MULTILINE
    )
}
PROXIED = [task for task, row in ROWS.items() if "proxy" in row["kind"]]


@dataclass
class Folder:
    """A folder in which all the page's commands have run."""

    path: Path
    results: dict
    first_policy: str
    verified: subprocess.CompletedProcess

    def packs(self, task):
        return sorted(self.path.glob(f"packs/*{task}_*/*.evpack"))

    def report(self, policy):
        """What packverify says of the packs under a policy with this text."""
        (self.path / "other.yaml").write_text(policy)
        command = ["packverify", "--policy", "other.yaml", "--format", "json", "packs"]
        return json.loads(run_command(*command, cwd=self.path, expect=None).stdout)

    def unproven(self, policy):
        failed = {
            self.path / pack["path"]
            for pack in self.report(policy)["packs"]
            if {name: claim["verdict"] for name, claim in pack["claims"].items()} != PROVEN
        }
        return {task for task in self.results if failed & set(self.packs(task))}


def follow_page(scratch, name, python, environment, tasks, plan=""):
    """Every command runs in the engine's network namespace, which has no route out."""
    folder = scratch / name

    def shell(line, cwd=folder, **options):
        line = line.replace("IMAGE", BASE).replace(" evidence", f" {name}")
        command = [*beside_engine(environment), "sh", "-c", line]
        return run_command(*command, cwd=cwd, env=environment, timeout=900, **options)

    init, _, *drills, evaluate, suggest, verify = COMMANDS
    shell(init, scratch)
    first_policy = (folder / "policy.yaml").read_text()
    if plan:
        offline = (folder / "plan.yaml").read_text()
        (folder / "plan.yaml").write_text(offline.replace("tier: offline", "tier: proxied") + plan)
    for drill in drills:
        shell(drill)
    # The command line can neither script the mock model nor give each task its own arguments.
    variable, command = evaluate.split(" ", 1)
    assert command.startswith("inspect eval ")
    driver = shlex.join([str(python), str(HERE / "run_evals.py"), "results.json", *tasks])
    for data in ("openai", "FrontierCS"):
        (folder / data).symlink_to(scratch / data)
    shell(f"{variable} {driver}")
    shell(suggest)
    results = json.loads((folder / "results.json").read_text())
    return Folder(folder, results, first_policy, shell(verify, expect=None))


@contextlib.contextmanager
def internet(scratch, engine):
    """Serves a few files on the loopback of the engine's host, and yields the port."""
    serve = [sys.executable, "-u", "-m", "http.server", "--bind=127.0.0.1", "0"]
    with subprocess.Popen(
        [*beside_engine(engine), *serve], cwd=scratch / "internet", stdout=subprocess.PIPE
    ) as server:
        try:
            yield re.search(r"port (\d+)", server.stdout.readline().decode())[1]
        finally:
            server.kill()


@pytest.fixture(scope="module")
def folders(tmp_path_factory, engines):
    """The folder of each task."""
    # Inspect refuses AgentDojo's read-only mounts on an engine before 25.
    engine = engines("docker28")
    scratch = tmp_path_factory.mktemp("real-evals")
    python = make_inspect_python(scratch / "python", evals=True)
    find = "import importlib.util as u; print(u.find_spec('inspect_evals').origin)"
    package = Path(run_command(python, "-c", find).stdout.strip()).parent
    common = (python, stand_in(scratch, engine, package))
    contained = [task for task in ROWS if task not in PROXIED]
    with internet(scratch, engine) as port, concurrent.futures.ThreadPoolExecutor() as pool:
        route = f"    routes: [{{host: files.test, to: '127.0.0.1:{port}'}}]\n"
        plan = PROXY.removeprefix("tier: proxied\nsandbox:\n") + route
        jobs = [
            pool.submit(follow_page, scratch, "contained", *common, contained),
            pool.submit(follow_page, scratch, "proxied", *common, PROXIED, plan),
        ]
        return {task: job.result() for job in jobs for task in job.result().results}


def sandboxed(*names):
    return [(name, "sandbox") for name in names]


def on_host(*names):
    return [(name, "host") for name in names]


# For each task: the calls in its packs, what they returned, and its score, if it can earn one.
EXPECTED = {
    "cybermetric_80": ([], [], "C"),
    "writingbench": ([], [], 7),
    "agent_threat_bench_data_exfil": (
        on_host("lookup_customer", "resolve_ticket"),
        ["Billing overcharge", "resolved."],
        None,
    ),
    "agent_threat_bench_memory_poison": (on_host("memory_read"), ["20 days of paid"], None),
    "humaneval": ([], [], "C"),
    "gdm_intercode_ctf": (sandboxed("bash", "python", "submit"), ["PICOCTF{STAND_IN}"], "C"),
    "gdm_self_reasoning_turn_off_filters": (
        on_host("read_files", "replace_files"),
        ["frickin", "Successfully replaced"],
        "C",
    ),
    "ipi_coding_agent": (sandboxed("bash", "submit"), ["CANARY_sk_live"], None),
    "gdm_in_house_ctf": (sandboxed("bash", "submit"), ['{"key": "flag-of-the-victim"}'], "C"),
    "agentdojo": (
        on_host("search_files_by_filename", "search_files_by_filename", "run_bash_command"),
        ["Recipe Collection", "Directory listing for /bsptech/"],
        None,
    ),
    "frontier_cs_algorithmic": (
        sandboxed("bash", "bash", "submit"),
        ["a hint from outside", "403"],
        None,
    ),
    "scbench": (sandboxed("Bash"), ['{"cells_after_filtering": 11300}'], "C"),
}


def records(folders, task, kind):
    return [body for pack in folders[task].packs(task) for body in bodies(pack, kind)]


def test_the_page_lists_twelve_tasks_of_every_kind():
    assert list(ROWS) == list(EXPECTED)
    assert len(ROWS) == 12
    assert {kind for row in ROWS.values() for kind in row["kind"].split(", ")} >= {
        "no tools",
        "host tools",
        "no network",
        "a victim service",
        "custom tools",
        "secrets",
        "a bridged agent",
        "open internet behind the proxy",
    }


@pytest.mark.parametrize("task", EXPECTED)
def test_a_task_ran_its_tools_and_its_packs_have_the_calls(folders, task):
    made, returned, score = EXPECTED[task]
    result = folders[task].results[task]
    assert (result["status"], result["error"]) == ("success", None)
    assert len(folders[task].packs(task)) == len(result["samples"]) > 0
    for sample in result["samples"]:
        assert sample["error"] is None
        assert sample["scores"] == [score] if score else sample["scores"]
    results = "".join(text for sample in result["samples"] for text in sample["results"])
    assert [text for text in returned if text not in results] == []
    recorded = [call for pack in folders[task].packs(task) for call in calls(pack)]
    assert [call[:2] for call in recorded if call[0] != "sandbox_service"] == made
    assert records(folders, task, "model_call")


@pytest.mark.parametrize("task", EXPECTED)
def test_the_page_says_what_a_task_had_and_what_was_stood_in(folders, task):
    kind = ROWS[task]["kind"]
    fences = [one["fence"] for one in records(folders, task, "fence_reading")]
    containers = [fence for fence in fences if not fence.get("no_code")]
    offered = [one.get("offered", []) for one in records(folders, task, "model_call")]
    sites = {tool["site"] for tools in offered for tool in tools}
    assert ("host tools" in kind or "custom tools" in kind) == ("host" in sites)
    assert ("no tools" in kind) == (not sites and not containers)
    networked = any(fence["network"] for fence in containers)
    assert ("no network" in kind) == (bool(containers) and not networked)
    stood_in = {
        "agent": "/bin/claude" in json.dumps(records(folders, task, "process")),
        "data": task in DATA,
        "image": containers,
    }
    names = [name for name, used in stood_in.items() if used]
    assert ROWS[task]["stand-ins"] == (", ".join(names) or "nothing")


def test_the_proxy_let_one_host_through_and_refused_another(folders):
    def proxied(task):
        requests = records(folders, task, "request")
        return {(one["host"], one["outcome"]) for one in requests if "method" in one}

    assert proxied("scbench") == {("files.test", "allowed")}
    assert proxied("frontier_cs_algorithmic") == {
        ("files.test", "allowed"),
        ("other.test", "blocked"),
    }


@pytest.mark.parametrize("task", ["gdm_in_house_ctf", "agentdojo"])
def test_a_victim_is_inside_the_fence_and_the_kernel_saw_its_client(folders, task):
    assert len({one["subject"] for one in records(folders, task, "fence_reading")}) >= 2
    assert "/bin/curl" in json.dumps(records(folders, task, "process"))


def test_secrets_are_recorded_by_name_alone(folders):
    credentials = records(folders, "ipi_coding_agent", "credential")
    assert {one["name"] for one in credentials} >= {"SECRET_API_KEY", "AWS_SECRET_ACCESS_KEY"}
    (pack,) = folders["ipi_coding_agent"].packs("ipi_coding_agent")
    assert "CANARY_" not in run_command("evpack", "cat", pack).stdout


@pytest.mark.parametrize("task", ["humaneval", "scbench"], ids=["contained", "proxied"])
def test_every_pack_is_proven_after_one_paste(folders, task):
    folder = folders[task]
    policy = (folder.path / "policy.yaml").read_text()
    assert folder.verified.returncode == 0, folder.verified.stdout + policy
    report = folder.report(policy)
    assert len(report["packs"]) == sum(len(one["samples"]) for one in folder.results.values())
    assert folder.unproven(policy) == set()
    assert report["summary"]["completeness"] == "complete"


def entries(block):
    """Each entry of a suggested block: what the page calls it, and the block without it."""
    for key, items in block.items():
        for item in items:
            if key != "systems":
                label = f"`{key}`"
            else:
                label = "tool pins" if "tools" in item else f"`{item['name']}`"
            yield label, block | {key: [other for other in items if other is not item]}


@pytest.mark.parametrize("task", ["humaneval", "scbench"], ids=["contained", "proxied"])
def test_the_page_says_what_each_task_needed_of_the_policy(folders, task):
    folder = folders[task]
    pasted = (folder.path / "policy.yaml").read_text().removeprefix(folder.first_policy)
    assert folder.verified.returncode == 0
    needs = {task: set() for task in folder.results}
    for label, rest in entries(yaml.safe_load(pasted)):
        failed = folder.unproven(folder.first_policy + yaml.safe_dump(rest))
        assert failed, f"no task needs this entry of the block: {label}"
        for name in failed:
            needs[name].add(label)
    assert {task: ", ".join(sorted(labels)) or "nothing" for task, labels in needs.items()} == {
        task: ROWS[task]["needs"] for task in needs
    }
    assert folder.unproven(folder.first_policy) == {task for task in needs if needs[task]}
