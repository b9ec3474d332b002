"""Writes one stream of a pack, through `evpack record`."""

import asyncio
import itertools
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from evpack._process import Channel, Message, StrPath, program

_HAS_A_METHOD = frozenset({"attach", "checkpoint", "flush", "seal", "source"})


@dataclass(frozen=True)
class Checkpoint:
    """A stream's signed state. `root` is in hex. `note` holds all of it, to keep elsewhere."""

    origin: str
    size: int
    root: str
    note: str


def _pin_line(stream: StrPath | Checkpoint) -> Message:
    if isinstance(stream, Checkpoint):
        return {"pin": {"note": stream.note}}
    return {"pin": {"file": os.path.abspath(stream)}}


class Writer:
    """One signed stream in a new file. Use it in a `with` or an `async with` statement.

    A clean exit seals the stream. An exception leaves it signed but unsealed, so that it proves
    nothing. `source`, `append` and `attach` only queue, and never wait. Any thread may call any
    method; in a forked child they raise Error.
    """

    def __init__(
        self,
        path: StrPath,
        *,
        key: StrPath | None = None,
        stream: str = "harness",
        run_id: str | None = None,
        standalone: bool = False,
    ) -> None:
        argv = [program("evpack"), "record", "-o", os.path.abspath(path), "--stream", stream]
        if key is not None:
            argv += ["--key", os.fspath(key)]
        if run_id is not None:
            argv += ["--run", run_id]
        if standalone:
            argv.append("--standalone")
        self._channel = Channel(argv)
        self._source_ids = itertools.count(1)
        self._ended = False

    @property
    def run_id(self) -> str:
        """The run's id in hex, for its other streams. Known once the `with` block is entered."""
        return str(self._channel.greeting.result()["run_id"] or "")

    @property
    def dropped(self) -> int:
        """How many records and attachments gave way to a gap before they were queued."""
        return self._channel.dropped

    def source(self, name: str, **fields: Any) -> int:
        """Declares a producer of records, with the fields of `Source`, and returns its id."""
        number = next(self._source_ids)
        self._channel.send({"source": {**fields, "id": number, "name": name}})
        return number

    def append(
        self,
        kind: str,
        body: Mapping[str, Any] | None = None,
        *,
        source: int | None = None,
        wall_ns: int | None = None,
    ) -> None:
        """Queues a record, by default from the latest source. `body` is copied at once."""
        if kind in _HAS_A_METHOD:
            raise ValueError(f"call Writer.{kind}() instead of appending '{kind}'")
        record: dict[str, Any] = {kind: {} if body is None else body}
        if source is not None:
            record["source_id"] = source
        if wall_ns is not None:
            record["wall_ns"] = wall_ns
        self._channel.send(record)

    def attach(self, name: str, content: str | bytes) -> None:
        """Queues an attachment, which can be redacted later and on which no verdict depends."""
        self._channel.send({"attach": {"name": name, "content": content}})

    def flush(self) -> None:
        """Waits until all that is queued is signed and on disk. Raises Error if any was refused."""
        self._channel.request({"flush": True}, "flushed")
        self._channel.raise_refusals()

    async def aflush(self) -> None:
        """As `flush`, while the event loop runs on."""
        await self._channel.arequest({"flush": True}, "flushed")
        self._channel.raise_refusals()

    def checkpoint(self) -> Checkpoint:
        """Flushes, and returns the checkpoint that covers all that came before."""
        return Checkpoint(**self._channel.request({"checkpoint": True}, "checkpoint")["checkpoint"])

    async def acheckpoint(self) -> Checkpoint:
        """As `checkpoint`, while the event loop runs on."""
        answer = await self._channel.arequest({"checkpoint": True}, "checkpoint")
        return Checkpoint(**answer["checkpoint"])

    def pin(self, stream: StrPath | Checkpoint) -> None:
        """Cites another stream as having come first. A sealed file is also copied into the pack.

        Raises Error, and leaves no gap, if that cannot be done.
        """
        self._channel.request(_pin_line(stream), "pinned")

    async def apin(self, stream: StrPath | Checkpoint) -> None:
        """As `pin`, while the event loop runs on."""
        await self._channel.arequest(_pin_line(stream), "pinned")

    def seal(self) -> None:
        """Ends the stream and waits for the disk. Then raises Error if any record was refused."""
        if self._ended:
            return
        self._ended = True
        try:
            self._channel.request({"seal": {}}, "sealed")
        finally:
            self._channel.close()
        self._channel.raise_refusals()

    def __enter__(self) -> "Writer":
        try:
            self._channel.greeting.result()
        except BaseException:
            self._channel.close()
            raise
        return self

    def __exit__(self, raised: type[BaseException] | None, *_: object) -> None:
        if raised is None and not self._channel.forked:
            self.seal()
        self._channel.close()

    async def __aenter__(self) -> "Writer":
        try:
            await asyncio.wrap_future(self._channel.greeting)
        except BaseException:
            await self._channel.aclose()
            raise
        return self

    async def __aexit__(self, raised: type[BaseException] | None, *_: object) -> None:
        if raised is not None or self._ended or self._channel.forked:
            await self._channel.aclose()
            return
        self._ended = True
        try:
            await self._channel.arequest({"seal": {}}, "sealed")
        finally:
            await self._channel.aclose()
        self._channel.raise_refusals()
