"""One task's evaluation: its folder of packs, and the roster that says which packs must exist."""

import asyncio
import logging
import os
import re
from collections import Counter
from pathlib import Path

from inspect_ai.log import EvalSpec

from evpack import Writer
from evpack.inspect import _events as events

_LONGEST_NAME = 80

_log = logging.getLogger("evpack")


def _file_name(text: object) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "-", str(text))[:_LONGEST_NAME].strip("-") or "unnamed"


class Evaluation:
    def __init__(self, folder: Path, spec: EvalSpec, roster: Writer, packs: Path) -> None:
        self.folder = folder
        self.spec = spec
        self._roster = roster
        self._packs = packs
        self._attempts: Counter[tuple[str | int, int]] = Counter()
        self._warned: set[str] = set()

    @classmethod
    async def open(cls, folder: Path, spec: EvalSpec) -> "Evaluation":
        packs = folder / "packs" / f"{_file_name(spec.task)}_{_file_name(spec.eval_id)}"
        key = None if os.environ.get("EVPACK_HARNESS_KEY") else folder / "keys" / "harness.key"

        def start() -> Writer:
            packs.mkdir(parents=True, exist_ok=True)
            return Writer(packs / "roster", key=key, stream="roster", standalone=True)

        roster = await (await asyncio.to_thread(start)).__aenter__()
        roster.source("inspect", vantage="outside")
        return cls(folder, spec, roster, packs)

    async def enrol(self, run_id: str, sample: str | int, epoch: int) -> Path:
        """Returns the path for an attempt's pack, once the roster on disk lists the attempt."""
        self._attempts[sample, epoch] += 1
        number = self._attempts[sample, epoch]
        entry = events.attempt(run_id, self.spec.task, sample, epoch, number)
        self._roster.append("attempt", entry)
        await self._roster.aflush()
        return self._packs / f"{_file_name(sample)}_{epoch}_{number}_{run_id[:8]}.evpack"

    def warn(self, warning: str) -> None:
        """Shows each of the watchers' warnings once, since most are alike for every sample."""
        if warning not in self._warned:
            self._warned.add(warning)
            _log.warning("%s: %s", self.spec.task, warning)

    async def close(self, *, seal: bool) -> None:
        await self._roster.__aexit__(None if seal else BaseException)
