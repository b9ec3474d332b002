"""Reads a pack's records, through `evpack cat`."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from evpack._process import Error, StrPath, complaint, program

_UNFINISHED = 3


@dataclass(frozen=True, slots=True)
class Record:
    """One record. `body` is as `evpack cat` prints it, but holds bytes where that has `hex`."""

    stream: str
    index: int
    kind: str
    body: dict[str, Any]
    source: int
    wall_ns: int | None
    mono_ns: int | None


def _bytes_for_hex(fields: dict[str, Any]) -> object:
    return bytes.fromhex(fields["hex"]) if fields.keys() == {"hex"} else fields


_parse = json.JSONDecoder(object_hook=_bytes_for_hex).decode


def _record(fields: dict[str, Any]) -> Record:
    stream, index = fields.pop("stream"), int(fields.pop("index"))
    source = fields.pop("source_id", 0)
    wall_ns, mono_ns = (
        int(fields.pop(clock)) if clock in fields else None for clock in ("wall_ns", "mono_ns")
    )
    bodies = (field for field in fields.items() if isinstance(field[1], dict))
    kind, body = next(bodies, ("unknown", fields))
    return Record(stream, index, kind, body, source, wall_ns, mono_ns)


def read(path: StrPath) -> Iterator[Record]:
    """Yields a pack's signed records in order, whoever signed them, sealed or not.

    Raises Error after the last good record if the file is unreadable, damaged or not a pack.
    """
    argv = [program("evpack"), "cat", os.path.abspath(path)]
    with (
        tempfile.TemporaryFile() as stderr,
        subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=stderr, encoding="utf-8") as cat,
    ):
        try:
            # A line is cut short only if the program was killed, which is reported below.
            for fields in (_parse(line) for line in cat.stdout or () if line.endswith("\n")):
                if "attachment" not in fields:
                    yield _record(fields)
            code = cat.wait()
        finally:
            cat.kill()
        if code not in (0, _UNFINISHED):
            stderr.seek(0)
            raise Error(complaint(stderr.read(), code))
