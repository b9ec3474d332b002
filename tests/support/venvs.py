"""Virtual environments for the tests that need a package from outside."""

import fcntl
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "evpack"
INSPECT_VERSION = "0.3.298"
# The rest is for AgentDojo, and for scBench's bridged agent.
EVALS = ("inspect-evals[agentdojo]==0.26.0", "inspect-swe==0.2.72", "anthropic==2.25.0")


def cached(name: str, recipe: str, make: Callable[[Path], None]) -> Path:
    """The folder `name` in the user's cache, made by `make` unless that recipe already made it.

    Installers write absolute paths, so the folder cannot be made elsewhere and renamed. A lock
    keeps other processes waiting, and a folder whose making was cut short is made again.
    """
    folder = CACHE / name
    made = folder / ".made"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not made.exists() or made.read_text() != recipe:
            shutil.rmtree(folder, ignore_errors=True)
            make(folder)
            made.write_text(recipe)
    return folder


def cached_venv(name: str, *requirements: str, base: Path | None = None) -> Path:
    """The interpreter of a cached environment with those requirements.

    It also sees the packages of the interpreter `base`, which are then not installed again.
    """

    def make(folder: Path) -> None:
        python = folder / "bin" / "python"
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        pip = [str(python), "-m", "pip", "install", "--quiet"]
        if base:
            (site_packages(python) / "base.pth").write_text(f"{site_packages(base)}\n")
            pip.append("--no-compile")
        subprocess.run([*pip, *requirements], stdin=subprocess.DEVNULL, check=True, timeout=900)

    recipe = f"python{sys.version_info.major}.{sys.version_info.minor} {' '.join(requirements)}"
    if base:
        recipe += f" on {(base.parent.parent / '.made').read_text()}"
    return cached(name, recipe, make) / "bin" / "python"


# Changes two things in Inspect, as each module is imported. The tests' engine may be Debian's
# 20.10, which does all that they ask of it. And the mock model would download a vocabulary to count
# tokens, but tests send no traffic out.
ADAPT_INSPECT = """\
import importlib.machinery
import sys


def accept_old_engine(module):
    # Debian's client cannot even print the version in the form that the check asks for.
    async def accept(*_):
        pass

    module.validate_docker_engine = accept


def count_tokens_offline(module):
    module.count_text_tokens = lambda text: len(text) // 4 + 1


CHANGES = {
    "inspect_ai.util._sandbox.docker.prereqs": accept_old_engine,
    "inspect_ai.model._tokens": count_tokens_offline,
}


class Finder:
    @staticmethod
    def find_spec(name, path, target=None):
        if name not in CHANGES:
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def execute_and_change(module):
            execute(module)
            CHANGES[name](module)

        spec.loader.exec_module = execute_and_change
        return spec


sys.meta_path.insert(0, Finder)
"""


def site_packages(python: Path) -> Path:
    return next(python.parent.parent.glob("lib/python*/site-packages"))


def make_inspect_python(folder: Path, evals: bool = False) -> Path:
    """An interpreter with Inspect and this checkout's evpack, as if both were installed.

    All checkouts share the cached environment, so what is particular to this one goes in `folder`.
    With `evals`, it has inspect-evals too.
    """
    shared = [cached_venv(f"inspect-{INSPECT_VERSION}", f"inspect-ai=={INSPECT_VERSION}")]
    if evals:
        shared.insert(0, cached_venv("inspect-evals", *EVALS, base=shared[0]))
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    python = folder / "bin" / "python"
    site = site_packages(python)
    (site / "adapt_inspect.py").write_text(ADAPT_INSPECT)
    lines = [ROOT / "python", *map(site_packages, shared), "import adapt_inspect"]
    (site / "evpack.pth").write_text("".join(f"{line}\n" for line in lines))
    info = site / "evpack-0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: evpack\nVersion: 0\n")
    (info / "entry_points.txt").write_text("[inspect_ai]\nevpack = evpack.inspect\n")
    command = python.with_name("inspect")
    command.write_text(f'#!/bin/sh\nexec {shlex.quote(str(python))} -m inspect_ai._cli.main "$@"\n')
    command.chmod(0o755)
    return python


@pytest.fixture(scope="session")
def inspect_python(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """See `make_inspect_python`. The `inspect` command is beside it."""
    return make_inspect_python(tmp_path_factory.mktemp("inspect"))
