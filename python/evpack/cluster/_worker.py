"""The task that examines packs. It shares nothing with the driver but its arguments."""

import functools
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evpack._process import Error, complaint, program
from evpack.cluster._bucket import Bucket
from evpack.cluster._pool import RETRIES, overlapped
from evpack.cluster._tables import FACTS, read_rows


@dataclass(frozen=True)
class Brief:
    """What the lead has to tell every examiner, and which version of it reads that."""

    content: bytes
    version: str


@dataclass(frozen=True)
class Job:
    """One pack to examine."""

    # From the archive's top, and the size that the ledger gives.
    path: str
    size: int
    # What the lead has to tell the examiner.
    line: bytes


@dataclass(frozen=True)
class Outcome:
    # The jobs that are still to do, since the examiner stops once it has written a lot.
    left: list[Job]
    # What it has to tell the lead.
    examined: bytes
    rows: dict[str, list[Any]]


# A bucket, a folder of this machine, or the packs themselves.
Source = Bucket | Path | list[bytes]


def version() -> str:
    ran = subprocess.run([program("evpack"), "--version"], capture_output=True, check=False)
    if ran.returncode != 0:
        raise Error(complaint(ran.stderr, ran.returncode))
    return ran.stdout.decode().strip()


def _place(source: Source, folder: Path, number: int, job: Job) -> None:
    target = folder / f"{number}.evpack"
    if isinstance(source, Bucket):
        source.copy(job.path, job.size, target)
    elif isinstance(source, Path):
        target.symlink_to(source.absolute() / job.path)
    else:
        target.write_bytes(source[number])


def _run_examiner(folder: Path) -> None:
    argv = [program("evpack"), "cluster-step", "examine", str(folder)]
    for _ in range(1 + RETRIES):
        ran = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        if ran.returncode >= 0:
            break
    if ran.returncode != 0:
        raise Error(complaint(ran.stderr, ran.returncode))


def examine(brief: Brief, jobs: list[Job], source: Source) -> Outcome:
    if (own := version()) != brief.version:
        raise Error(f"this node has {own}; install {brief.version}, as on the driver")
    with tempfile.TemporaryDirectory(prefix="evpack-") as name:
        folder = Path(name)
        (folder / "brief").write_bytes(brief.content)
        (folder / "jobs").write_bytes(b"".join(job.line for job in jobs))
        overlapped(functools.partial(_place, source, folder), range(len(jobs)), jobs)
        _run_examiner(folder)
        examined = (folder / "examined").read_bytes()
        rows = {table: list(read_rows(table, folder)) for table in FACTS}
        return Outcome(jobs[examined.count(b"\n") :], examined, rows)
