#!/usr/bin/python3
"""Times writing and verifying a large run against bare zstd and protobuf.

It leaves policy.yaml, mixed.evpack and results.json in build/bench.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MIXED = ROOT / "build/benchmarks/mixed"
PACKVERIFY = ROOT / "build/bin/packverify"
OUT = ROOT / "build/bench"
SMALL = ROOT / "examples/registry/recorded"


def run(*command: object) -> subprocess.CompletedProcess[str]:
    words = [str(word) for word in command]
    result = subprocess.run(words, capture_output=True, text=True, check=False)
    # A verification that is fast because it proved less does not count.
    if result.returncode:
        sys.exit(f"{' '.join(words)} failed:\n{result.stdout}{result.stderr}")
    return result


def mixed(*arguments: object) -> dict[str, int]:
    figures: dict[str, int] = json.loads(run(MIXED, *arguments).stdout)
    return figures


@dataclass
class Verified:
    ns: int
    mib: float
    report: str


def verify(pack: Path, jobs: int) -> Verified:
    """Times the whole process. GNU time reads its memory, which a child of Python would inflate."""
    options = ["--policy", OUT / "policy.yaml", "--format=json", "--at=2027-01-01", "--jobs", jobs]
    start = time.monotonic_ns()
    result = run("time", "--format=%M", PACKVERIFY, *options, pack)
    return Verified(time.monotonic_ns() - start, int(result.stderr) / 1024, result.stdout)


def small_pack_ms() -> float:
    """Spawns it directly, since `subprocess` would add a millisecond of its own."""
    command = [str(PACKVERIFY), "--policy", f"{SMALL}/policy.yaml", f"{SMALL}/strong.evpack"]
    run(*command)
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    times = []
    for _ in range(101):
        start = time.monotonic_ns()
        os.waitpid(os.posix_spawn(PACKVERIFY, command, os.environ, file_actions=quiet), 0)
        times.append((time.monotonic_ns() - start) / 1e6)
    return statistics.median(times)


def measure(records: int, rounds: int) -> dict[str, float]:
    pack = OUT / "mixed.evpack"
    samples: dict[str, list[float]] = defaultdict(list)
    for _ in range(rounds):
        written = mixed("write", pack, records)
        one = verify(pack, 1)
        read = mixed("read", pack)
        two = verify(pack, 2)
        if one.report != two.report:
            sys.exit("two jobs gave another report than one")
        totals = {
            "read_by_record": read["by_record"],
            "read_by_chunk": read["by_chunk"],
            "verify_1_job": one.ns,
            "verify_2_jobs": two.ns,
            "write_unchecked": written["write_unchecked"],
            "write": written["write"],
            "raw_bytes_per_record": written["raw_bytes"],
            "bytes_per_record": pack.stat().st_size,
        }
        for name, total in totals.items():
            samples[name].append(total / read["records"])
        samples["memory_mib"].append(max(one.mib, two.mib))
    results = {name: statistics.median(values) for name, values in samples.items()}
    results["read_unchecked"] = min(results["read_by_record"], results["read_by_chunk"])
    return results


def measure_tenfold(records: int) -> dict[str, float]:
    pack, large = OUT / "mixed.evpack", OUT / "tenfold.evpack"
    mixed("write", large, 10 * records)
    before, one, after = verify(pack, 1), verify(large, 1), verify(pack, 1)
    two = verify(large, 2)
    large.unlink()
    return {
        "tenfold_memory_mib": max(one.mib, two.mib),
        "tenfold_time": 2 * one.ns / (before.ns + after.ns),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=2_000_000)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    if min(options.records, options.rounds) < 1:
        parser.error("a number is too small")

    OUT.mkdir(exist_ok=True)
    results = measure(options.records, options.rounds) | measure_tenfold(options.records)
    results["small_pack_ms"] = small_pack_ms()
    rounded = {name: round(value, 2) for name, value in results.items()}
    (OUT / "results.json").write_text(json.dumps(rounded, indent=2) + "\n")

    def against(name: str, baseline: str) -> tuple[str, float]:
        shown = f"{name}: {results[name]:.0f} ns a record, {baseline} {results[baseline]:.0f}"
        return shown, results[name] / results[baseline]

    for (what, figure), target in [
        (against("verify_1_job", "read_unchecked"), 1.35),
        (against("verify_2_jobs", "read_unchecked"), 0.8),
        (against("write", "write_unchecked"), 1.25),
        (("bytes a record", results["bytes_per_record"]), 32),
        ((f"MiB to verify {options.records:,} records", results["memory_mib"]), 64),
        (("MiB to verify ten times as many", results["tenfold_memory_mib"]), 64),
        (("times as long for ten times as many", results["tenfold_time"]), 11),
        (("ms for a small pack, whole process", results["small_pack_ms"]), 10),
    ]:
        print(f"{what:<55} {figure:6.2f}  {'meets' if figure <= target else 'MISSES'} {target}")


if __name__ == "__main__":
    main()
