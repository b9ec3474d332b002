"""Times the Python writer from its start until the stream is sealed, with the programs on PATH."""

import os
import subprocess
import sys
import tempfile
import time

import evpack

RECORDS = 300_000


def cpu_seconds() -> tuple[float, float]:
    """Of this process, and of its finished children."""
    used = os.times()
    return used.user + used.system, used.children_user + used.children_system


def write(path: str) -> None:
    with evpack.Writer(path) as writer:
        writer.source("transcript", vantage="outside", coverage=["tools"])
        for number in range(RECORDS):
            writer.append(
                "tool_call", {"tool": {"name": f"tool{number % 50}"}, "outcome": "allowed"}
            )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        subprocess.run(["evpack", "init", "."], stdout=subprocess.DEVNULL, check=True)
        start, before = time.monotonic(), cpu_seconds()
        write("run.evpack")
        wall, after = time.monotonic() - start, cpu_seconds()
        # A writer that is fast because it dropped records does not count.
        found = sum(record.kind == "tool_call" for record in evpack.read("run.evpack"))
    if found != RECORDS:
        sys.exit(f"the pack holds {found:,} of {RECORDS:,} records")
    python, program = ((b - a) / RECORDS * 1e6 for a, b in zip(before, after, strict=True))
    print(
        f"Python writer: {RECORDS / wall:,.0f} records a second, start to seal; CPU for each:",
        f"{python:.1f} us in Python, {program:.1f} us in evpack record",
    )


if __name__ == "__main__":
    main()
