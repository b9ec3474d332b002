"""The Parquet tables, from the JSON lines that the steps write."""

import contextlib
import itertools
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.json
import pyarrow.parquet

from evpack._process import Error

_TEXT, _FLAG, _NUMBER = pa.string(), pa.bool_(), pa.int64()
_TIME = pa.timestamp("us", "UTC")


def _facts(**own: Any) -> Any:
    when = {"day": pa.date32(), "first_seen": _TIME, "last_seen": _TIME, "records": _NUMBER}
    who = {"trusted": _FLAG, "outside": _FLAG, "stream": _TEXT, "source": _TEXT}
    return pa.schema({"pack": _TEXT, "run_id": _TEXT} | own | when | who)


FACTS = {
    "destinations": _facts(
        host=_TEXT, canonical=_FLAG, port=_NUMBER, protocol=_TEXT, method=_TEXT, outcome=_TEXT
    ),
    "artifacts": _facts(
        system=_TEXT, kind=_TEXT, name=_TEXT, outcome=_TEXT, removed=_FLAG, identity=_TEXT
    ),
    "credentials": _facts(
        name=_TEXT,
        step=_TEXT,
        fingerprint=_TEXT,
        identity=_TEXT,
        scope=_TEXT,
        expires=_TIME,
        decoy=_FLAG,
    ),
}
_SCHEMAS = FACTS | {
    "verdicts": pa.schema(
        {"pack": _TEXT, "run_id": _TEXT, "path": _TEXT, "entry": _NUMBER, "added": _TIME}
        | dict.fromkeys(("task", "integrity", "reach", "artifacts", "stop"), _TEXT)
        | {"exit_code": _NUMBER, "error": _TEXT, "omissions": pa.list_(_TEXT)}
    )
}
# JSON has no times, so the steps write them as numbers.
_AS_WRITTEN = {_TIME: pa.int64(), pa.date32(): pa.int32()}

_LINES_A_PIECE = 20_000
_ROW_GROUP_BYTES = 32 << 20
_ROW_GROUP_PIECES = 1000


def read_rows(name: str, folder: Path) -> Iterator[Any]:
    """The rows that a step wrote for a table, as Arrow tables of a bounded size."""
    schema = _SCHEMAS[name]
    written = pa.schema([(one.name, _AS_WRITTEN.get(one.type, one.type)) for one in schema])
    strictly = pyarrow.json.ParseOptions(explicit_schema=written, unexpected_field_behavior="error")
    with (folder / name).open("rb") as lines:
        while piece := b"".join(itertools.islice(lines, _LINES_A_PIECE)):
            whole = pyarrow.json.ReadOptions(use_threads=False, block_size=len(piece) + 1)
            yield pyarrow.json.read_json(pa.BufferReader(piece), whole, strictly).cast(schema)


class Table:
    """One Parquet file, written a row group at a time."""

    def __init__(self, writer: Any) -> None:
        self._writer = writer
        self._pieces: list[Any] = []
        self._bytes = 0

    def add(self, rows: Any) -> None:
        self._pieces.append(rows)
        self._bytes += rows.nbytes
        if self._bytes >= _ROW_GROUP_BYTES or len(self._pieces) >= _ROW_GROUP_PIECES:
            self.flush()

    def flush(self) -> None:
        if self._pieces:
            self._writer.write_table(pa.concat_tables(self._pieces))
        self._pieces, self._bytes = [], 0


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def new_tables(folder: Path) -> Iterator[dict[str, Table]]:
    """Yields the tables by name. `folder` appears only if the block ends well, and then whole."""
    if folder.parts and folder.parts[0].endswith(":"):
        raise Error("--tables takes a folder of this machine; copy it to a bucket afterwards")
    if os.path.lexists(folder):
        raise Error(f"{folder} exists, and tables are never overwritten; name a new folder")
    draft = folder.with_name(f".{folder.name}.{secrets.token_hex(4)}.draft")
    try:
        draft.mkdir()
    except OSError as error:
        raise Error(f"cannot make {folder}: {error.strerror}") from None
    try:
        with contextlib.ExitStack() as files:
            tables = {}
            for name, schema in _SCHEMAS.items():
                file = files.enter_context((draft / f"{name}.parquet").open("wb"))
                writer = pyarrow.parquet.ParquetWriter(file, schema, compression="zstd")
                tables[name] = Table(files.enter_context(writer))
            yield tables
            for table in tables.values():
                table.flush()
        for path in (*draft.iterdir(), draft):
            _sync(path)
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
