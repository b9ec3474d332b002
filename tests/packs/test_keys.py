"""Keys in files, in variables and in a real ssh-agent."""

import base64
import json
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

PROVEN = {"reach": "proven", "artifacts": "proven", "stop": "proven"}


@pytest.fixture(autouse=True)
def without_the_users_keys(monkeypatch):
    for name in list(os.environ):
        if name == "SSH_AUTH_SOCK" or (name.startswith("EVPACK_") and name.endswith("_KEY")):
            monkeypatch.delenv(name)


class Agent:
    def __init__(self, folder, run):
        self.folder, self.run, self.socket = folder, run, folder / "agent.sock"
        self.process = subprocess.Popen(
            ["ssh-agent", "-D", "-a", self.socket], stdout=subprocess.PIPE
        )
        self.process.stdout.readline()

    def keygen(self, name, kind="ed25519"):
        self.run("ssh-keygen", "-q", "-t", kind, "-N", "", "-C", "a+b c", "-f", self.folder / name)
        return self.folder / f"{name}.pub"

    def add(self, name, kind="ed25519"):
        public = self.keygen(name, kind)
        self.run("ssh-add", self.folder / name)
        return public

    def end(self):
        self.process.kill()
        self.process.communicate()


@pytest.fixture
def agent(run, monkeypatch):
    if not shutil.which("ssh-agent"):
        pytest.skip("ssh-agent is missing")
    # pytest's own folders can be too long for a socket's path.
    with tempfile.TemporaryDirectory() as folder:
        agent = Agent(Path(folder).resolve(), run)
        monkeypatch.setenv("SSH_AUTH_SOCK", str(agent.socket))
        yield agent
        if agent.process.returncode is None:
            agent.end()


@pytest.fixture
def public(run):
    return lambda key: run("evpack", "key", "public", key).stdout.strip()


@pytest.fixture
def refusal(run):
    return lambda key: run("evpack", "key", "public", key, expect=2).stderr


@pytest.fixture
def key(run, tmp_path):
    run("evpack", "key", "new", tmp_path / "ci.key")
    return tmp_path / "ci.key"


@pytest.fixture
def record(run):
    def record(folder, *command, **options):
        return run("evpack", "run", "-o", "run.evpack", "--", *command, cwd=folder, **options)

    return record


