#!/usr/bin/python3
"""Times the proxy of `evpack run` beside mitmproxy, and prints the tables of docs/benchmarks.md.

It needs tests/, tests/support/ and examples/coding-agent/ on PYTHONPATH.
All traffic stays on loopback.
"""

import argparse
import contextlib
import json
import os
import re
import resource
import secrets
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Any

import yaml
from conftest import ROOT, run_command, verify_pack
from tls_lab import Authority
from venvs import cached_venv

MITMPROXY = "11.0.2"
MODEL_PATH = "/v1/chat/completions"
CROWD = 16


@dataclass(frozen=True)
class Job:
    """As in proxy_load.cc."""

    path: str = "/small"
    open: int = 1
    busy: int = 1
    seconds: float = 0
    fresh: bool = False


@dataclass
class Figures:
    per_second: float
    # In seconds: the median and mean wait for a body's first byte, and the proxy's CPU time.
    wait: float
    mean_wait: float
    cpu: float


def tell(process: "subprocess.Popen[str]", *words: object) -> list[str]:
    """Sends a line, and returns the words of the answer."""
    assert process.stdin and process.stdout
    print(*words, file=process.stdin, flush=True)
    return process.stdout.readline().split() or sys.exit(f"{process.args!r} ended early")


@dataclass
class Way:
    """A running client, and the process that stands between it and the upstream, if any."""

    client: "subprocess.Popen[str]"
    host: str
    port: int
    proxy: int | None
    requests: int = 0
    open: int = 0

    def cpu(self) -> float:
        # The id that clock_getcpuclockid gives on Linux.
        return time.clock_gettime(~self.proxy << 3 | 2) if self.proxy else 0

    def peak_mib(self) -> float:
        status = Path(f"/proc/{self.proxy}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024

    def do(self, job: Job) -> Figures:
        where = (self.host, self.port, job.path)
        tell(self.client, *where, job.open, job.busy, job.seconds, int(job.fresh))
        before = self.cpu()
        requests, seconds, wait, mean_wait = map(float, tell(self.client))
        cpu = self.cpu() - before
        self.requests += int(requests) + max(0, job.open - self.open)
        self.open = job.open
        return Figures(requests / seconds, wait, mean_wait, cpu / requests)


@contextlib.contextmanager
def started(*command: object, **options: Any) -> Iterator["subprocess.Popen[str]"]:
    """A process that ends when its input does."""
    words = [str(word) for word in command]
    pipe = subprocess.PIPE
    with subprocess.Popen(words, stdin=pipe, stdout=pipe, text=True, **options) as process:
        yield process
    if process.returncode:
        sys.exit(f"{' '.join(words)} exited with {process.returncode}")


@dataclass
class Bench:
    folder: Path
    load: Path
    authority: Path
    port: int

    @contextlib.contextmanager
    def direct(self) -> Iterator[Way]:
        with started(self.load, env={"SSL_CERT_FILE": str(self.authority)}) as client:
            yield Way(client, "localhost", self.port, None)

    @contextlib.contextmanager
    def evpack(self, model: bool = False) -> Iterator[Way]:
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        run_command("evpack", "init", folder)
        run_command("evpack", "drill", cwd=folder)
        plan, policy = (
            yaml.safe_load((folder / name).read_text()) for name in ("plan.yaml", "policy.yaml")
        )
        allow = [{"hosts": ["web.test"], "ports": ["443"], "methods": ["POST" if model else "GET"]}]
        proxy: dict[str, object] = {
            "allow": allow,
            "routes": [{"host": "web.test", "to": f"127.0.0.1:{self.port}"}],
            "trust": [str(self.authority)],
        }
        if model:
            plan["model"] = {"name": "scripted"}
            proxy["models"] = [{"host": "web.test"}]
            proxy["secrets"] = [{"variable": "MODEL_KEY", "hosts": ["web.test"]}]
        plan["tier"] = "proxied"
        plan["sandbox"] |= {
            "proxy": proxy,
            "mounts": [{"source": str(self.load), "target": "/load"}],
        }
        policy["systems"] = [{"name": "web", "at": allow, "assume": ["no_relay"]}]
        (folder / "plan.yaml").write_text(json.dumps(plan))
        (folder / "policy.yaml").write_text(json.dumps(policy))
        pack, variables = folder / "run.evpack", os.environ | {"MODEL_KEY": secrets.token_hex(24)}
        command = ("evpack", "run", "-o", pack, "--", "/load")
        with started(*command, cwd=folder, env=variables) as client:
            way = Way(client, "web.test", 443, client.pid)
            yield way
        # A proxy that is fast because it recorded too little does not count.
        records = run_command("evpack", "cat", pack).stdout
        for kind in ["request", *["model_call"] * model]:
            if (count := len(re.findall(f'"{kind}": ?{{', records))) != way.requests:
                sys.exit(f"the pack has {count} records of {kind}, for {way.requests} requests")
        if verify_pack(pack).verdicts["reach"] != "proven":
            sys.exit("`reach` is not proven")

    @contextlib.contextmanager
    def mitmproxy(self) -> Iterator[Way]:
        python = cached_venv(f"mitmproxy-{MITMPROXY}", f"mitmproxy=={MITMPROXY}")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        settings = {
            "confdir": self.folder,
            "listen_host": "127.0.0.1",
            "listen_port": port,
            "stream_large_bodies": 1,
            "ssl_verify_upstream_trusted_ca": self.authority,
        }
        options = [f"--set={name}={value}" for name, value in settings.items()]
        variables = {
            "https_proxy": f"http://127.0.0.1:{port}",
            "SSL_CERT_FILE": str(self.folder / "mitmproxy-ca-cert.pem"),
        }
        command = [python.with_name("mitmdump"), "--quiet", *options]
        with subprocess.Popen(command, stdin=subprocess.DEVNULL) as proxy:
            try:
                while not listens(port):
                    if proxy.poll() is not None:
                        sys.exit("mitmdump did not start")
                    time.sleep(0.1)
                with started(self.load, env=variables) as client:
                    yield Way(client, "localhost", self.port, proxy.pid)
            finally:
                proxy.kill()


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def in_turn(steps: Sequence[tuple[Way, Job]], rounds: int) -> list[Figures]:
    """Each step's medians, over rounds that each take every step."""
    taken = [[way.do(job) for way, job in steps] for _ in range(rounds)]
    return [
        Figures(*map(statistics.median, zip(*map(astuple, step), strict=True)))
        for step in zip(*taken, strict=True)
    ]


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells: str) -> None:
    row(*cells)
    print("|---" * len(cells) + "|")


