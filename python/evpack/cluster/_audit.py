"""The driver: it starts the lead, has the workers do what that asks for, and keeps the rows."""

import contextlib
import json
import os
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from concurrent.futures import Future
from pathlib import Path

from evpack._process import Error, program
from evpack.cluster._bucket import Bucket
from evpack.cluster._mirror import TOPS, mirror
from evpack.cluster._pool import Pool, local_pool, ray_pool
from evpack.cluster._tables import Table, new_tables, read_rows
from evpack.cluster._worker import Brief, Job, Outcome, examine, version

_PACKS_A_TASK = 64
_BYTES_A_TASK = 32 << 20


class _Refused(Exception):
    """The lead ended early, and has said why."""


class _Lead:
    """`evpack cluster-step lead`, which prints the report. cli/cluster_steps.cc has its turns."""

    def __init__(self, process: "subprocess.Popen[bytes]", talk: socket.socket) -> None:
        self._process = process
        self._talk = talk

    def take_turn(self) -> None:
        """Lets it go on with what is in the work folder now, until it needs more or is done."""
        with contextlib.suppress(ConnectionError):
            self._talk.sendall(b".")
            if self._talk.recv(1):
                return
        self.exit_code()
        raise _Refused

    def exit_code(self) -> int:
        if (code := self._process.wait()) < 0:
            raise Error(f"evpack was killed by signal {-code}")
        return code


@contextlib.contextmanager
def _start_lead(work: Path, arguments: list[str]) -> Iterator[_Lead]:
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            argv = [program("evpack"), "cluster-step", "lead", f"--work={work}", *arguments]
            process = subprocess.Popen(argv, stdin=theirs.fileno(), close_fds=False)
        # Standard output is now the lead's alone. Ray would tell of a lost worker on it.
        os.dup2(2, 1)
        try:
            yield _Lead(process, ours)
        finally:
            process.terminate()
            process.wait()


def _batches(jobs: Path, width: int) -> Iterator[list[Job]]:
    with jobs.open("rb") as lines:
        # Even a small archive keeps every core busy.
        most = min(_PACKS_A_TASK, max(1, sum(1 for _ in lines) // (2 * width)))
        lines.seek(0)
        batch: list[Job] = []
        for line in lines:
            fields = json.loads(line)
            job = Job(fields["object"], fields["size"], line)
            size = job.size + sum(each.size for each in batch)
            if batch and (len(batch) == most or size > _BYTES_A_TASK):
                yield batch
                batch = []
            batch.append(job)
        if batch:
            yield batch


def _contents(folder: Path, jobs: list[Job]) -> list[bytes] | None:
    """The packs, unless they are too large to send, or one is not a file of its entry's size."""
    paths = {folder / job.path: job.size for job in jobs}
    with contextlib.suppress(OSError):
        if sum(paths.values()) <= _BYTES_A_TASK and all(
            path.is_file() and path.stat().st_size == size for path, size in paths.items()
        ):
            return [(folder / job.path).read_bytes() for job in jobs]
    return None


def _examine_all(source: Bucket | Path, work: Path, pool: Pool, here: Pool) -> Iterator[Outcome]:
    """In the ledger's order. Only the driver needs to see a folder, so it sends what it can."""
    brief = Brief((work / "brief").read_bytes(), version())

    def start(jobs: list[Job]) -> Future[Outcome]:
        if isinstance(source, Bucket) or pool is here:
            return pool.submit(examine, brief, jobs, source)
        if contents := _contents(source, jobs):
            return pool.submit(examine, brief, jobs, contents)
        return here.submit(examine, brief, jobs, source)

    for outcome in pool.in_order(map(start, _batches(work / "jobs", pool.width()))):
        yield outcome
        left = outcome.left
        while left:
            more = start(left).result()
            yield more
            left = more.left


def _keep(outcomes: Iterator[Outcome], work: Path, tables: dict[str, Table]) -> None:
    with (work / "examined").open("ab") as examined:
        for outcome in outcomes:
            examined.write(outcome.examined)
            for name, pieces in outcome.rows.items():
                for rows in pieces:
                    tables[name].add(rows)


def audit(archive: str, options: list[str], output: Path, address: str | None, jobs: int) -> int:
    """Returns the audit's exit code. Raises Error if it could not be carried out."""
    bucket = Bucket.parse(archive)
    if not bucket and any(
        output.resolve().is_relative_to(Path(archive, top).resolve()) for top in TOPS
    ):
        raise Error(f"{output} is among the archive's files; name another folder")
    if not archive:
        raise Error("ARCHIVE is empty; give a folder or s3://BUCKET/PREFIX")
    where = ["--mirrored", bucket.url] if bucket else ["--", archive.rstrip("/") or "/"]
    with (
        contextlib.suppress(_Refused),
        new_tables(output) as tables,
        tempfile.TemporaryDirectory(prefix="evpack-") as name,
        _start_lead(work := Path(name), [*options, *where]) as lead,
    ):
        lead.take_turn()
        with (
            local_pool(jobs) as here,
            ray_pool(address, jobs) if address else contextlib.nullcontext(here) as pool,
        ):
            if bucket:
                mirror(bucket, pool, work / "mirror", work / "listing")
            # The second round judges again the runs on which a failed drill may bear.
            for _ in range(2):
                lead.take_turn()
                _keep(_examine_all(bucket or Path(archive), work, pool, here), work, tables)
        lead.take_turn()
        for rows in read_rows("verdicts", work):
            tables["verdicts"].add(rows)
        return lead.exit_code()
    return 2
