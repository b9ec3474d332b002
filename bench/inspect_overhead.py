#!/usr/bin/python3
"""Times an Inspect eval on a private Docker engine, with and without recording. It needs root.

The steps that recording adds to one sandbox's life are timed first, by themselves, as its fixed
cost. The mock model answers at once, so the eval is the worst case. It needs an idle machine.
"""

import argparse
import os
import secrets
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

from evpack._process import Channel  # noqa: E402


def run(command: list[str], folder: Path, environment: dict[str, str]) -> float:
    """Returns the seconds that it took."""
    start = time.monotonic()
    result = subprocess.run(
        command, cwd=folder, env=environment, input="", capture_output=True, text=True, check=False
    )
    if result.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{result.stdout}{result.stderr}")
    return time.monotonic() - start


def time_one_sandbox(evidence: Path, environment: dict[str, str]) -> float:
    """The seconds that a sample waits for the steps that the hook adds to its sandbox's life."""
    options = ["--detach", "--init", "--network=none"]
    container = docker(environment, "run", *options, IMAGE, "sleep", "600").strip()
    run_id = secrets.token_hex(16)
    watch = ["evpack", "watch", "-o", f"{run_id}.evpack", "--run", run_id, "--container", container]
    began = time.monotonic()
    docker(environment, "ps")
    channel = Channel(["env", f"DOCKER_HOST={environment['DOCKER_HOST']}", *watch], evidence)
    channel.request({"plan": {}}, "started")
    channel.request({"end": {}}, "ended")
    ended = time.monotonic()
    docker(environment, "rm", "--force", container)
    removed = time.monotonic()
    channel.request({"seal": {}}, "sealed")
    channel.close()
    seconds = ended - began + time.monotonic() - removed
    run(["packverify", "--policy", "policy.yaml", f"{run_id}.evpack"], evidence, environment)
    return seconds


def compare(
    options: argparse.Namespace, scratch: Path, base: dict[str, str]
) -> tuple[float, float]:
    """The median seconds without recording and with it."""
    samples, turns = options.samples, options.commands
    evidence = scratch / "evidence"
    command = [str(scratch / "venv/bin/inspect"), "eval", "inspect_task.py", "--display=none"]
    command += ["--model=mockllm/model", f"-Tsamples={samples}", f"-Tturns={turns}"]
    command += [f"--max-{what}={options.at_once}" for what in ("samples", "sandboxes")]
    plain, recorded = [], []
    for _ in range(options.rounds):
        recorded.append(run(command, scratch, base | {"EVPACK_DIR": str(evidence)}))
        # A run that is fast because it recorded too little does not count.
        if len(list(evidence.glob("packs/*/*.evpack"))) != samples:
            sys.exit("the eval did not leave a pack for each sample")
        run(["packverify", "--policy", "policy.yaml", "packs"], evidence, base)
        shutil.rmtree(evidence / "packs")
        plain.append(run(command, scratch, base | {"EVPACK_DIR": ""}))
    medians = statistics.median(plain), statistics.median(recorded)
    print(f"{samples} samples of {turns} commands: {medians[0]:.1f} s, {medians[1]:.1f} s recorded")
    return medians


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", type=int, nargs="?", default=200, help="0 runs no eval")
    parser.add_argument("--at-once", type=int, default=20)
    parser.add_argument("--commands", type=int, default=5, help="for each sample")
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args()
    if options.samples < 0 or min(options.at_once, options.commands, options.rounds) < 1:
        parser.error("a number is too small")

    programs = os.environ.get("EVPACK_BIN", ROOT / "build/bin")
    os.environ["PATH"] = f"{programs}{os.pathsep}{os.environ['PATH']}"
    with tempfile.TemporaryDirectory() as name, private_engine() as environment:
        scratch = Path(name)
        environment["XDG_DATA_HOME"] = str(scratch / "data")
        make_inspect_python(scratch / "venv")
        shutil.copy(ROOT / "bench/inspect_task.py", scratch)
        run(["evpack", "init", "evidence"], scratch, environment)
        run(["evpack", "drill", "--image", IMAGE], scratch / "evidence", environment)
        alone = sorted(time_one_sandbox(scratch / "evidence", environment) for _ in range(9))
        print(f"one sandbox: median {alone[4]:.2f} s, from {alone[0]:.2f} to {alone[8]:.2f} in 9")
        if not options.samples:
            return
        print(f"{options.at_once} samples at a time, {os.cpu_count()} cores")
        plain, recorded = compare(options, scratch, environment)

    added = recorded - plain
    print(f"in all: {added / plain:+.1%}, or {added / options.samples:.2f} s for each sandbox")
    print(f"beyond the fixed cost: {(added - alone[4] * options.samples) / plain:+.1%}")


if __name__ == "__main__":
    main()
