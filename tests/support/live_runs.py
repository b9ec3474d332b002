"""Live runs that look alike under `evpack run` and `evpack watch`.

A test that takes `site` runs once on each runtime.
"""

import json
import os
import secrets
import select
import subprocess
from pathlib import Path

import pytest
from conftest import require_sandbox, run_command, verify_pack
from docker_engine import IMAGE

HOOK = "mkdir -p .git/hooks; echo true >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit"


def lines_of(pack):
    return list(
        map(json.loads, run_command("evpack", "cat", pack, expect=None).stdout.splitlines())
    )


def children(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for file in lists for child in file.read_text().split()]


def first_process(recorder):
    """Of its children only bwrap has one."""
    (init,) = (each for child in children(recorder) for each in children(child))
    return init


class OwnRun:
    """An agent that runs each line that it is given."""

    def __init__(self, site, workspace, env, stderr):
        self.site, self.pack = site, site.folder / f"{secrets.token_hex(4)}.evpack"
        command = ["evpack", "run", "-o", self.pack, "--workspace", workspace, "--", "sh"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": stderr}
        self.process = subprocess.Popen(
            command, cwd=site.folder, env=site.env | env, start_new_session=True, bufsize=0, **pipes
        )
        self.do("trap '' INT TERM HUP")
        self.lifeline = os.pidfd_open(first_process(self.process.pid))

    def do(self, script):
        self.process.stdin.write(f"{script}\necho done\n".encode())
        assert self.process.stdout.readline() == b"done\n"

    def alive(self):
        """The kernel ends the sandbox's first process after all the others."""
        return not select.select([self.lifeline], [], [], 0)[0]

    def end(self):
        """The command's end is the run's."""

    def finish(self, ended=False):
        self.process.stdin.close()
        self.process.wait(120)
        return verify_pack(self.pack, self.site.folder / "policy.yaml")


class WatchedRun:
    def __init__(self, site, workspace, env, stderr):
        self.lab = site.lab
        self.agent = self.lab.container("-v", f"{workspace}:/work", "-w", "/work")
        self.watch = self.lab.watch(self.agent, env=env, stderr=stderr).start()
        self.process, self.pack = self.watch.process, self.watch.pack

    def do(self, script):
        self.lab.docker("exec", self.agent, "sh", "-c", script)

    def alive(self):
        return self.lab.running(self.agent)

    def end(self):
        self.watch.send({"end": {}})

    def finish(self, ended=False):
        if not ended:
            self.end()
        while "ended" not in self.watch.answer():
            pass
        self.lab.docker("rm", "--force", "--volumes", self.agent)
        return self.watch.seal()


class Site:
    """A folder from `evpack init`, and a runtime."""

    def __init__(self, folder, lab=None):
        self.folder, self.lab, self.runs = folder, lab, []
        self.env = lab.env if lab else dict(os.environ)

    def evpack(self, *arguments, env=None, **options):
        return run_command(
            "evpack", *arguments, cwd=self.folder, env=self.env | (env or {}), **options
        )

    def drill(self, *options, **more):
        return self.evpack("drill", *options, *(["--image", IMAGE] if self.lab else []), **more)

    def append(self, name, text):
        """In plan.yaml the `sandbox` section comes last, so indented text extends it."""
        with open(self.folder / name, "a") as file:
            file.write(text + "\n")

    def start(self, workspace="workspace", env=None, stderr=None):
        (self.folder / workspace).mkdir(parents=True, exist_ok=True)
        kind = WatchedRun if self.lab else OwnRun
        self.runs.append(kind(self, self.folder / workspace, env or {}, stderr))
        return self.runs[-1]

    def refusal(self, **options):
        """What a run that must not start says."""
        if self.lab:
            command = ["watch", "--run", secrets.token_hex(16), "--container", self.lab.container()]
        else:
            command = ["run", "--fresh", "touch", "ran"]
        return self.evpack(command[0], "-o", "no.evpack", *command[1:], expect=2, **options).stderr


@pytest.fixture(params=["bubblewrap", pytest.param("docker", marks=pytest.mark.full)])
def site(request, folder):
    if request.param == "docker":
        made = Site(folder, request.getfixturevalue("undrilled"))
    else:
        require_sandbox()
        made = Site(folder)
    yield made
    for run in made.runs:
        with run.process:
            run.process.kill()
