"""Runs clang-tidy, skipping each file that was clean before with the very same inputs."""

import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

# The compile commands are GCC's, and clang does not know all of its warnings.
TIDY = ["clang-tidy", "--quiet", "--extra-arg=-Wno-unknown-warning-option"]


@dataclass
class Unit:
    source: Path
    directory: str
    # Without the output file.
    command: list[str]

    def holds_any(self, sources: set[Path]) -> bool:
        """Whether it is one of these, or a batch with one of them."""
        batch = self.source.read_text("utf-8") if self.source.parent.name == "Unity" else ""
        return any(each == self.source or f'"{each}"' in batch for each in sources)

    def inputs(self) -> list[Path]:
        """The source and all that it includes, or nothing if the preprocessor fails."""
        rule = subprocess.run(
            [*self.command, "-M"], cwd=self.directory, capture_output=True, text=True, check=False
        )
        if rule.returncode != 0:
            return []
        names = re.findall(r"(?:\\ |[^\s\\])+", rule.stdout)[1:]
        return [Path(self.directory, name.replace("\\ ", " ")).resolve() for name in names]


def read_units(build: Path) -> dict[Path, Unit]:
    units = {}
    for entry in json.loads((build / "compile_commands.json").read_text("utf-8")):
        command = shlex.split(entry["command"])
        output = command.index("-o")
        del command[output : output + 2]
        source = Path(entry["file"]).resolve()
        # Of what is generated, only the batches of our own sources count.
        if not source.is_relative_to(build.resolve()) or source.parent.name == "Unity":
            units[source] = Unit(source, entry["directory"], command)
    return units


@functools.cache
def digest(path: Path, root: Path) -> str:
    """The same in any clone, though a batch names its sources by their absolute paths."""
    return hashlib.sha256(path.read_bytes().replace(bytes(root), b"")).hexdigest()


def check(root: Path, files: list[Path], cache: Path) -> bool:
    """Checks the sources among `files`, and every source that includes one of the headers."""
    units = read_units(root / "build")
    wanted = {(root / file).resolve() for file in files}
    if not any(file.suffix == ".h" for file in wanted):
        units = {source: unit for source, unit in units.items() if unit.holds_any(wanted)}
    # Later lines of the version name the processor.
    version = subprocess.check_output([*TIDY, "--version"], text=True).partition("Host CPU")[0]
    cache.mkdir(parents=True, exist_ok=True)

    def check_unit(unit: Unit) -> str:
        inputs = unit.inputs()
        if wanted.isdisjoint([unit.source, *inputs]):
            return "unrelated"
        settings = [folder / ".clang-tidy" for folder in unit.source.parents]
        hashed = inputs + [path for path in settings if path.is_relative_to(root) and path.exists()]
        key = [version, *TIDY, *unit.command, *(f"{path} {digest(path, root)}" for path in hashed)]
        stamp = cache / hashlib.sha256("\n".join(key).replace(str(root), "").encode()).hexdigest()
        if inputs and stamp.exists():
            return "cached"
        command = [*TIDY, "-p", str(root / "build"), str(unit.source)]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            print(result.stdout or result.stderr, end="", flush=True)
            return "failed"
        stamp.touch()
        return "clean"

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        outcomes = list(pool.map(check_unit, units.values()))
    counts = (f"{outcomes.count(outcome)} {outcome}" for outcome in ("clean", "cached", "failed"))
    print("clang-tidy files:", ", ".join(counts))
    return "failed" not in outcomes
