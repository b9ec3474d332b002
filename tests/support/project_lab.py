"""Runs of `evpack run --compose` and `--image` on a private engine, behind the proxy of tls_lab."""

import functools
import io
import json
import re
import subprocess
import tarfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import docker_lab
import pytest
import tls_lab
from conftest import run_command
from docker_engine import busybox_root

# BusyBox, with this machine's curl, Python and pip.
TOOLS = "evpack-test:tools"
SYSTEM_PYTHON = "/usr/bin/python3"
UNUSED = re.compile(r"/(test|tests|config-[^/]*|lib2to3|idlelib|tkinter|pydoc_data|ensurepip)$")


@functools.cache
def tools_root() -> bytes:
    found = "import os, pip; print(os.path.dirname(os.__file__), pip.__path__[0])"
    asked = subprocess.run(
        [SYSTEM_PYTHON, "-c", found], capture_output=True, text=True, check=False
    )
    if asked.returncode or not Path("/usr/bin/curl").exists():
        pytest.skip("the image needs this machine's curl and pip")
    folders = asked.stdout.split()
    programs = ["/usr/bin/curl", SYSTEM_PYTHON]
    linked = run_command("ldd", *programs, *Path(folders[0]).glob("lib-dynload/*.so")).stdout
    archive = io.BytesIO(busybox_root())
    with tarfile.open(fileobj=archive, mode="a", dereference=True) as tar:
        for program in programs:
            tar.add(program, f"bin/{Path(program).name}")
        for path in [*folders, *set(re.findall(r"(/\S+) \(0x", linked))]:
            tar.add(path, filter=lambda entry: None if UNUSED.search(entry.name) else entry)
    return archive.getvalue()


class ProjectLab(tls_lab.Lab):
    def __init__(self, engine: docker_lab.Lab) -> None:
        super().__init__(engine.folder)
        self.engine, self.env = engine, dict(engine.env)
        self.plan["sandbox"].pop("mounts")
        self.project = engine.folder.parent / "project"
        self.project.mkdir()
        self.options = ["--image", TOOLS]
        if not engine.docker("images", "--quiet", TOOLS):
            command = ["docker", "import", "-", TOOLS]
            subprocess.run(command, env=self.env, input=tools_root(), check=True)
        self.before = self.objects()

    def objects(self) -> list[str]:
        kinds = (["ps", "--all"], ["volume", "ls"], ["network", "ls"], ["images"])
        return sorted(o for kind in kinds for o in self.engine.docker(*kind, "--quiet").split())

    def compose(self, text: str) -> None:
        (self.project / "compose.yaml").write_text(text.replace("TOOLS", TOOLS))
        self.options = ["--compose", str(self.project / "compose.yaml")]

    def allow(self, *entries: dict[str, Any], **settings: Any) -> None:
        self.plan["tier"] = "proxied"
        self.plan["sandbox"]["proxy"] = self.proxy(*entries, **settings)

    def command(self, *words: str) -> list[str]:
        if self.plan:
            (self.folder / "plan.yaml").write_text(json.dumps(self.plan))
        return ["evpack", words[0], *self.options, *words[1:]]

    def drill(self) -> None:
        run_command(*self.command("drill"), cwd=self.folder, env=self.env)

    def record(
        self, script: str = "", *options: str, before: Sequence[str] = (), **how: Any
    ) -> tls_lab.Ran:
        """Runs a shell script, or with none the container's command. Nothing may be left of it."""
        self.pack.unlink(missing_ok=True)
        words = ["--", "sh", "-ec", script] if script else []
        command = self.command("run", "-o", str(self.pack), *options, *words)
        result = run_command(*before, *command, cwd=self.folder, env=self.env, **how)
        assert self.objects() == self.before
        assert not list((self.folder / "live").glob("*.files"))
        lines = run_command("evpack", "cat", self.pack, expect=None).stdout.splitlines()
        records = list(map(json.loads, lines))
        return tls_lab.Ran(result.returncode, result.stdout, result.stderr, records)

    def report(self) -> str:
        policy = self.folder / "policy.yaml"
        return str(run_command("packverify", "--policy", policy, self.pack, expect=None).stdout)
