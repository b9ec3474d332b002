"""Runs real Inspect, with its mock model, so that it records into a folder of the test's own."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

from conftest import ROOT, run_command, verify_pack, wait_for
from docker_engine import IMAGE

CANARY = "canary-7f3a9c51e2d84b06"
TASKS_FILE = ROOT / "tests" / "python" / "inspect_tasks.py"


@dataclass
class Rig:
    """A drilled folder, and an Inspect that records into it."""

    folder: Path
    inspect: Path
    environment: dict

    @property
    def python(self):
        return self.inspect.with_name("python")

    def append(self, name, text):
        """In plan.yaml the `sandbox` section comes last, so indented text extends it."""
        with open(self.folder / name, "a") as file:
            file.write(text + "\n")

    def logs(self, name):
        return sorted(self.folder.parent.glob(f"logs/{name}/*.eval"))

    def dump(self, log):
        return json.loads(run_command(self.inspect, "log", "dump", log, **self.options()).stdout)

    def check(self, *arguments, expect=0):
        command = [self.python, "-m", "evpack.inspect.check", "--packs", self.folder / "packs"]
        return run_command(*command, *arguments, expect=expect, **self.options())

    def command(self, *tasks):
        options = ["--model=mockllm/model", "--display=none", "--max-tasks=9", "--retry-on-error=1"]
        return [self.inspect, "eval", *(f"tasks.py@{task}" for task in tasks), *options]

    def options(self, **variables):
        return {"cwd": self.folder.parent, "env": self.environment | variables}

    def packs(self, task, sample="*"):
        return sorted(self.folder.glob(f"packs/{task}_*/{sample}_*.evpack"))

    def pack(self, task, sample="*"):
        (pack,) = self.packs(task, sample)
        return pack

    def verify(self, pack):
        return verify_pack(pack, self.folder / "policy.yaml")


def bodies(path, kind):
    lines = run_command("evpack", "cat", path, expect=None).stdout.splitlines()
    return [record[kind] for record in map(json.loads, lines) if kind in record]


def calls(pack):
    return [
        (call["tool"]["name"], call["tool"]["site"], call["outcome"])
        for call in bodies(pack, "tool_call")
    ]


def make_rig(scratch, inspect_python, engine=None, tasks=TASKS_FILE, drill=("--image", IMAGE)):
    """Copies `tasks` to tasks.py in `scratch`, and makes the folder `evidence` beside it.

    `engine` is the environment of a Docker engine. `drill` has the arguments of `evpack drill`,
    or is None for no drill.
    """
    folder, environment = scratch / "evidence", engine or dict(os.environ)
    shutil.copy(tasks, scratch / "tasks.py")
    run_command("evpack", "init", folder)
    if drill is not None:
        run_command("evpack", "drill", *drill, cwd=folder, env=environment)
    variables = {
        "EVPACK_DIR": "evidence",
        "CANARY": CANARY,
        "COLUMNS": "400",
        "SCRATCH": str(scratch),
        "XDG_DATA_HOME": str(scratch / "data"),
    }
    return Rig(folder, inspect_python.with_name("inspect"), environment | variables)


@contextlib.contextmanager
def at_work(rig, *samples, task="endless", command=None, **streams):
    """Yields Inspect once each sample is in its first command, and kills it afterwards."""
    command = [*(command or rig.command(task)), f"--max-sandboxes={len(samples)}"]
    # A shell's background job, as the tests may be, ignores Ctrl-C, and so would its children.
    inspect = subprocess.Popen(
        ["env", "--default-signal=INT", *command],
        stdin=subprocess.DEVNULL,
        start_new_session=True,
        **rig.options(SAMPLES=" ".join(samples)),
        **streams,
    )

    def all_have_begun():
        assert inspect.poll() is None
        packs = [pack for sample in samples for pack in rig.packs(task, sample)]
        return len(packs) == len(samples) and all(map(calls, packs))

    try:
        wait_for(all_have_begun)
        yield inspect
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(inspect.pid, signal.SIGKILL)
        inspect.wait()
