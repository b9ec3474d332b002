"""One task's evaluation, and the attempts that it has made."""

import logging
from pathlib import Path

from inspect_ai.log import EvalSpec

from evpack._roster import Roster
from evpack.inspect import _events as events
from evpack.inspect._stops import Hold, SampleKey, Stops

_log = logging.getLogger("evpack")


class Evaluation:
    def __init__(self, spec: EvalSpec, hold: Hold, stops: Stops, roster: Roster) -> None:
        self.folder = hold.folder
        self.spec = spec
        self.hold = hold
        self.stops = stops
        self.roster = roster
        self._runs: dict[SampleKey, list[dict[str, str]]] = {}
        self._warned: set[str] = set()

    async def enrol(self, key: SampleKey, run_id: str, pack: Path) -> events.Body:
        """Returns, once the roster on disk lists the attempt, what Inspect's log is to say of it.

        That names the earlier attempts too, since the log keeps few of their events.
        """
        runs = self._runs.setdefault(key, [])
        runs.append({"run_id": run_id, "pack": str(pack.relative_to(self.folder))})
        await self.roster.enrol(run_id, self.spec.task, *key)
        return {"task_id": self.spec.task_id, "attempts": list(runs)}

    def warn(self, warning: str) -> None:
        """Shows each of the watchers' warnings once, since most are alike for every sample."""
        if warning not in self._warned:
            self._warned.add(warning)
            _log.warning("%s: %s", self.spec.task, warning)
