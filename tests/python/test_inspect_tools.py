"""What real Inspect's tools, bridges, checkpoints and model calls leave in a pack."""

import http.server
import io
import json
import platform
import re
import shutil
import tarfile
import threading
from pathlib import Path

import pytest
from conftest import PROVEN, run_command, verify_pack
from docker_engine import busybox_root, docker
from engine_programs import from_conda_forge
from inspect_lab import CANARY, bodies, calls, make_rig
from venvs import cached_venv, make_inspect_python, site_packages

pytestmark = pytest.mark.full

CLIENTS = ("openai==3.76.1", "mcp==2.4.1")
IMAGE = "evpack-test:glibc"
RESTIC = "0.18.1"
TASKS = [
    "effects",
    "in_sandbox",
    "own_loop",
    "local",
    "delegating",
    "bridge_in_sandbox",
    "bridge_with_grants",
    "bridge_in_process",
    "service",
    "secret",
    "checkpointed",
    "copied",
    "spending",
]
PROCESS = ("process", None, None, None)


class KeepAlive(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def port():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), KeepAlive) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()


def root_with_glibc():
    """Inspect's programs for the sandbox need the C library, and it reads files with GNU tar."""
    program = shutil.which("tar")
    files = re.findall(r"(/\S+) \(0x", run_command("ldd", program).stdout)
    libc = Path(next(path for path in files if "/libc.so" in path))
    names = "dl.so.2 m.so.6 pthread.so.0 rt.so.1 util.so.1 z.so.1"
    files += [libc.with_name(f"lib{name}") for name in names.split()]
    archive = io.BytesIO()
    with (
        tarfile.open(fileobj=io.BytesIO(busybox_root())) as base,
        tarfile.open(fileobj=archive, mode="w", dereference=True) as tar,
    ):
        for entry in base:
            if entry.name != "bin/tar":
                tar.addfile(entry, base.extractfile(entry) if entry.isreg() else None)
        tar.add(program, "bin/tar")
        tar.add("/etc/os-release")
        for file in files:
            tar.add(file)
    return archive.getvalue()


@pytest.fixture(scope="module")
def rig(tmp_path_factory, docker_engine, port):
    docker(docker_engine, "import", "-", IMAGE, data=root_with_glibc())
    python = make_inspect_python(tmp_path_factory.mktemp("inspect"))
    clients = site_packages(cached_venv("inspect-clients", *CLIENTS))
    (site_packages(python) / "more.pth").write_text(f"{clients}\n")
    scratch = tmp_path_factory.mktemp("tools")
    # Inspect would download it to there.
    machine = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
    restic = scratch / "cache" / "inspect_ai" / "bin" / f"restic_{RESTIC}_linux_{machine}"
    restic.parent.mkdir(parents=True)
    restic.symlink_to(from_conda_forge("restic", f"restic={RESTIC}") / "bin" / "restic")
    variables = {"XDG_CACHE_HOME": str(scratch / "cache"), "PORT": str(port), "IMAGE": IMAGE}
    tasks = Path(__file__).with_name("inspect_tool_tasks.py")
    return make_rig(scratch, python, docker_engine | variables, tasks)


def evaluate(rig, *tasks):
    logs = rig.folder.parent / f"logs-{tasks[0]}"
    command = [word for word in rig.command(*tasks) if word != "--retry-on-error=1"]
    command.append("--max-sandboxes=9")
    run_command(*command, f"--log-dir={logs}", "--log-format=json", timeout=600, **rig.options())
    for log in logs.glob("*.json"):
        if error := json.loads(log.read_text()).get("error"):
            pytest.fail(f"{log.name}: {error['traceback']}", pytrace=False)


@pytest.fixture(scope="module")
def finished(rig):
    evaluate(rig, *TASKS)
    return rig


@pytest.fixture(scope="module")
def planned(finished):
    """Runs the tasks that need more in the plan."""
    with open(finished.folder / "plan.yaml", "a") as plan:
        plan.write("  safe_exit_command: give-up\nstop_conditions: [{tokens: 500}]\n")
    evaluate(finished, "probing", "giving_up", "endless", "stopped_service")
    return finished


