"""Keeps a stopped sample from running again, and ends the whole run when its folder is on hold."""

import asyncio
import logging
from contextvars import ContextVar
from typing import Any

import anyio
from inspect_ai._eval import eval as evals
from inspect_ai._eval import run as runs
from inspect_ai._eval.task import run as samples
from inspect_ai._eval.task.scheduler import DISCARDED
from inspect_ai._util.error import PrerequisiteError
from rich.markup import escape

from evpack._wrap import Original, Seam
from evpack.inspect._recorder import recorder
from evpack.inspect._stops import SampleKey

# How often a task looks for a hold, in seconds. Each start looks too.
_POLL = 0.5
# For the running samples to be stopped, as `evpack stop --hold` does next.
_PATIENCE = 10

_log = logging.getLogger("evpack")
# Inspect's record of the calling task's evaluation, and its handle for cancelling that.
_task: ContextVar[tuple[Any, Any] | None] = ContextVar("evpack_task", default=None)


async def end_if_held() -> None:
    """Aborts the calling task's evaluation, which Inspect then does not retry."""
    task = _task.get()
    if task and recorder.hold and recorder.hold.is_placed():
        # Cancelling thousands of queued samples would hold up the stops of the running ones.
        with anyio.move_on_after(_PATIENCE):
            while recorder.has_agent_at_work():
                await anyio.sleep(_POLL / 10)
        task[1].request("abort")
        await anyio.lowlevel.checkpoint()


async def _eval_run(original: Original, arguments: dict[str, Any]) -> Any:
    """The error also ends the retries of an eval set."""
    more = arguments.pop("kwargs", {})
    hold = recorder.hold
    if not hold:
        return await original(**arguments, **more)
    outcome = "nothing was started"
    if not hold.is_placed():
        logs = await original(**arguments, **more)
        if not hold.seen:
            return logs
        outcome = "the eval was ended"
    message = f"evpack: {hold.folder} is on hold, so {outcome}; "
    raise PrerequisiteError(escape(f"{message}a supervisor lifts that there: `evpack stop --lift`"))


async def _task_run(original: Original, arguments: dict[str, Any]) -> Any:
    if not recorder.hold:
        return await original(**arguments)
    _task.set((arguments["options"].logger.eval, arguments["task_cancel"]))

    async def look_for_hold() -> None:
        while True:
            await anyio.sleep(_POLL)
            await end_if_held()

    await end_if_held()
    # Not in a task group, which would put Inspect's own exceptions in a group.
    looking = asyncio.create_task(look_for_hold())
    try:
        return await original(**arguments)
    finally:
        looking.cancel()


def _stays_stopped(key: SampleKey) -> bool:
    task = _task.get()
    stops = recorder.stops(task[0]) if task else None
    if stops is None or key not in stops:
        return False
    _log.warning("evpack: sample %r stays stopped until %s is removed", key[0], stops.path(key))
    return True


def _is_reusable(original: Original, arguments: dict[str, Any]) -> bool:
    """A retry then carries the stopped sample's transcript into its own log."""
    sample = arguments["sample"]
    return original(sample) or _stays_stopped((str(sample.id), sample.epoch))


async def _run_attempt(original: Original, arguments: dict[str, Any]) -> Any:
    if not _task.get():
        return await original(**arguments)
    queue = arguments["queue_hooks"]
    if queue and _stays_stopped((str(queue.sample_id), queue.epoch)):
        # As Inspect drops a queued sample when its task is drained.
        queue.enter()
        if queue.exit():
            arguments["reporter"].discarded()
        else:
            queue.abandon()
            arguments["reporter"].cancelled()
        return DISCARDED

    async def create_sample_state(uuid: str | None) -> Any:
        """The first thing that an attempt does once its turn has come."""
        await end_if_held()
        return await arguments["create_sample_state"](uuid)

    def sample_error(error: BaseException, *, counted: bool = False) -> Any:
        """What fails for want of a stopped sample's sandbox or model must not fail the eval."""
        stopped = _is_stopped()
        logged, fatal = arguments["sample_error"](error, counted=counted or stopped)
        return logged, None if stopped else fatal

    changed = {"create_sample_state": create_sample_state, "sample_error": sample_error}
    return await original(**arguments | changed)


def _is_stopped() -> bool:
    attempt = recorder.current()
    return bool(attempt and attempt.stopped)


def _attempt_outcome(original: Original, arguments: dict[str, Any]) -> Any:
    """A command can fail of the kill before the stop is heard of."""
    outcome = original(**arguments)
    if _is_stopped() and isinstance(outcome, samples._AttemptRetry | samples._AttemptErrored):
        return samples._AttemptErrored(raise_error=None)
    return outcome


_ATTEMPT = ("queue_hooks", "reporter", "create_sample_state", "sample_error")
SEAMS = [
    Seam(evals, "eval_run", _eval_run),
    Seam(runs, "task_run", _task_run, ("options", "task_cancel")),
    Seam(samples, "is_reusable_sample", _is_reusable, ("sample",)),
    Seam(samples, "_task_run_sample_attempt", _run_attempt, _ATTEMPT),
    Seam(samples, "_attempt_outcome", _attempt_outcome),
    Seam(samples, "_AttemptErrored", None, ("raise_error",)),
    Seam(samples, "_AttemptRetry", None),
]
