"""Runs every static check on the given files and folders, or on the whole repository."""

import hashlib
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import tidy

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "evpack"
REQUIREMENTS = ROOT / "tools" / "lint-requirements.txt"


def list_files(names: list[str]) -> list[Path]:
    paths = [Path(name).resolve() for name in names]
    for name, path in zip(names, paths, strict=True):
        if not path.exists() or not path.is_relative_to(ROOT):
            sys.exit(f"lint: {name} is not a file or folder of the repository")
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--"]
    listed = subprocess.check_output([*command, *map(str, paths)], cwd=ROOT, text=True)
    return sorted({Path(name) for name in listed.split("\0") if (ROOT / name).is_file()})


def python_tools() -> Path:
    """The folder that holds the pinned ruff and mypy, installed on first use."""
    pins = hashlib.sha256(sys.version.encode() + REQUIREMENTS.read_bytes()).hexdigest()[:16]
    venv = CACHE / f"lint-{pins}"
    if not (venv / "complete").exists():
        subprocess.check_call([sys.executable, "-m", "venv", "--clear", venv])
        subprocess.check_call([venv / "bin" / "pip", "install", "--quiet", "-r", REQUIREMENTS])
        (venv / "complete").touch()
    return venv / "bin"


def passes(command: Sequence[str | Path], files: list[Path]) -> bool:
    return not files or subprocess.call([*command, *files], cwd=ROOT) == 0


def check_cpp(files: list[Path]) -> dict[str, bool]:
    return {
        "clang-format": passes(["clang-format", "--dry-run", "--Werror"], files),
        "includes": passes([sys.executable, "tools/check_includes.py"], files),
        "clang-tidy": tidy.check(ROOT, files, CACHE / "clang-tidy"),
    }


def check_python(files: list[Path]) -> dict[str, bool]:
    tools = python_tools()
    source = [file for file in files if "tests" not in file.parts]
    return {
        "ruff format": passes([tools / "ruff", "format", "--quiet", "--diff"], files),
        "ruff check": passes([tools / "ruff", "check", "--quiet"], files),
        "mypy": passes([tools / "mypy", "--no-error-summary"], source),
    }


def main(names: list[str]) -> int:
    files = list_files(names)
    results: dict[str, bool] = {}
    if python := [file for file in files if file.suffix == ".py"]:
        results |= check_python(python)
    if cpp := [file for file in files if file.suffix in {".c", ".cc", ".h"}]:
        results |= check_cpp(cpp)
    for name, passed in results.items():
        print(f"{name}: {'ok' if passed else 'FAILED'}")
    return 0 if all(results.values()) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