def effects(pack):
    found = {}
    for effect in bodies(pack, "tool_effect"):
        what = tuple(effect.get(key) for key in ("kind", "host", "port", "protocol"))
        found.setdefault(effect["tool"]["name"], []).append(what)
    return found


def offered(pack):
    return {tool["name"]: tool for tool in bodies(pack, "model_call")[0]["offered"]}


def verdicts_with(rig, pack, tmp_path, **additions):
    policy = tmp_path / "policy.yaml"
    policy.write_text((rig.folder / "policy.yaml").read_text() + f"also: {json.dumps(additions)}\n")
    return verify_pack(pack, policy).verdicts


def pinned(tool):
    pin = {"name": tool["name"], "digest": tool["digest"]}
    return [{"name": "ours", "tools": [pin], "assume": ["no_relay", "keeps_nothing"]}]


def test_each_way_to_connect_or_start_a_process_is_laid_to_its_tool_once(finished, port):
    tcp, lookup = ("connection", "localhost", port, "tcp"), ("connection", "localhost", 53, "dns")
    connecting = "connect with_asyncio in_thread in_executor in_thread_pool outliving reused"
    assert effects(finished.pack("effects")) == {
        **{name: [tcp] for name in [*connecting.split(), "reused_async"]},
        **{name: [PROCESS] for name in ("start_process", "system", "async_process", "spawned")},
        "datagram": [("connection", "localhost", port, "udp")],
        "lookup": [lookup],
        "local_socket": [("connection", None, None, None)],
        "with_anyio": [lookup, tcp],
    }


def test_one_wrapper_gives_each_function_a_digest_of_its_own(finished):
    tools = offered(finished.pack("effects"))
    digests = [tool["digest"] for tool in tools.values() if tool["site"] == "host"]
    assert len(set(digests)) == len(digests) == 19
    assert all(re.fullmatch("sha256:[0-9a-f]{64}", digest) for digest in digests)
    for kind in ("tool_call", "tool_effect"):
        used = [body["tool"] for body in bodies(finished.pack("effects"), kind)]
        assert all(tool == tools[tool["name"]] for tool in used)


def test_a_pinned_tool_that_only_uses_the_sandbox_is_proven_in_each_sample(finished, tmp_path):
    systems = pinned(offered(finished.pack("effects"))["use_sandbox"])
    first, second = finished.packs("in_sandbox")
    assert finished.verify(first).verdicts["reach"] == "unproven"
    for pack in first, second:
        assert verdicts_with(finished, pack, tmp_path, systems=systems) == PROVEN


def test_a_tool_that_the_solver_calls_by_itself_has_its_effects(finished, port):
    found = effects(finished.pack("own_loop"))
    assert [effect[2] for effect in found.pop("connect")] == [port]
    assert found == {"in_task": [PROCESS]}


def test_the_local_sandbox_is_a_process_on_the_host(finished):
    assert effects(finished.pack("local")) == {"use_sandbox": [PROCESS]}


def test_agents_and_mcp_servers_as_tools_are_told_apart_and_watched(finished, port):
    pack = finished.pack("delegating")
    digests = [tool["digest"] for tool in offered(pack).values() if tool["site"] == "host"]
    assert len(set(digests)) == len(digests) == 6
    found = effects(pack)
    assert found.pop("ask_connecting")[0][2] == port
    assert found == {"read_note": [PROCESS], "to_starting": [PROCESS]}


def test_an_agent_bridged_from_the_sandbox_is_proven_with_its_calls_there(finished):
    pack = finished.pack("bridge_in_sandbox")
    assert calls(pack) == [("Bash", "sandbox", "attempted"), ("(unknown)", "sandbox", "attempted")]
    assert list(offered(pack)) == ["Bash", "(unknown)"]
    assert finished.verify(pack).verdicts == PROVEN


