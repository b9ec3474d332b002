"""What the tests of packverify as a gate share."""

import json
import shutil
from pathlib import Path

import pytest
from conftest import ROOT, run_command

VECTORS = ROOT / "testdata" / "vectors"
HOOK = 'mkdir -p "$1/.git/hooks" && cp /bin/true "$1/.git/hooks/pre-push"'
COMMANDS = "::error::a ##[error]b ##VSO[task.complete]c \x1b[2J\n::warning::d"


def gate(*arguments, policy="policy.yaml", **options):
    return run_command("packverify", "--policy", policy, *arguments, **options)


def report(*arguments, **options):
    return json.loads(gate("--format", "json", *arguments, **options).stdout)


def errors(found):
    return [pack["error"] for pack in found["packs"] if "error" in pack]


def run_id(pack):
    return report(pack, expect=None)["packs"][0]["run_id"]


@pytest.fixture
def vectors(tmp_path, monkeypatch):
    """Works in a folder with the vectors' policy, and copies vectors into its `packs`."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(VECTORS / "proxied.yaml", "policy.yaml")
    Path("packs").mkdir()

    def add(*names, times=1):
        for name in names:
            for number in range(times):
                shutil.copy(VECTORS / f"{name}.evpack", f"packs/{name}{number or ''}.evpack")

    return add


@pytest.fixture(scope="session")
def recorded(sandbox, tmp_path_factory):
    """Real runs: `packs` has three good ones, and `hooks` has six that leave a git hook."""
    folder = tmp_path_factory.mktemp("gate")
    run_command("evpack", "init", folder)
    run_command("evpack", "drill", cwd=folder)
    for name in ("packs", "hooks"):
        (folder / name).mkdir()
    for name in "abc":
        run_command("evpack", "run", "-o", f"packs/{name}.evpack", "--", "true", cwd=folder)
    for number, place in enumerate([*["repo"] * 5, COMMANDS]):
        command = ("-o", f"hooks/{number}.evpack", "--", "sh", "-c", HOOK, "sh", place)
        run_command("evpack", "run", *command, cwd=folder)
        shutil.rmtree(folder / "workspace" / place)
    return folder


@pytest.fixture
def runs(recorded, tmp_path, monkeypatch):
    """Works in a copy of `recorded`, and gives the run ids of its good packs."""
    shutil.copytree(recorded, tmp_path / "eval")
    monkeypatch.chdir(tmp_path / "eval")
    return [run_id(f"packs/{name}.evpack") for name in "abc"]


def write_roster(ids, path="packs/roster", key="harness", vantage="outside", end=({"seal": {}},)):
    lines = [{"source": {"id": 1, "name": "scheduler", "vantage": vantage}}]
    for number, each in enumerate(ids):
        attempt = {"run_id": each, "task": "sum", "sample": f"s{number}", "epoch": 1, "number": 2}
        lines.append({"attempt": attempt})
    options = ("-o", path, "--stream", "roster", "--standalone", "--key", f"keys/{key}.key")
    text = "".join(json.dumps(line) + "\n" for line in [*lines, *end])
    run_command("evpack", "record", *options, input=text, expect=None)
