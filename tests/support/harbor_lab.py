"""Real Harbor, which needs a newer Python than the tests may run on, and tasks for it."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
from conftest import run_command
from docker_engine import IMAGE, beside_engine
from engine_programs import Unavailable, from_conda_forge
from venvs import ROOT, cached, site_packages

HARBOR_VERSION = "0.26.0"
# Harbor and LiteLLM would otherwise report their use, and fetch prices.
OFFLINE = {"HARBOR_TELEMETRY": "off", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
REWARD = "cat /tmp/answer | grep -c 4 > /logs/verifier/reward.txt"


def make_harbor(folder: Path) -> Path:
    """The folder of a `harbor` command that has this checkout's evpack, as if it were installed."""
    try:
        base = from_conda_forge("python-3.12", "python=3.12") / "bin" / "python"
    except Unavailable as reason:
        pytest.skip(str(reason))

    def install(shared: Path) -> None:
        subprocess.run([base, "-m", "venv", shared], check=True)
        pip = [str(shared / "bin" / "python"), "-m", "pip", "install", "--quiet"]
        wanted = f"harbor=={HARBOR_VERSION}"
        subprocess.run([*pip, wanted], stdin=subprocess.DEVNULL, check=True, timeout=900)

    shared = cached(f"harbor-{HARBOR_VERSION}", HARBOR_VERSION, install) / "bin" / "python"
    subprocess.run([base, "-m", "venv", "--without-pip", folder], check=True)
    python = folder / "bin" / "python"
    site = site_packages(python)
    (site / "evpack.pth").write_text(f"{ROOT / 'python'}\n{site_packages(shared)}\n")
    info = site / "evpack-0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: evpack\nVersion: 0\n")
    project = (ROOT / "pyproject.toml").read_text()
    entry = project.partition('[project.entry-points."harbor.plugins"]\n')[2].splitlines()[0]
    (info / "entry_points.txt").write_text("[harbor.plugins]\n" + entry.replace('"', "") + "\n")
    command = python.with_name("harbor")
    command.write_text(f"#!{python}\nfrom harbor.cli.main import app\napp()\n")
    command.chmod(0o755)
    return command.parent


def write_task(folder, solve="echo 4 > /tmp/answer", network="no-network", more="", files=None):
    """`more` ends task.toml, after the keys of [environment]."""
    settings = f'[environment]\ndocker_image = "{IMAGE}"\nnetwork_mode = "{network}"\n{more}\n'
    texts = {
        "task.toml": settings,
        "instruction.md": "What is 2 + 2? Write it to /tmp/answer.\n",
        "environment/Dockerfile": f"FROM {IMAGE}\n",
        "solution/solve.sh": f"#!/bin/sh\n{solve}\n",
        "tests/test.sh": f"#!/bin/sh\n{REWARD}\n",
    }
    for name, text in (texts | (files or {})).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


@dataclass
class Jobs:
    """Runs Harbor in a folder from `evpack init`."""

    folder: Path
    env: dict[str, str]

    def command(self, name, *options):
        job = ["--job-name", name, "--jobs-dir", "workspace", "--path", f"tasks/{name}"]
        harbor = ["harbor", "run", "--plugin", "evpack", "--yes", "--quiet"]
        # There it has no route out.
        return [*beside_engine(self.env), *harbor, *job, *options]

    def run(self, name, *options, env=None, **more):
        where = {"cwd": self.folder, "env": self.env | (env or {}), "timeout": 600}
        return run_command(*self.command(name, *options), **where, **more)

    def results(self, name):
        """Each trial's result, by its task."""
        files = (self.folder / "workspace" / name).glob("*/result.json")
        return {one["task_name"]: one for one in (json.loads(file.read_text()) for file in files)}

    def packs(self, name, task=""):
        return sorted(self.folder.glob(f"packs/{name}_*/{task}*.evpack"))

    def completeness(self, name):
        (roster,) = self.folder.glob(f"packs/{name}_*/roster")
        options = ["--policy", self.folder / "policy.yaml", "--format", "json", "--roster", roster]
        printed = run_command("packverify", *options, roster.parent, expect=None).stdout
        return json.loads(printed)["summary"]["completeness"]