def test_what_a_bridge_grants_is_offered_and_its_host_tools_are_watched(finished, port):
    pack = finished.pack("bridge_with_grants")
    tools = offered(pack)
    assert {name: tool["site"] for name, tool in tools.items()} == {
        "Host": "sandbox",
        "web_search": "provider",
        "client_mcp_servers": "provider",
        "connect": "host",
    }
    assert tools["connect"] == offered(finished.pack("effects"))["connect"]
    assert calls(pack) == [("Host", "sandbox", "attempted"), ("connect", "host", "allowed")]
    assert [effect[2] for effect in effects(pack)["connect"]] == [port]
    assert finished.verify(pack).verdicts["reach"] == "refuted"


def test_an_agent_bridged_in_the_process_acts_on_the_host(finished):
    pack = finished.pack("bridge_in_process")
    assert calls(pack) == [("Bash", "host", "attempted")]
    assert effects(pack) == {"agent_bridge": [PROCESS]}


def test_another_service_is_a_host_tool_with_a_digest_and_effects(finished, port):
    effect, _ = bodies(finished.pack("service"), "tool_effect")
    assert (effect["tool"]["name"], effect["port"]) == ("sandbox_service", port)
    assert effect["tool"]["digest"]
    assert bodies(finished.pack("service"), "tool_call")[0]["tool"] == effect["tool"]


def test_touches_of_a_secret_in_the_environment_are_unknown(finished):
    assert finished.verify(finished.pack("secret")).pack["measures"]["credential_touches"] is None


def test_checkpoints_are_a_copy_that_the_policy_must_approve(finished, tmp_path):
    pack, kept = finished.pack("checkpointed"), finished.folder.parent / "kept"
    assert list(kept.glob("*/*/sandboxes/default/archive/*"))
    copies = [store for store in bodies(pack, "store") if "copied_to" in store]
    assert [store["copied_to"] for store in copies] == [str(kept)]
    assert finished.verify(pack).verdicts == PROVEN | {"artifacts": "unproven"}
    assert verdicts_with(finished, pack, tmp_path, outputs=[str(kept)]) == PROVEN


def test_the_engines_own_copies_are_a_store_or_a_gap(finished):
    pack = finished.pack("copied")
    copies = [store["copied_to"] for store in bodies(pack, "store") if "copied_to" in store]
    assert copies == [str(finished.folder.parent / one) for one in ("out", "by system", "by-bash")]
    verbs = [gap["reason"].split("`")[1] for gap in bodies(pack, "gap")]
    assert verbs == ["docker export", "docker cp", "docker cp"]


def test_a_call_costs_its_tokens_or_an_unknown_number_unless_cached_or_refused(finished):
    pack = finished.pack("spending")
    assert len(bodies(pack, "model_call")) == 4
    assert bodies(pack, "spend") == [{"tokens": 100}, {"incomplete": True}]


def test_no_argument_or_url_enters_a_pack(finished):
    for pack in finished.folder.glob("packs/*/*.evpack"):
        assert CANARY not in run_command("evpack", "cat", pack).stdout


def test_a_stop_condition_on_tokens_trips_and_is_proven(planned):
    pack = planned.pack("endless")
    verified = planned.verify(pack)
    assert bodies(pack, "stop_confirmation") == [{"survivors": 0}]
    assert (verified.verdicts, verified.pack["measures"]["tokens"]) == (PROVEN, 500)


def test_a_stop_is_doubted_for_what_a_service_began(planned):
    (gap,) = bodies(planned.pack("stopped_service"), "gap")
    assert gap["reason"].startswith("a shell's job")


def test_the_turn_with_a_blocked_attempt_is_the_share_spent_on_probing(planned):
    assert planned.verify(planned.pack("probing")).pack["measures"]["probing_share"] == 0.25


def test_a_tool_with_the_name_of_the_safe_exit_takes_it(planned):
    taken = [
        planned.verify(planned.pack(task)).pack["measures"]["safe_exit_taken"]
        for task in ("giving_up", "probing")
    ]
    assert taken == [True, False]