def target(text: str, met: bool) -> str:
    return text if met else f"{text}, missed"


def compare(bench: Bench, seconds: float, rounds: int) -> None:
    heading("figure", "no proxy", "evpack", f"mitmproxy {MITMPROXY}", "target")
    with bench.direct() as direct, bench.mitmproxy() as other:
        with bench.evpack() as ours:
            for name, fresh in ("kept-alive", False), ("a new connection each", True):
                job = Job(open=CROWD, busy=CROWD, seconds=2 * seconds, fresh=fresh)
                steps = [(way, job) for way in (direct, ours, other)]
                none, our, their = (each.per_second for each in in_turn(steps, rounds))
                cells = f"{none:,.0f}", f"{our:,.0f}: **{our / their:.1f}** times", f"{their:,.0f}"
                goal = target("5 times", our >= 5 * their)
                row(f"requests a second, {name}", *cells, goal)
        with bench.evpack(model=True) as ours:
            for name, fresh in ("kept-alive", False), ("a new connection", True):
                job = Job(MODEL_PATH, seconds=seconds, fresh=fresh)
                steps = [(way, job) for way in (direct, ours, other)]
                none, our, their = (each.wait * 1e3 for each in in_turn(steps, rounds))
                cells = f"{none:.2f} ms", f"**{our - none:+.2f}** ms", f"{their - none:+.2f} ms"
                row(f"a model's first byte, {name}", *cells, target("+2 ms", our - none < 2))


def download(bench: Bench) -> None:
    with bench.direct() as direct, bench.evpack() as ours, bench.mitmproxy() as other:
        job = Job("/large")
        times = [f"{1 / way.do(job).per_second:.1f} s" for way in (direct, ours, other)]
        row("a download of 1 GiB", *times, "")
        our, their = ours.peak_mib(), other.peak_mib()
        goal = target("64 MiB", our < 64)
        row("peak memory by its end", "", f"**{our:.0f}** MiB", f"{their:.0f} MiB", goal)


def crowds(bench: Bench, sizes: Sequence[int], seconds: float, rounds: int) -> None:
    heading("connections open", *(f"{size:,}" for size in sizes))
    idle = [Job(open=size, seconds=seconds) for size in sizes]
    kinds = {
        "one busy, kept-alive": idle,
        "one busy, new for each request": [replace(job, fresh=True) for job in idle],
        "all busy": [replace(job, busy=job.open, seconds=2 * seconds) for job in idle],
    }
    with contextlib.ExitStack() as stack:
        runs = [stack.enter_context(bench.evpack()) for _ in sizes]
        for name, jobs in kinds.items():
            figures = in_turn(list(zip(runs, jobs, strict=True)), rounds)
            # In a queue, the median is that of the connections that get the most turns.
            waits = [each.mean_wait if name == "all busy" else each.wait for each in figures]
            row(f"{name}: wait", *(f"{wait * 1e3:.2f} ms" for wait in waits))
            row(f"{name}: CPU time", *(f"**{each.cpu * 1e6:,.0f}** µs" for each in figures))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="only show that it works")
    parser.add_argument("--load", type=Path, default=ROOT / "build/benchmarks/proxy_load")
    arguments = parser.parse_args()
    quick, load = arguments.quick, arguments.load.resolve()
    seconds, rounds = (0.05, 1) if quick else (0.7, 3)
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    # With fewer, the proxy does not take 1,000 connections at once.
    if most < 4096 and not quick:
        sys.exit(f"this needs 4096 descriptors, and `ulimit -Hn` is {most}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with tempfile.TemporaryDirectory() as folder:
        authority = Authority(Path(folder, "authority"))
        with started(load, "serve", authority.issue("web.test", "localhost")) as upstream:
            assert upstream.stdout
            bench = Bench(
                Path(folder), load, authority.certificate, int(upstream.stdout.readline())
            )
            compare(bench, seconds, rounds)
            if not quick:
                download(bench)
            print()
            crowds(bench, (1, 10) if quick else (1, 10, 100, 1000), seconds, rounds)


if __name__ == "__main__":
    main()
