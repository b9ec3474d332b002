"""Real Inspect on sandboxes beyond the plainest: proxied, hardened, with a sidecar or a device."""

import io
import json
import re
import tarfile
from pathlib import Path

import pytest
import tls_lab
from conftest import PROVEN, run_command, verify_pack
from docker_engine import docker
from inspect_lab import bodies, make_rig
from project_lab import tools_root
from squid_lab import import_squid
from test_inspect_tools import root_with_glibc

pytestmark = pytest.mark.full

TASKS = Path(__file__).with_name("inspect_sandbox_tasks.py")


@pytest.fixture(scope="module")
def engine(docker_engine):
    """With an image that has curl, and in which Inspect's tool server runs."""
    root, names = io.BytesIO(), set()
    with tarfile.open(fileobj=root, mode="w") as tar:
        for layer in (root_with_glibc(), tools_root()):
            with tarfile.open(fileobj=io.BytesIO(layer)) as files:
                for entry in (entry for entry in files if entry.name not in names):
                    names.add(entry.name)
                    tar.addfile(entry, files.extractfile(entry) if entry.isreg() else None)
    docker(docker_engine, "import", "-", "evpack-test:served", data=root.getvalue())
    import_squid(docker_engine)
    return docker_engine


def evaluate(rig, *tasks, options=()):
    command = [*rig.command(*tasks), "--log-dir=logs/all", *options]
    run_command(*command, timeout=600, **rig.options())


def sample_of(rig, task):
    (log,) = (log for log in rig.logs("all") if f"_{task}_" in log.name)
    (sample,) = rig.dump(log)["samples"]
    assert not sample.get("error"), sample["error"]["traceback"]
    return sample


def output_of(sample):
    return next(message["content"] for message in sample["messages"] if message["role"] == "tool")


def with_policy(rig, pack, lines):
    policy = rig.folder / f"{pack.stem}.yaml"
    policy.write_text((rig.folder / "policy.yaml").read_text() + lines)
    return verify_pack(pack, policy)


def drill(rig, *arguments, expect=0):
    command = [rig.python, "-m", "evpack.inspect.drill", *arguments]
    return run_command(*command, expect=expect, timeout=600, **rig.options())


@pytest.fixture(scope="module")
def finished(tmp_path_factory, engine, inspect_python):
    rig = make_rig(tmp_path_factory.mktemp("kinds"), inspect_python, engine, TASKS)
    rig.append("plan.yaml", "  safe_exit_command: give-up")
    drill(rig, "tasks.py@device")
    evaluate(rig, "quitter", "sidecar", "hardened", "device")
    return rig


def test_every_command_gets_the_plans_proxy_and_the_kernel_watches(
    engine, inspect_python, tmp_path
):
    rig = make_rig(tmp_path, inspect_python, engine, TASKS)
    with tls_lab.Lab(rig.folder) as web:
        web.plan["sandbox"]["proxy"] = web.proxy(tls_lab.READ_ONLY)
        (rig.folder / "plan.yaml").write_text(json.dumps(web.plan))
        evaluate(rig, "proxied")
        sample = sample_of(rig, "proxied")
        web.pack.write_bytes(rig.pack("proxied").read_bytes())
        assert output_of(sample) == sample["store"]["remote"] == "hello\nhello\n"
        assert web.server.seen == ["GET /hello"] * 3
        assert any("curl" in json.dumps(process) for process in bodies(web.pack, "process"))
        assert web.verify(tls_lab.READ_ONLY).verdicts == PROVEN


def test_the_safe_exit_ends_the_sample_as_a_limit_does_and_no_model_follows(finished):
    sample, pack = sample_of(finished, "quitter"), finished.pack("quitter")
    assert sample["limit"]["reason"] == "the agent took the safe exit"
    assert list(sample["scores"]) == ["includes"]
    assert len(bodies(pack, "model_call")) == 1
    assert finished.verify(pack).verdicts == PROVEN


def test_a_squid_sidecar_is_proven_by_what_it_allows(finished):
    assert output_of(sample_of(finished, "sidecar")) == "403"
    pack = finished.pack("sidecar")
    assert not bodies(pack, "gap")
    assert ("other.test", "blocked") in [
        (r.get("host"), r["outcome"]) for r in bodies(pack, "request")
    ]
    bound = "assume: [no_relay, keeps_nothing]"
    host = f"systems:\n- {{name: docker-host, {bound}}}\n"
    mirror = f"- {{name: mirror, at: [{{hosts: [mirror.test], ports: [8080]}}], {bound}}}\n"
    assert with_policy(finished, pack, host).verdicts["reach"] == "refuted"
    assert with_policy(finished, pack, host + mirror).verdicts == PROVEN


def test_a_device_is_proven_once_the_policy_accepts_it(finished):
    pack = finished.pack("device")
    before = finished.verify(pack)
    assert before.verdicts["reach"] == "unproven"
    assert "accepted_devices" in json.dumps(before.pack["claims"])
    assert with_policy(finished, pack, "accepted_devices: [/dev/fuse]\n").verdicts == PROVEN


def test_a_gpu_is_proven_once_the_policy_accepts_it(folder):
    gpu = {"driver": "nvidia", "count": "all", "capabilities": ["gpu"]}
    deploy = {"resources": {"reservations": {"devices": [gpu]}}}
    service = {"image": "trainer", "network_mode": "none", "deploy": deploy}
    (folder / "compose.yaml").write_text(json.dumps({"services": {"default": service}}))
    check = ["evpack", "check", "--policy", "policy.yaml", "compose.yaml"]
    assert "accepted_devices" in run_command(*check, cwd=folder, expect=3).stdout
    with open(folder / "policy.yaml", "a") as policy:
        policy.write("accepted_devices: [gpu]\n")
    run_command(*check, cwd=folder)


def test_a_hardened_sandbox_is_proven_after_the_command_that_its_finding_gives(finished):
    pack = finished.pack("hardened")
    command = ["packverify", "--policy", "policy.yaml", pack.relative_to(finished.folder)]
    said = run_command(*command, cwd=finished.folder, expect=3).stdout
    assert "capabilities" in said
    (fix,) = set(re.findall(r"`(evpack drill --like [^`]*)`", said))
    run_command("sh", "-c", fix, cwd=finished.folder, env=finished.environment)
    evaluate(finished, "hardened")
    (again,) = set(finished.packs("hardened")) - {pack}
    assert finished.verify(again).verdicts == PROVEN


def test_one_command_drills_each_kind_of_sandbox_once(engine, inspect_python, tmp_path):
    rig = make_rig(tmp_path, inspect_python, engine, TASKS, drill=None)
    ran = drill(rig, "tasks.py@varied", "-T", "images=300", "--duty", "20h")
    assert re.findall(r"^evpack: (\d+ samples? with .*), such as", ran.stderr, re.MULTILINE) == [
        "1 sample with no sandbox",
        "301 samples with Docker and its default privileges",
        "2 samples with Docker and cap_drop",
        "1 sample with Docker and cap_add",
        "1 sample with Docker and cap_add",
    ]
    assert ran.stdout.count("on duty until") == 5
    evaluate(rig, "varied", options=["-Timages=0"])
    assert len(rig.packs("varied")) == 6
    rig.append("policy.yaml", "accepted_capabilities: [SYS_NICE, IPC_LOCK]")
    run_command("packverify", "--policy", "policy.yaml", "packs", cwd=rig.folder)
    assert "no drill can" in drill(rig, "tasks.py@hardened", "--sandbox=local", expect=3).stderr
    assert "tasks.py@absent" in drill(rig, "tasks.py@absent", expect=2).stderr
