"""Follows the evaluations and attempts of this process."""

from pathlib import Path

import anyio
from inspect_ai.log import EvalSpec
from inspect_ai.log._samples import ActiveSample, sample_active

from evpack._roster import Roster
from evpack.inspect._attempt import Attempt
from evpack.inspect._evaluation import Evaluation
from evpack.inspect._stops import Hold, Stops

# Where Inspect's record of a running sample keeps its attempt.
_ATTEMPT = "_evpack_attempt"


class Recorder:
    def __init__(self) -> None:
        # Of the folder that the present run records into, if it is recorded.
        self.hold: Hold | None = None
        # By Inspect's id for the task.
        self._stops: dict[str, Stops] = {}
        # None for one whose roster could not be opened, so that its samples fail.
        self._evaluations: dict[str, Evaluation | None] = {}
        # By the sample's uuid, which a retry keeps.
        self._attempts: dict[str, Attempt] = {}
        # Inspect keeps the containers of an interrupted sample until the end of its run.
        self._awaiting_removal: list[Attempt] = []

    def begin_run(self, folder: Path) -> None:
        self.hold = Hold(folder)

    def stops(self, spec: EvalSpec) -> Stops | None:
        if self.hold and spec.task_id not in self._stops:
            self._stops[spec.task_id] = Stops(self.hold.folder, spec.task, spec.task_id)
        return self._stops.get(spec.task_id)

    async def open_evaluation(self, spec: EvalSpec) -> None:
        self._evaluations[spec.eval_id] = None
        if self.hold and (stops := self.stops(spec)):
            with anyio.CancelScope(shield=True):
                roster = await Roster.open(self.hold.folder, "inspect", spec.task, spec.eval_id)
                self._evaluations[spec.eval_id] = Evaluation(spec, self.hold, stops, roster)

    async def close_evaluation(self, eval_id: str, *, seal: bool) -> None:
        if evaluation := self._evaluations.pop(eval_id, None):
            with anyio.CancelScope(shield=True):
                await evaluation.roster.close(seal=seal)

    def recorded_sample(self) -> ActiveSample | None:
        """The calling task's sample, if its evaluation is recorded."""
        sample = sample_active()
        return sample if sample and sample.eval_id in self._evaluations else None

    def current(self) -> Attempt | None:
        """The calling task's attempt. A stopped one stays so, to refuse what outlived it."""
        sample = sample_active()
        if not sample:
            return None
        attempt: Attempt | None = getattr(sample, _ATTEMPT, None)
        is_open = self._attempts.get(sample.sample_uuid) is attempt
        return attempt if attempt and (is_open or attempt.stopped) else None

    def has_agent_at_work(self) -> bool:
        return any(attempt.is_at_work() for attempt in self._attempts.values())

    def add(self, sample: ActiveSample) -> Attempt:
        # Inspect announces no end to an attempt that failed in its sandbox's setup.
        if earlier := self._attempts.get(sample.sample_uuid):
            self._awaiting_removal.append(earlier)
        attempt = self._attempts[sample.sample_uuid] = Attempt(
            sample, self._evaluations.get(sample.eval_id)
        )
        setattr(sample, _ATTEMPT, attempt)
        return attempt

    async def finish(self, sample_uuid: str) -> None:
        attempt = self._attempts.pop(sample_uuid, None)
        if attempt and attempt.containers_exist:
            self._awaiting_removal.append(attempt)
            await attempt.end()
        elif attempt:
            await attempt.seal()

    async def finish_run(self) -> None:
        """Inspect has removed all the containers that it will. It makes one run at a time."""
        left = [*self._awaiting_removal, *self._attempts.values()]
        self._awaiting_removal, self._attempts, self.hold = [], {}, None
        with anyio.CancelScope(shield=True):
            async with anyio.create_task_group() as group:
                for attempt in left:
                    group.start_soon(attempt.seal)
            for eval_id in list(self._evaluations):
                await self.close_evaluation(eval_id, seal=False)


recorder = Recorder()
