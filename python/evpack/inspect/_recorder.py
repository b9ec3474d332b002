"""Follows the evaluations and attempts of this process."""

from pathlib import Path

import anyio
from inspect_ai.log import EvalSpec
from inspect_ai.log._samples import ActiveSample, sample_active

from evpack.inspect._attempt import Attempt
from evpack.inspect._evaluation import Evaluation


class Recorder:
    def __init__(self) -> None:
        # None for one whose roster could not be opened, so that its samples fail.
        self._evaluations: dict[str, Evaluation | None] = {}
        # By the sample's uuid, which a retry keeps.
        self._attempts: dict[str, Attempt] = {}
        # Inspect keeps the containers of an interrupted sample until the end of its run.
        self._awaiting_removal: list[Attempt] = []

    async def open_evaluation(self, folder: Path, spec: EvalSpec) -> None:
        self._evaluations[spec.eval_id] = None
        with anyio.CancelScope(shield=True):
            self._evaluations[spec.eval_id] = await Evaluation.open(folder, spec)

    async def close_evaluation(self, eval_id: str, *, seal: bool) -> None:
        if evaluation := self._evaluations.pop(eval_id, None):
            with anyio.CancelScope(shield=True):
                await evaluation.close(seal=seal)

    def recorded_sample(self) -> ActiveSample | None:
        """The calling task's sample, if its evaluation is recorded."""
        sample = sample_active()
        return sample if sample and sample.eval_id in self._evaluations else None

    def current(self) -> Attempt | None:
        """The calling task's attempt."""
        sample = sample_active()
        attempt = self._attempts.get(sample.sample_uuid) if sample else None
        return attempt if attempt and attempt.sample is sample else None

    def add(self, sample: ActiveSample) -> Attempt:
        # Inspect announces no end to an attempt that failed in its sandbox's setup.
        if earlier := self._attempts.get(sample.sample_uuid):
            self._awaiting_removal.append(earlier)
        attempt = self._attempts[sample.sample_uuid] = Attempt(sample)
        return attempt

    async def start(self, attempt: Attempt, containers: list[str]) -> None:
        await attempt.start(self._evaluations.get(attempt.sample.eval_id), containers)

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
        self._awaiting_removal, self._attempts = [], {}
        with anyio.CancelScope(shield=True):
            async with anyio.create_task_group() as group:
                for attempt in left:
                    group.start_soon(attempt.seal)
            for eval_id in list(self._evaluations):
                await self.close_evaluation(eval_id, seal=False)


recorder = Recorder()