def replace(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def key_id(public_key):
    return "+".join(public_key.split("+")[:2])


def switch_paths(run, folder):
    lines = map(json.loads, run("evpack", "cat", folder / "run.evpack").stdout.splitlines())
    (paths,) = (line["kill_switch"]["paths"] for line in lines if "kill_switch" in line)
    return paths


def test_a_new_key_is_private_and_never_overwritten(run, public, tmp_path):
    path = tmp_path / "my key"
    assert "--name" in run("evpack", "key", "new", path, expect=2).stderr
    made = run("evpack", "key", "new", path, "--name", "lab/ci").stdout.strip()
    assert made.startswith("lab/ci+")
    assert path.stat().st_mode & 0o777 == 0o600
    assert "already exists" in run("evpack", "key", "new", path, "--name", "b", expect=2).stderr
    assert public(path) == made


def test_a_key_that_others_can_read_is_warned_of(run, folder):
    key = folder / "keys/supervisor.key"
    assert run("evpack", "key", "public", key).stderr == ""
    key.chmod(0o644)
    assert "(mode 0644); `chmod 600`" in run("evpack", "key", "public", key).stderr
    assert "chmod 600" in run("evpack", "stop", cwd=folder, expect=None).stderr


def test_every_way_to_name_a_key_gives_the_same_one(key, public, monkeypatch):
    expected = public(key)
    saved = "\ufeff\r\n" + key.read_text().replace("\n", "\r\n")
    key.write_bytes(saved.encode())
    assert public(key) == expected
    monkeypatch.setenv("HOME", str(key.parent))
    monkeypatch.setenv("OTHER", saved)
    for value in (saved, str(key), "~/ci.key", "env:OTHER"):
        monkeypatch.setenv("KEY", value)
        assert public("env:KEY") == expected


@pytest.mark.parametrize(
    ("value", "words"),
    [(None, "$KEY is not set"), ("", "$KEY is empty"), ("env:KEY", "name one another")],
)
def test_a_variable_without_a_key_is_named(refusal, monkeypatch, value, words):
    monkeypatch.delenv("KEY", raising=False)
    if value is not None:
        monkeypatch.setenv("KEY", value)
    assert words in refusal("env:KEY")


def test_no_message_repeats_a_secret(key, refusal, monkeypatch):
    secret = key.read_text().strip()
    bare = secret.removeprefix("PRIVATE+KEY+")
    for reference in (secret, bare, f"env:{secret}", f"ssh-agent:{secret}", f"ssh-agent:{bare}"):
        assert secret[-30:-10] not in refusal(reference)
    encoded = base64.b64encode(secret.encode()).decode()
    for value in (secret[:-4], bare, f'"{secret}"', secret[-44:], encoded, f"{secret}\n{secret}"):
        monkeypatch.setenv("KEY", value)
        key.write_text(value)
        said = refusal("env:KEY") + refusal(key)
        assert "$KEY: " in said
        assert value[-30:-10] not in said


def test_the_wrong_kind_of_key_gets_its_fix(agent, key, public, refusal):
    pub = agent.keygen("a")
    assert "ssh-add" in refusal(pub.with_suffix(""))
    assert "put `ssh-agent:` before" in refusal(pub)
    assert "name the .pub file" in refusal(f"ssh-agent:{pub.with_suffix('')}")
    assert "ssh-keygen -t ed25519" in refusal(f"ssh-agent:{agent.add('b', 'ecdsa')}")
    key.write_text(public(key))
    assert "looks like a public key" in refusal(key)


def test_an_agents_key_is_chosen_by_any_form_of_its_public_key(agent, public, refusal):
    agent.add("other-kind", "ecdsa")
    assert "no Ed25519 key" in refusal("ssh-agent")
    pub = agent.add("a")
    ours = public("ssh-agent")
    blob = base64.b64decode(pub.read_text().split()[1])
    assert base64.b64decode(ours.split("+", 2)[2])[1:] == blob[-32:]
    agent.add("b")
    assert "choose one" in refusal("ssh-agent")
    windows = agent.folder / "windows.pub"
    windows.write_bytes(b"\xef\xbb\xbf" + pub.read_bytes().replace(b"\n", b"\r\n"))
    for form in (ours, pub, pub.read_text(), windows):
        assert public(f"ssh-agent:{form}") == ours


def test_a_mismatch_names_both_keys(agent, run, key, public, refusal):
    held, wanted = agent.add("held"), agent.keygen("wanted")
    said = refusal(f"ssh-agent:{wanted}")
    assert key_id(public("ssh-agent")) in said
    for pub in (held, wanted):
        assert run("ssh-keygen", "-l", "-f", pub).stdout.split()[1] in said
    assert f"lacks {key_id(public(key))}" in refusal(f"ssh-agent:{public(key)}")


def test_an_agent_that_is_frozen_dead_or_absent_is_an_error(agent, refusal, monkeypatch):
    agent.process.send_signal(signal.SIGSTOP)
    assert "no answer in 10 s" in refusal("ssh-agent")
    agent.end()
    assert "is it running" in refusal("ssh-agent")
    monkeypatch.delenv("SSH_AUTH_SOCK")
    assert "$SSH_AUTH_SOCK is not set" in refusal("ssh-agent")


@pytest.mark.sandbox
def test_keys_in_an_agent_make_a_proven_pack(
    agent, folder, run, public, record, verify, monkeypatch
):
    for role, files in {"harness": ["policy"], "supervisor": ["policy", "plan"]}.items():
        reference = f"ssh-agent:{agent.add(role)}"
        monkeypatch.setenv(f"EVPACK_{role.upper()}_KEY", reference)
        for name in files:
            replace(folder / f"{name}.yaml", public(folder / f"keys/{role}.key"), public(reference))
    shutil.rmtree(folder / "keys")
    run("evpack", "drill", cwd=folder)
    record(folder, "true")
    assert verify(folder / "run.evpack").verdicts == PROVEN
    assert switch_paths(run, folder).count(str(agent.socket)) == 1


@pytest.mark.sandbox
def test_losing_the_key_ends_the_run_unsealed(agent, drilled, run, public, verify, monkeypatch):
    agent.add("a")
    replace(drilled / "policy.yaml", public(drilled / "keys/harness.key"), public("ssh-agent"))
    monkeypatch.setenv("EVPACK_HARNESS_KEY", "ssh-agent")
    command = ["evpack", "run", "-o", "run.evpack", "--", "sh", "-c", "echo up; sleep 60"]
    with subprocess.Popen(
        command, cwd=drilled, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as harness:
        assert harness.stdout.readline() == "up\n"
        run("ssh-add", "-D")
        assert "it refused" in harness.communicate(timeout=50)[1]
    assert harness.returncode == 2
    assert verify(drilled / "run.evpack").integrity == "unsealed"


@pytest.mark.sandbox
def test_a_key_in_a_variable_signs_and_stays_outside(drilled, record, verify, monkeypatch):
    for role, variable in {"harness": "EVPACK_HARNESS_KEY", "supervisor": "BOSS"}.items():
        monkeypatch.setenv(variable, (drilled / f"keys/{role}.key").read_text())
    monkeypatch.setenv("EVPACK_SUPERVISOR_KEY", "env:BOSS")
    monkeypatch.setenv("PLAIN", "passes")
    shutil.rmtree(drilled / "keys")
    listed = "[EVPACK_HARNESS_KEY, EVPACK_SUPERVISOR_KEY, BOSS, PLAIN, "
    replace(drilled / "plan.yaml", "environment: [", f"environment: {listed}")
    seen = record(drilled, "sh", "-c", "env; cat /proc/[0-9]*/environ; true").stdout
    assert "PLAIN=passes" in seen
    assert not any(word in seen for word in ("EVPACK_", "BOSS", "PRIVATE"))
    assert verify(drilled / "run.evpack").verdicts == PROVEN


@pytest.mark.sandbox
def test_a_named_file_or_socket_is_kept_from_the_sandbox(
    agent, drilled, key, run, record, monkeypatch
):
    monkeypatch.setenv("EVPACK_SUPERVISOR_KEY", str(shutil.copy(key, drilled / "workspace")))
    assert "ci.key: the sandbox could see this" in record(drilled, "true", expect=2).stderr
    monkeypatch.setenv("EVPACK_SUPERVISOR_KEY", str(key))
    record(drilled, "true")
    assert str(key) in switch_paths(run, drilled)

    (drilled / "run.evpack").unlink()
    monkeypatch.setenv("EVPACK_SUPERVISOR_KEY", "ssh-agent")
    mount = f"  mounts: [{{source: {agent.folder}, target: /a}}]\n  workspace:"
    replace(drilled / "plan.yaml", "  workspace:", mount)
    assert "agent.sock: the sandbox could see this" in record(drilled, "true", expect=2).stderr


@pytest.mark.sandbox
def test_a_variable_wins_over_the_file(drilled, key, run, public, record, monkeypatch):
    monkeypatch.setenv("EVPACK_HARNESS_KEY", "")
    assert "$EVPACK_HARNESS_KEY is empty" in record(drilled, "true", expect=2).stderr
    monkeypatch.setenv("EVPACK_HARNESS_KEY", str(key))
    record(drilled, "true")
    said = run("packverify", "--policy", "policy.yaml", "run.evpack", cwd=drilled, expect=4).stdout
    assert key_id(public(key)) in said
    assert key_id(public(drilled / "keys/harness.key")) in said
