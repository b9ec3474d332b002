"""Checks that includes run one way. Takes C++ files by their paths from the repository's root."""

import posixpath
import re
import sys
from collections.abc import Iterator
from pathlib import Path

SHARED = {"base", "schema", "format", "rules", "config"}
JUDGE = {"verifier", "review", "reports"}
EVERYTHING = SHARED | JUDGE | {"writer", "harness", "importers", "archive", "cli"}

# What each folder may include besides itself. What produces evidence never sees its judge.
ALLOWED: dict[str, set[str]] = {
    "base": set(),
    "schema": {"base"},
    "format": {"base", "schema"},
    "rules": {"base", "schema"},
    "config": {"base", "schema", "format", "rules"},
    "writer": {"base", "schema", "format", "rules"},
    "verifier": SHARED,
    "review": SHARED | {"verifier"},
    "reports": SHARED | {"verifier", "review"},
    "harness": SHARED | {"writer", "importers"},
    "importers": SHARED | {"writer"},
    "archive": SHARED | {"writer"},
    "cli": EVERYTHING,
    "testing": SHARED | JUDGE | {"writer"},
    "tests": SHARED | {"harness", "testing"},
    "bench": EVERYTHING | {"testing"},
    "examples": {"schema", "writer"},
}
ALSO_IN_TESTS = JUDGE | {"config", "writer", "testing"}

INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def folder_of(header: str, includer: Path) -> str:
    if header.startswith("."):
        header = posixpath.normpath(f"{includer.parent}/{header}")
    if header.startswith("evpack/"):
        return "schema" if header.endswith(".pb.h") else "writer"
    return header.partition("/")[0]


def violations(path: Path, text: str) -> Iterator[str]:
    folder = path.parts[0]
    if folder not in ALLOWED:
        yield f"{path}: give {folder} a row in tools/check_includes.py"
        return
    allowed = ALLOWED[folder] | {folder}
    if path.stem.endswith("_test") or path.parent.name == "tests":
        allowed |= ALSO_IN_TESTS
    for number, line in enumerate(text.split("\n"), start=1):
        if match := INCLUDE.match(line):
            included = folder_of(match[1], path)
            if included in ALLOWED and included not in allowed:
                yield f"{path}:{number}: {folder} may not include {match[1]}, from {included}"


def main(paths: list[Path]) -> int:
    found = [each for path in paths for each in violations(path, path.read_text("utf-8"))]
    for violation in found:
        print(violation)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main([Path(name) for name in sys.argv[1:]]))
