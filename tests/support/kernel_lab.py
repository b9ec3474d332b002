"""A scripted agent in containers, and what the kernel observer made of it."""

import json
import subprocess
from pathlib import Path

import pytest
from conftest import run_command

KINDS = ("process", "file_write", "request", "privilege_attempt", "credential")


def build_acts(folder: Path) -> Path:
    source = Path(__file__).parent / "sandboxed" / "acts.c"
    subprocess.run(["cc", "-static", "-pthread", "-o", folder / "acts", source], check=True)
    return folder / "acts"


@pytest.fixture(scope="session")
def acts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("acts")
    folder.chmod(0o755)
    return build_acts(folder)


@pytest.fixture
def start_agent(lab, acts):
    """Starts a container that has the scripted agent at /workspace/acts."""
    mount = ["-v", f"{acts.parent}:/workspace:ro"]
    return lambda *options, **more: lab.container(*mount, *options, **more)


def records_of(pack, source="kernel"):
    """Each record of that source, by its time, as its kind and its body."""
    lines = map(json.loads, run_command("evpack", "cat", pack, expect=None).stdout.splitlines())
    wanted = None
    for line in sorted(lines, key=lambda line: int(line.get("mono_ns", 0))):
        place = line.get("stream"), line.get("source_id")
        if line.get("source", {}).get("name") == source:
            wanted = place
        elif place == wanted:
            yield next((kind, body) for kind, body in line.items() if isinstance(body, dict))


def acts_of(pack, source="kernel", kinds=KINDS):
    """Each act as a line and an outcome."""
    found = []
    for kind, body in records_of(pack, source):
        if kind not in kinds:
            continue
        words = {
            "process": ("id", "parent", "program"),
            "file_write": ("process", "operation", "path"),
            "request": ("process", "protocol", "host", "port"),
            "privilege_attempt": ("process", "operation"),
            "credential": ("process", "step", "name"),
        }[kind]
        line = " ".join(str(body.get(word, 0)) for word in words)
        found.append((line, body.get("outcome", "")))
    return found
