"""One task's evaluation: its folder of packs, and the roster that says which packs must exist."""

import asyncio
import logging
import os
from pathlib import Path

from inspect_ai.log import EvalSpec

from evpack import Writer
from evpack.inspect import _events as events
from evpack.inspect._stops import Hold, SampleKey, Stops, file_name

_log = logging.getLogger("evpack")


class Evaluation:
    def __init__(
        self, spec: EvalSpec, hold: Hold, stops: Stops, roster: Writer, packs: Path
    ) -> None:
        self.folder = hold.folder
        self.spec = spec
        self.hold = hold
        self.stops = stops
        self._roster = roster
        self._packs = packs
        self._runs: dict[SampleKey, list[dict[str, str]]] = {}
        self._warned: set[str] = set()

    @classmethod
    async def open(cls, spec: EvalSpec, hold: Hold, stops: Stops) -> "Evaluation":
        folder = hold.folder
        packs = folder / "packs" / f"{file_name(spec.task)}_{file_name(spec.eval_id)}"
        key = None if os.environ.get("EVPACK_HARNESS_KEY") else folder / "keys" / "harness.key"

        def start() -> Writer:
            packs.mkdir(parents=True, exist_ok=True)
            return Writer(packs / "roster", key=key, stream="roster", standalone=True)

        roster = await (await asyncio.to_thread(start)).__aenter__()
        roster.source("inspect", vantage="outside")
        return cls(spec, hold, stops, roster, packs)

    def next_pack(self, key: SampleKey, run_id: str) -> tuple[int, Path]:
        """The number of a sample's next attempt, and the path for its pack."""
        number = len(self._runs.get(key, ())) + 1
        return number, self._packs / f"{file_name(key[0])}_{key[1]}_{number}_{run_id[:8]}.evpack"

    async def enrol(self, key: SampleKey, run_id: str, pack: Path) -> events.Body:
        """Returns, once the roster on disk lists the attempt, what Inspect's log is to say of it.

        That names the earlier attempts too, since the log keeps few of their events.
        """
        runs = self._runs.setdefault(key, [])
        runs.append({"run_id": run_id, "pack": str(pack.relative_to(self.folder))})
        self._roster.append("attempt", events.attempt(run_id, self.spec.task, *key, len(runs)))
        await self._roster.aflush()
        return {"task_id": self.spec.task_id, "attempts": list(runs)}

    def warn(self, warning: str) -> None:
        """Shows each of the watchers' warnings once, since most are alike for every sample."""
        if warning not in self._warned:
            self._warned.add(warning)
            _log.warning("%s: %s", self.spec.task, warning)

    async def close(self, *, seal: bool) -> None:
        await self._roster.__aexit__(None if seal else BaseException)
