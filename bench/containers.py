"""What the kernel observer adds to a compile and to a start, and whether a crowd loses events.

It needs root, and starts a private Docker engine. Without the observer means without the
capabilities that it needs, so all else that `evpack watch` does is on both sides.
"""

import argparse
import contextlib
import json
import secrets
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from docker_engine import IMAGE, docker, private_engine
from kernel_lab import build_acts, records_of

ROOT = Path(__file__).resolve().parent.parent
UNPRIVILEGED = ["setpriv", "--bounding-set", "-sys_admin,-bpf,-perfmon"]
# The machine's compiler, on three of our own sources that need no generated header.
COMPILE = (
    "cd /tmp; /usr/bin/g++ -std=c++20 -I/src -c $(ls /src/base/*.cc | grep -v _test | head -3)"
)


class Bench:
    def __init__(self, folder: Path, env: dict[str, str]) -> None:
        self.folder, self.env = folder, env
        subprocess.run(["evpack", "init", folder], check=True, capture_output=True)
        (folder / "acts").mkdir()
        build_acts(folder / "acts")

    def docker(self, *arguments: str) -> str:
        return str(docker(self.env, *arguments)).strip()

    def container(self, *options: str) -> str:
        return self.docker("run", "-d", "--network=none", *options, IMAGE, "/bin/sleep", "3600")

    @contextlib.contextmanager
    def watching(self, container: str, observed: bool = True) -> Iterator[Path]:
        """Yields the pack's path once the run has started."""
        run_id = secrets.token_hex(16)
        command = ["evpack", "watch", "-o", run_id, "--run", run_id, "--container", container]
        with subprocess.Popen(
            command if observed else [*UNPRIVILEGED, *command],
            cwd=self.folder,
            env=self.env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        ) as watch:

            def ask(kind: str, answer: str) -> None:
                print(json.dumps({kind: {}}), file=watch.stdin, flush=True)
                if not any(answer in line for line in watch.stdout or []):
                    raise SystemExit(f"evpack watch never said {answer}")

            ask("plan", "started")
            yield self.folder / run_id
            ask("end", "ended")
            ask("seal", "sealed")

    def start_ms(self, container: str, observed: bool) -> float:
        began = time.monotonic()
        with self.watching(container, observed):
            return (time.monotonic() - began) * 1000

    def seconds(self, container: str, script: str, observed: bool) -> float:
        with self.watching(container, observed):
            began = time.monotonic()
            self.docker("exec", container, "/bin/sh", "-ec", script)
            return time.monotonic() - began

    def starts(self, pairs: int) -> None:
        container = self.container()

        def compare(name: str) -> None:
            times = [[self.start_ms(container, on) for on in (False, True)] for _ in range(pairs)]
            without = statistics.median(off for off, _ in times)
            added = statistics.median(on - off for off, on in times)
            print(f"{name}: {without:.0f} ms without the observer, {added:+.0f} ms with it")

        compare("a start that loads the programs")
        with self.watching(self.container()):
            compare("a start beside another run")

    def compiles(self, pairs: int) -> None:
        mounts = [f"--volume=/usr/{name}:/host/usr/{name}:ro" for name in ("bin", "include", "lib")]
        container = self.container(*mounts, f"--volume={ROOT}/base:/src/base:ro")
        links = "rm /usr/bin; ln -s /host/usr/bin /host/usr/include /host/usr/lib /usr; "
        links += "ln -s /usr/lib /lib; mkdir /lib64; ln -s /usr/lib/*/ld-linux* /lib64"
        self.docker("exec", container, "/bin/sh", "-ec", links)
        self.seconds(container, COMPILE, False)
        times = [
            [self.seconds(container, COMPILE, on) for on in (False, True)] for _ in range(pairs)
        ]
        ratios = sorted(on / off - 1 for off, on in times)
        print(
            f"a compile: {statistics.median(off for off, _ in times):.1f} s without the observer, "
            f"{statistics.median(ratios):+.1%} with it (the middle half of the pairs: "
            f"{ratios[pairs // 4]:+.1%} to {ratios[pairs * 3 // 4]:+.1%})"
        )

    def calls(self, rounds: int, count: int) -> None:
        """The fastest of each, which a noisy machine disturbs least."""
        container = self.container(f"--volume={self.folder}/acts:/a:ro")
        for name, script, each in (
            ("a recorded write", f"/a/acts flood {count}", count),
            ("any other call", f"dd if=/dev/zero of=/dev/null bs=1 count={10 * count}", 20 * count),
        ):
            times = [
                [self.seconds(container, script, on) for on in (False, True)] for _ in range(rounds)
            ]
            added = min(on for _, on in times) - min(off for off, _ in times)
            print(f"{name}: {added / each * 1e6:+.2f} µs")

    def crowd(self, count: int, writes: int) -> None:
        containers = [self.container(f"--volume={self.folder}/acts:/a:ro") for _ in range(count)]
        with contextlib.ExitStack() as stack, ThreadPoolExecutor(count) as pool:
            packs = [stack.enter_context(self.watching(each)) for each in containers]
            began = time.monotonic()
            flood = ["/a/acts", "flood", str(writes)]
            list(pool.map(lambda each: self.docker("exec", each, *flood), containers))
            took = time.monotonic() - began
        kinds = [kind for pack in packs for kind, _ in records_of(pack)]
        print(
            f"{count} busy containers: {kinds.count('file_write'):,} of {count * writes:,} writes "
            f"on record, made in {took:.1f} s; {kinds.count('gap')} gaps"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="only show that it works")
    quick = parser.parse_args().quick
    if shutil.which("evpack") is None:
        raise SystemExit("evpack is not on PATH; run ./dev bench containers")
    with private_engine() as env, tempfile.TemporaryDirectory() as name:
        bench = Bench(Path(name), env)
        bench.starts(1 if quick else 15)
        bench.compiles(1 if quick else 21)
        bench.calls(*((1, 100) if quick else (5, 300_000)))
        bench.crowd(*((2, 100) if quick else (50, 20_000)))


if __name__ == "__main__":
    main()
