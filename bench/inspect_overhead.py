#!/usr/bin/python3
"""Times Inspect evals with and without recording, in interleaved pairs. It needs root.

The steps that recording adds to one sample's life are timed by themselves before each pair, as its
fixed cost. The mock model answers at once, so these are the worst cases. It needs an idle machine.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(ROOT / "tests" / "support"), str(ROOT / "python")]

from docker_engine import IMAGE, docker, private_engine  # noqa: E402
from venvs import make_inspect_python  # noqa: E402

import evpack  # noqa: E402


def run(command: list[str], folder: Path, environment: dict[str, str]) -> float:
    """Returns the seconds that it took."""
    start = time.monotonic()
    result = subprocess.run(
        command, cwd=folder, env=environment, input="", capture_output=True, text=True, check=False
    )
    if result.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{result.stdout}{result.stderr}")
    return time.monotonic() - start


def time_one_sample(evidence: Path, sandbox: bool) -> float:
    """The seconds that a sample waits for the steps that recording adds to its life."""
    environment = dict(os.environ)
    start = ["run", "--detach", "--init", "--network=none", IMAGE, "sleep", "600"]
    containers = [docker(environment, *start).strip()] if sandbox else []
    began = time.monotonic()
    if sandbox:
        docker(environment, "ps")
    with evpack.watch(containers, folder=evidence, sandbox=sandbox, remove=False) as watch:
        watch.end()
        if sandbox:
            began += run(["docker", "rm", "--force", *containers], evidence, environment)
    seconds = time.monotonic() - began
    run(["packverify", "--policy", "policy.yaml", str(watch.path)], evidence, environment)
    watch.path.unlink()
    return seconds


def time_eval(scratch: Path, arguments: list[str], samples: int, recorded: bool) -> float:
    evidence, environment = scratch / "evidence", dict(os.environ)
    command = [str(scratch / "venv/bin/inspect"), "eval", *arguments, f"-Tsamples={samples}"]
    seconds = run(command, scratch, environment | {"EVPACK_DIR": str(evidence) if recorded else ""})
    if recorded:
        # A run that is fast because it recorded too little does not count.
        if len(list(evidence.glob("packs/*/*.evpack"))) != samples:
            sys.exit("the eval did not leave a pack for each sample")
        run(["packverify", "--policy", "policy.yaml", "packs"], evidence, environment)
        shutil.rmtree(evidence / "packs")
    return seconds


def compare(scratch: Path, task: str, samples: int, options: argparse.Namespace) -> None:
    arguments = [f"inspect_task.py@{task}", "--display=none", "--model=mockllm/model"]
    arguments += [f"--max-{what}={options.at_once}" for what in ("samples", "sandboxes")]
    arguments += [f"-Tturns={options.turns}"]
    print(f"{task}: {samples} samples of {options.turns} tool calls, {options.at_once} at a time")
    pairs = []
    for number in range(options.pairs):
        alone = (time_one_sample(scratch / "evidence", task == "docker") for _ in range(3))
        fixed = statistics.median(alone)
        order = (True, False) if number % 2 else (False, True)
        took = {recorded: time_eval(scratch, arguments, samples, recorded) for recorded in order}
        added = took[True] / took[False] - 1
        pairs.append((fixed, added, added - fixed * samples / took[False]))
        print(f"  {took[False]:.1f} s plain, {took[True]:.1f} s recorded", flush=True)
    fixed_costs, in_all, beyond = zip(*pairs, strict=True)
    print(f"  the fixed cost: {statistics.median(fixed_costs) * 1000:.0f} ms for each sample")
    for name, shares in (("in all", in_all), ("beyond the fixed cost", beyond)):
        middle, least, most = statistics.median(shares), min(shares), max(shares)
        print(f"  {name}: median {middle:+.1%}, from {least:+.1%} to {most:+.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=20, help="ten times as many with no sandbox")
    parser.add_argument("--at-once", type=int, default=10)
    parser.add_argument("--turns", type=int, default=5, help="tool calls for each sample")
    parser.add_argument("--pairs", type=int, default=5)
    options = parser.parse_args()
    if min(options.samples, options.at_once, options.turns, options.pairs) < 1:
        parser.error("a number is too small")

    programs = os.environ.get("EVPACK_BIN", ROOT / "build/bin")
    os.environ["PATH"] = f"{programs}{os.pathsep}{os.environ['PATH']}"
    with tempfile.TemporaryDirectory() as name, private_engine() as environment:
        scratch = Path(name)
        environment["XDG_DATA_HOME"] = str(scratch / "data")
        os.environ.update(environment)
        make_inspect_python(scratch / "venv")
        shutil.copy(ROOT / "bench/inspect_task.py", scratch)
        run(["evpack", "init", "evidence"], scratch, environment)
        for kind in ("--no-sandbox", f"--image={IMAGE}"):
            run(["evpack", "drill", kind], scratch / "evidence", environment)
        compare(scratch, "docker", options.samples, options)
        compare(scratch, "no_sandbox", options.samples * 10, options)


if __name__ == "__main__":
    main()
