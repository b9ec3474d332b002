"""Runs of `evpack watch` on a private engine."""

import json
import secrets
import subprocess
from pathlib import Path

import pytest
from conftest import run_command, verify_pack
from docker_engine import IMAGE, docker


class Watch:
    """The caller's end of one `evpack watch`."""

    def __init__(self, lab, containers, mounts=None, packs=".", env=None, stderr=None, options=()):
        self.lab, self.containers = lab, containers
        run_id = secrets.token_hex(16)
        self.pack = lab.folder / packs / f"{run_id}.evpack"
        command = ["evpack", "watch", "-o", self.pack, "--run", run_id, *options]
        if mounts:
            command = ["unshare", "--mount", "sh", "-ec", f'{mounts}; exec "$@"', "sh", *command]
        self.process = subprocess.Popen(
            [*command, *(f"--container={name}" for name in containers)],
            cwd=lab.folder,
            env=lab.env | (env or {}),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            start_new_session=True,
            text=True,
        )
        assert self.answer()["run_id"] == run_id

    def send(self, line):
        print(json.dumps(line), file=self.process.stdin, flush=True)

    def answer(self):
        return json.loads(self.process.stdout.readline())

    def ask(self, line):
        self.send(line)
        return self.answer()

    def start(self, **plan):
        assert self.ask({"plan": plan}) == {"started": True}
        return self

    def end(self):
        assert self.ask({"end": {}}) == {"ended": True}

    def seal(self):
        assert "sealed" in self.ask({"seal": {}})
        assert self.process.wait(60) == 0
        return verify_pack(self.pack, self.lab.folder / "policy.yaml")

    def finish(self):
        self.end()
        self.lab.docker("rm", "--force", "--volumes", *self.containers)
        return self.seal()

    def records(self, kind):
        lines = run_command("evpack", "cat", self.pack, expect=None).stdout.splitlines()
        return [record[kind] for record in map(json.loads, lines) if kind in record]

    def report(self):
        policy = self.lab.folder / "policy.yaml"
        return run_command("packverify", "--policy", policy, self.pack, expect=None).stdout


class Lab:
    """A folder from `evpack init`, and an engine."""

    def __init__(self, folder, env):
        self.folder, self.env, self.watches = folder, env, []
        self.engine = env["EVPACK_TEST_ENGINE"]

    def docker(self, *arguments):
        if self.engine == "podman" and "--runtime" in arguments:
            pytest.skip("Podman gives Docker's clients its default runtime, whichever they ask for")
        if self.engine == "podman" and arguments[0] == "top":
            pytest.skip("Podman's `top` does not give this machine's process ids; use `pid_in`")
        return docker(self.env, *map(str, arguments)).strip()

    def evpack(self, *arguments, **options):
        return run_command("evpack", *arguments, cwd=self.folder, env=self.env, **options)

    def container(self, *options, network="none", image=IMAGE):
        # Podman waits for a container to stop even when it removes it by force.
        options = ("--stop-timeout", "0", "--network", network, *options)
        return self.docker("run", "-d", *options, image, "sleep", "600")

    def network(self, *options):
        return self.docker("network", "create", *options, secrets.token_hex(6))

    def pid_in(self, container, program):
        """This machine's id of the container's first process that runs the program."""
        pids = [self.docker("inspect", "--format", "{{.State.Pid}}", container)]
        while not Path(f"/proc/{pids[0]}/comm").read_text().startswith(program):
            pids = pids[1:] + Path(f"/proc/{pids[0]}/task/{pids[0]}/children").read_text().split()
        return pids[0]

    def running(self, container):
        return self.docker("inspect", "--format", "{{.State.Running}}", container) == "true"

    def watch(self, *containers, **options):
        """`mounts` is a script that changes the mounts that the watcher alone sees."""
        self.watches.append(Watch(self, containers, **options))
        return self.watches[-1]

    def append(self, name, text):
        with open(self.folder / name, "a") as file:
            file.write(text)


@pytest.fixture
def undrilled(folder, request):
    engine = "each_engine" if "each_engine" in request.fixturenames else "docker_engine"
    lab = Lab(folder, request.getfixturevalue(engine))
    yield lab
    for watch in lab.watches:
        with watch.process:
            watch.process.kill()


@pytest.fixture
def lab(undrilled):
    assert "5 processes that resisted" in undrilled.evpack("drill", "--image", IMAGE).stdout
    return undrilled
