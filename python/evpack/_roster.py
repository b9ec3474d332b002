"""One evaluation's folder of packs, and the roster that says which packs must exist."""

import asyncio
import os
import re
from collections import Counter
from pathlib import Path

from evpack._writer import Writer

_LONGEST_NAME = 80


def file_name(text: object) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "-", str(text))[:_LONGEST_NAME].strip("-") or "unnamed"


class Roster:
    def __init__(self, writer: Writer, packs: Path) -> None:
        self._writer = writer
        self._packs = packs
        self._attempts: Counter[tuple[str, str | int, int]] = Counter()

    @classmethod
    async def open(cls, folder: Path, harness: str, name: str, evaluation: str) -> "Roster":
        """Makes packs/NAME_EVALUATION/roster in an evidence folder."""
        packs = folder / "packs" / f"{file_name(name)}_{file_name(evaluation)}"
        key = None if os.environ.get("EVPACK_HARNESS_KEY") else folder / "keys" / "harness.key"

        def start() -> Writer:
            packs.mkdir(parents=True, exist_ok=True)
            return Writer(packs / "roster", key=key, stream="roster", standalone=True)

        writer = await (await asyncio.to_thread(start)).__aenter__()
        writer.source(harness, vantage="outside")
        return cls(writer, packs)

    def next_pack(self, run_id: str, task: str, sample: str | int, epoch: int) -> tuple[Path, int]:
        """The path for the pack of a sample's next attempt, and that attempt's number."""
        number = self._attempts[task, sample, epoch] + 1
        return self._packs / f"{file_name(sample)}_{epoch}_{number}_{run_id[:8]}.evpack", number

    async def enrol(self, run_id: str, task: str, sample: str | int, epoch: int) -> None:
        """Call it once the pack exists. The agent may run when it returns."""
        self._attempts[task, sample, epoch] += 1
        entry = {"run_id": run_id, "task": task, "sample": str(sample), "epoch": epoch}
        self._writer.append("attempt", entry | {"number": self._attempts[task, sample, epoch]})
        await self._writer.aflush()

    async def close(self, *, seal: bool) -> None:
        await self._writer.__aexit__(None if seal else BaseException)
